"""Jobs, stubs and results of the MATLAB toolbox WISC_MVPA."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
