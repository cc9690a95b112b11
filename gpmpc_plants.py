"""In a checkout or an editable install, makes the folder `plants` the package `gpmpc_plants`, as it is in a wheel.

That folder has no `__init__.py`, so that it never takes the place of a user's own `plants`.
"""

from pathlib import Path

__path__ = [str(Path(__file__).with_name("plants"))]
