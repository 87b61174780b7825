"""Penalties that are a norm of all the coefficients together."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from soslasso.penalties.base import Offer, Penalty
from soslasso.runtime.arrays import Floats, Ints


class Norm(Penalty):
    """alpha * norm(d W), for a norm that depends only on the sizes of W's entries, as the largest does.

    W has a row for each response or class, and a column for each feature of each task. d is `weights`, if any.
    """

    @property
    def offers(self) -> Offer:
        return Offer.PROX | Offer.DUAL_NORM

    @abstractmethod
    def norm(self, W: Floats) -> float:
        """The norm itself."""

    @abstractmethod
    def dual_norm(self, Z: Floats) -> float:
        """The largest sum of Z * W, over the W of norm 1."""

    @abstractmethod
    def shrink(self, V: Floats, strength: float) -> Floats:
        """The W that minimises ||W - V||^2 / 2 + strength * norm(W)."""

    def entry_levels(self, Z: Floats) -> Floats:
        """For each gradient, an alpha above which it can be left out of `dual_norm`. Lower ones screen more."""
        return np.full(Z.shape, self.dual_norm(Z))

    def standard_form(self, n_features: Sequence[int], n_outputs: int = 1) -> tuple[Ints, Floats]:
        """Each coefficient's place in the flattened W, and its weight."""
        places = np.arange(n_outputs * sum(n_features)).reshape(n_outputs, -1)
        by_task = np.split(places, np.cumsum(n_features)[:-1], axis=1)
        return np.concatenate(by_task, axis=None), self.resolve_weights(n_features, n_outputs)

    def _weighted(self, w: Floats) -> tuple[Floats, Floats]:
        W = np.atleast_2d(w)
        return W, self.resolve_weights([W.shape[1]], len(W)).reshape(W.shape)

    def _value(self, w: Floats, alpha: float) -> float:
        W, d = self._weighted(w)
        return alpha * self.norm(d * W)

    def _prox(self, v: Floats, alpha: float, step: float) -> Floats:
        V, d = self._weighted(v)
        if not np.isin(d, (0, 1)).all():
            raise ValueError(f"{type(self).__name__} has a prox only for weights of 0 and 1.")
        return np.where(d > 0, self.shrink(d * V, alpha * step), V)
