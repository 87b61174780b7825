"""From one table to a tuned model, an honest score and a report: what `soslasso fit` runs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
