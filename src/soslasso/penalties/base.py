"""What every penalty provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Flag, auto
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from soslasso.runtime.arrays import Floats, Ints, finite_floats, number_in
from soslasso.runtime.parameters import Parameterised, shallow_copy
from soslasso.sets import Sets


def coefficient_sources(count: int, n_features: Sequence[int], n_outputs: int, name: str) -> Ints:
    """For each coefficient, which of `count` given entries speaks for it.

    Entries may be given for every coefficient, for one output of every task, or for one task.
    """
    total = sum(n_features)
    if count == total * n_outputs:
        return np.arange(count)
    if count == total:
        pieces = np.split(np.arange(total), np.cumsum(n_features)[:-1])
        return np.concatenate([np.tile(piece, n_outputs) for piece in pieces])
    if set(n_features) == {count}:
        return np.tile(np.arange(count), len(n_features) * n_outputs)
    per_task = f" ({' + '.join(map(str, n_features))})" if len(n_features) > 1 else ""
    raise ValueError(f"{name} is for {count} features, but X has {total}{per_task}.")


def flatten(values: Any) -> Any:
    """One array from an array, or from a list with an array for each task."""
    if isinstance(values, list | tuple) and len(values) and np.ndim(values[0]):
        return np.concatenate([np.ravel(piece) for piece in values])
    return np.ravel(values)


class Offer(Flag):
    """What a penalty can do for a solver."""

    NOTHING = 0
    PROX = auto()
    THRESHOLD = auto()  # it is a sum over the coefficients, each with a scalar threshold
    ELASTIC = auto()  # it is exactly an L1 term and a ridge
    SETS = auto()  # it is an L1 term and a latent norm over sets
    RANKS = auto()  # it is a sorted L1 norm of the features' rows
    DUAL_NORM = auto()


class Penalty(Parameterised, ABC):
    """A penalty holds its parameters as given, and checks them when it is used."""

    convex: ClassVar[bool] = True

    @property
    def offers(self) -> Offer:
        """What it can do for a solver."""
        return Offer.NOTHING

    @property
    def selects(self) -> bool:
        """Whether a large enough alpha makes coefficients exactly zero, as none does for ridge."""
        return True

    @property
    def ridge_share(self) -> float:
        """The part of alpha that is known to be a ridge, which lowers a fit's degrees of freedom."""
        return 0.0

    def __eq__(self, other: object) -> bool:
        # scikit-learn's SelectFromModel asks whether penalty == "l1", to learn that zeros mean "not selected".
        return self is other or (isinstance(other, str) and other == "l1" and self.selects)

    __hash__ = object.__hash__

    def with_defaults(self, curvature: float = 1.0) -> Self:
        """A copy with every default filled in, for a loss that curves this much beside the squared loss."""
        return shallow_copy(self)

    def value(self, w: ArrayLike, alpha: float) -> float:
        """The penalty of the coefficients `w`."""
        w = finite_floats(w if isinstance(w, np.ndarray) else flatten(w), "w")
        return self._value(w, number_in(alpha, "alpha", 0))

    def prox(self, v: ArrayLike, alpha: float, step: float = 1.0) -> Floats:
        """The global minimiser of ||u - v||^2 / 2 + step * penalty(u), in the shape of `v`."""
        v = finite_floats(v, "v")
        return self._prox(v, number_in(alpha, "alpha", 0), number_in(step, "step", 0)).reshape(v.shape)

    @abstractmethod
    def _value(self, w: Floats, alpha: float) -> float: ...

    @abstractmethod
    def _prox(self, v: Floats, alpha: float, step: float) -> Floats: ...

    def simplest(self, n_features: Sequence[int], n_outputs: int = 1) -> "Penalty":
        """An equal penalty that is easier to solve, or else this one."""
        return self

    def standard_form(self, n_features: Sequence[int], n_outputs: int = 1) -> tuple[Any, Floats]:
        """Whatever ties the coefficients together, and their weights."""
        return None, self.resolve_weights(n_features, n_outputs)

    def resolve_sets(self, n_features: Sequence[int], n_outputs: int = 1) -> Sets:
        """The sets among all the coefficients, for a penalty that offers them."""
        raise ValueError(f"{type(self).__name__} has no sets; use SOS or Group.")

    def resolve_weights(self, n_features: Sequence[int], n_outputs: int = 1) -> Floats:
        """One weight for each coefficient."""
        given = getattr(self, "weights", None)
        if given is None:
            return np.ones(sum(n_features) * n_outputs)
        name = f"{type(self).__name__}'s weights"
        weights = finite_floats(flatten(given), name, non_negative=True)
        return weights[coefficient_sources(len(weights), n_features, n_outputs, f"The array of {name}")]
