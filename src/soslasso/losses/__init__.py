"""Losses, one to a file."""

from soslasso.losses.base import Loss
from soslasso.losses.cox import Cox
from soslasso.losses.gamma import Gamma
from soslasso.losses.huber import Huber
from soslasso.losses.logistic import Logistic
from soslasso.losses.multinomial import Multinomial
from soslasso.losses.negative_binomial import NegativeBinomial
from soslasso.losses.poisson import Poisson
from soslasso.losses.quantile import Quantile
from soslasso.losses.squared import Squared
from soslasso.losses.tweedie import Tweedie

__all__ = [
    "Cox",
    "Gamma",
    "Huber",
    "Logistic",
    "Loss",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Quantile",
    "Squared",
    "Tweedie",
    "class_loss",
    "get_loss",
]

_KINDS = (Squared, Logistic, Poisson, Multinomial, Gamma, Tweedie, NegativeBinomial, Huber, Quantile, Cox)
_NAMED = {kind.name: kind for kind in _KINDS}


def get_loss(loss: str | Loss = Squared.name) -> Loss:
    """The loss itself, or the one with this name at its defaults."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in _NAMED:
        return _NAMED[loss]()
    raise ValueError(f"loss must be one of {', '.join(map(repr, _NAMED))}, or a Loss object; not {loss!r}.")


def class_loss(n_classes: int) -> Loss:
    """The log loss for this many classes."""
    return Multinomial() if n_classes > 2 else Logistic()
