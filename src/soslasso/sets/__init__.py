"""Which features belong together."""

from .sets import Sets, as_sets

__all__ = ["Sets", "as_sets"]
