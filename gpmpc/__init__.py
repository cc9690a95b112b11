"""Gaussian-process nonlinear model predictive control."""

import lazy_loader

# The public names are listed in __init__.pyi. Importing them on first use keeps the command quick to start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
