"""Gaussian processes: kernels, training, and the one posterior form."""
