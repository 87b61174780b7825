"""Losses, one to a file."""

from soslasso.losses.base import Loss
from soslasso.losses.logistic import Logistic
from soslasso.losses.multinomial import Multinomial
from soslasso.losses.poisson import Poisson
from soslasso.losses.squared import Squared

__all__ = ["Loss", "class_loss", "get_loss"]

_LOSSES = {loss.name: loss for loss in (Squared(), Logistic(), Poisson(), Multinomial())}


def get_loss(name: str | Loss = Squared.name) -> Loss:
    """The loss with this name. A loss is returned as it is."""
    if isinstance(name, Loss):
        return name
    if not isinstance(name, str) or name not in _LOSSES:
        raise ValueError(f"loss must be one of {', '.join(map(repr, _LOSSES))}, not {name!r}.")
    return _LOSSES[name]


def class_loss(n_classes: int) -> Loss:
    """The log loss for this many classes."""
    return _LOSSES[Multinomial.name if n_classes > 2 else Logistic.name]
