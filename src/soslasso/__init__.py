"""Certified, fast sparse regression: the lasso family and SOS Lasso for many data sets at once."""

import lazy_loader

__version__ = "0.2.0.dev0"

# The public names are listed once, in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
