"""The only fold loop: fit a fold, score it, choose a model, and run many such pieces at once."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
