"""Intervals, tests and error control: least-squares tables, the Bayesian lasso, stability and debiasing."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
