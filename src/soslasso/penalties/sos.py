"""SOS Lasso's penalty, and the group lasso's, which is a case of it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soslasso.penalties import latent
from soslasso.penalties.base import Offer, Penalty, coefficient_sources
from soslasso.penalties.l1 import L1
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints, finite_floats, number_in
from soslasso.sets import Sets, as_sets


class SetPenalty(Penalty):
    """alpha (r ||d w||_1 + (1 - r) Omega(d w)), where Omega is the latent overlapping-set norm."""

    sets: Any
    set_weights: ArrayLike | None

    @property
    @abstractmethod
    def ratio(self) -> float:
        """r, checked."""

    @abstractmethod
    def _default_set_weights(self, sizes: Ints) -> Floats: ...

    @property
    def offers(self) -> Offer:
        return Offer.PROX | Offer.SETS

    def simplest(self, n_features: Sequence[int], n_outputs: int = 1) -> Penalty:
        return L1(self.standard_form(n_features, n_outputs)[1]) if self.ratio == 1 else self

    def _spanning(self, n_features: Sequence[int], n_outputs: int) -> tuple[Ints, Ints]:
        """The sets' bounds and members among all the coefficients."""
        sets = as_sets(self.sets)
        given, nested = tuple(sets.task_sizes or ()), sets is not self.sets
        if len(given) > 1 and (len(n_features) > 1 or nested):
            blocks = tuple(p for p in n_features for _ in range(n_outputs))
            if given not in (tuple(n_features), tuple(p * n_outputs for p in n_features), blocks):
                hint = " Nested lists are labels, task by task. For lists of indices use Sets.from_lists." * nested
                raise ValueError(f"sets is for tasks of {given} features, but X has {tuple(n_features)}.{hint}")
        if sets.n_features == sum(n_features) * n_outputs:
            return sets.indptr.copy(), sets.indices.copy()
        sources = coefficient_sources(sets.n_features, n_features, n_outputs, "sets")
        copies = np.argsort(sources, kind="stable").reshape(sets.n_features, -1)
        members = copies[sets.indices].ravel()
        owner = np.repeat(np.arange(len(sets)), sets.sizes * copies.shape[1])
        return sets.indptr * copies.shape[1], members[np.lexsort((members, owner))]

    def resolve_sets(self, n_features: Sequence[int], n_outputs: int = 1) -> Sets:
        """The sets among all the coefficients. Sets given for one task or one output span them all."""
        sets, total = as_sets(self.sets), sum(n_features) * n_outputs
        indptr, members = self._spanning(n_features, n_outputs)
        if sets.n_features == total:
            return sets
        return Sets.from_lists(np.split(members, indptr[1:-1]), n_features=total, names=sets.names)

    def standard_form(self, n_features: Sequence[int], n_outputs: int = 1) -> tuple[Memberships, Floats]:
        """Sets of positive weight that cover just the penalised coefficients, and those coefficients' d."""
        d = self.resolve_weights(n_features, n_outputs)
        indptr, members = self._spanning(n_features, n_outputs)
        sizes = np.diff(indptr)
        c = self._default_set_weights(sizes)
        if self.set_weights is not None:
            c = finite_floats(self.set_weights, "set_weights", non_negative=True).copy()
            if c.shape != sizes.shape:
                raise ValueError(
                    f"set_weights has shape {c.shape}, but there are {len(sizes)} sets, "
                    "counting one for each feature that was in none."
                )
        sets = Memberships(indptr, members, c, np.arange(len(c)))
        if c.all() and d.all():
            return sets, d
        # A set of weight 0 leaves its members just the L1 term, as does a set of one with d scaled by r.
        loose = np.unique(members[np.repeat(c == 0, sizes)])
        d[loose] *= self.ratio
        place = np.where(d > 0, np.arange(len(d)), -1)
        place[loose] = -1
        sets, alone = latent.restrict(sets, place), loose[d[loose] > 0]
        indptr = np.append(sets.indptr, sets.indptr[-1] + 1 + np.arange(len(alone)))
        members, weight = np.append(sets.members, alone), np.append(sets.weight, np.ones(len(alone)))
        return Memberships(indptr, members, weight, np.append(sets.number, len(c) + alone)), d

    def _value(self, w: Floats, alpha: float) -> float:
        sets, d = self.standard_form([w.size])
        u = d * w.ravel()
        omega = sets.weight @ latent.best_split_norms(sets, u)
        return float(alpha * (self.ratio * np.abs(u).sum() + (1 - self.ratio) * omega))

    def _prox(self, v: Floats, alpha: float, step: float) -> Floats:
        sets, d = self.standard_form([v.size])
        l1, tau = alpha * step * self.ratio, alpha * step * (1 - self.ratio)
        if tau == 0:
            return L1(d).prox(v, alpha, step)
        scale = np.where(d > 0, d, 1.0)
        shrunk, _ = latent.shrink(sets, scale * v.ravel(), np.where(d > 0, l1, 0.0), tau, scale**2)
        return shrunk / scale


@dataclass(eq=False, repr=False)
class SOS(SetPenalty):
    """Sparse overlapping sets: alpha (r ||d w||_1 + (1 - r) Omega(d w)).

    Omega(w) is the least sum_g c_g ||v_g||_2 over the ways of writing w as a sum of vectors v_g, each
    zero outside its set. It prefers coefficients that lie in a few sets, and the L1 term keeps those
    sets sparse inside.

    Parameters
    ----------
    sets : Sets or array of labels, optional
        Which features belong together. A set may span tasks. The default is as for `Group`.
    l1_ratio : float
        r, from 0 (the group lasso) to 1 (a lasso for each task).
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    set_weights : array, optional
        c, one for each set. The default is 1.
    """

    sets: Any = None
    l1_ratio: float = 0.5
    weights: ArrayLike | None = None
    set_weights: ArrayLike | None = None

    @property
    def ratio(self) -> float:
        return number_in(self.l1_ratio, "l1_ratio", 0, 1)

    def _default_set_weights(self, sizes: Ints) -> Floats:
        return np.ones(len(sizes))


@dataclass(eq=False, repr=False)
class Group(SetPenalty):
    """The group lasso, with latent overlap: `SOS` at l1_ratio 0.

    Parameters
    ----------
    sets : Sets or array of labels, optional
        Which features belong together. By default each column of X is a set, with all its levels if it is a
        factor, and over all the tasks, classes and responses.
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    set_weights : array, optional
        c, one for each set. The default is the root of its number of coefficients.
    """

    sets: Any = None
    weights: ArrayLike | None = None
    set_weights: ArrayLike | None = None

    @property
    def ratio(self) -> float:
        return 0.0

    def _default_set_weights(self, sizes: Ints) -> Floats:
        return np.sqrt(sizes)
