"""The ordered weighted L1 norm: SLOPE with one response, and GrOWL with several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soslasso.penalties import ranking
from soslasso.penalties.base import Offer, Penalty
from soslasso.penalties.ranking import Ranking
from soslasso.runtime.arrays import Floats, finite_floats, number_in, one_of
from soslasso.sets.members import is_nested, pointers

NAMED_SEQUENCES = ("bh", "linear", "exponential", "inf")
_TIED = 1e-10  # sizes this close, as a share, differ by rounding


@dataclass(eq=False, repr=False)
class OWL(Penalty):
    """alpha sum_i sequence_i ||d W||_(i), where the features' absolute coefficients are ranked from the largest.

    With several responses or classes, it ranks the norms of the features' coefficients. Since the largest pay most,
    correlated features are drawn to one size, where the lasso would choose among them.

    Parameters
    ----------
    sequence : array or str
        A weight for each rank, which never rises and starts above 0. The features of all the tasks are ranked
        together, unless this is a list with an array for each task. For p penalised features, the names give:

        - "bh", SLOPE's: the normal quantile at 1 - q i / (2 p).
        - "linear", OSCAR's: 1 + spread (p - i + 1) / p.
        - "exponential": sqrt(2 log(p / i)).
        - "inf": 1 + spread for the largest, and then 1.
    q : float
        For "bh". With orthogonal standardised columns, and alpha at the noise's standard deviation over
        sqrt(n), the false discovery rate is at most q.
    spread : float
        For "linear" and "inf". It is GrOWL's lambda1 / lambda.
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised, and without a rank.
    """

    sequence: Any = "bh"
    q: float = 0.1
    spread: float = 1.0
    weights: ArrayLike | None = None

    @property
    def offers(self) -> Offer:
        return Offer.PROX | Offer.RANKS

    def sequence_for(self, count: int) -> Floats:
        """The weights of this many ranks."""
        if not isinstance(self.sequence, str):
            return _checked(self.sequence, count, count)
        name, rank = one_of(self.sequence, "sequence", NAMED_SEQUENCES), np.arange(1, count + 1)
        if name == "bh":
            from scipy.special import ndtri

            return -ndtri(number_in(self.q, "q", 0, 1, ends=False) * rank / (2 * count))
        if name == "exponential":
            if count == 1:
                raise ValueError('The "exponential" sequence ends at 0, so it would leave a lone feature unpenalised.')
            return np.sqrt(2 * np.log(count / rank))
        shape = (count - rank + 1) / count if name == "linear" else rank == 1
        return 1.0 + number_in(self.spread, "spread", 0) * shape

    def standard_form(self, n_features: Sequence[int], n_outputs: int = 1) -> tuple[Ranking, Floats]:
        """The rows of the penalised coefficients, and every coefficient's d."""
        d, starts = self.resolve_weights(n_features, n_outputs), pointers(n_features)
        blocks = np.split(np.arange(len(d)), n_outputs * starts[1:-1])
        members = np.concatenate([block.reshape(n_outputs, -1).T for block in blocks])
        sizes = (d[members] > 0).sum(axis=1)
        ranked = sizes.nonzero()[0]
        if is_nested(self.sequence):
            if len(self.sequence) != len(n_features):
                raise ValueError(f"sequence is a list for {len(self.sequence)} tasks, but there are {len(n_features)}.")
            edges = ranked.searchsorted(starts)
            sequence = np.concatenate(list(map(_checked, self.sequence, np.diff(edges).tolist(), n_features)))
        else:
            edges, named = np.array([0, len(ranked)]), isinstance(self.sequence, str)
            sequence = self.sequence_for(len(ranked)) if named else _checked(self.sequence, len(ranked), starts[-1])
        return Ranking(pointers(sizes[ranked]), members[d[members] > 0], edges, sequence), d

    def n_ties(self, w: Floats, n_features: Sequence[int], n_outputs: int = 1) -> int:
        """How many more features are in use than there are clusters, among which they share one size each."""
        rows, d = self.standard_form(n_features, n_outputs)
        segments = map(np.sort, np.split(ranking.row_lengths(rows, d * w), rows.edges[1:-1]))
        return sum(int(np.count_nonzero(np.diff(lengths) < _TIED * lengths[1:])) for lengths in segments)

    def _laid_out(self, w: Floats) -> tuple[Ranking, Floats]:
        """For coefficients as an estimator holds them, with a row for each response."""
        n_outputs, n_features = np.atleast_2d(w).shape
        if not is_nested(self.sequence):
            return self.standard_form([n_features], n_outputs)
        sizes = [len(own) for own in self.sequence]
        if w.ndim > 1 or w.size % sum(sizes):
            raise ValueError(f"sequence is for tasks of {sizes} features, so give a list of their coefficients.")
        return self.standard_form(sizes, w.size // sum(sizes))

    def _value(self, w: Floats, alpha: float) -> float:
        rows, d = self._laid_out(w)
        return alpha * ranking.sorted_norm(rows, d * w.ravel())

    def _prox(self, v: Floats, alpha: float, step: float) -> Floats:
        rows, d = self._laid_out(v)
        if not np.isin(d, (0, 1)).all():
            raise ValueError("OWL has a prox only for weights of 0 and 1.")
        shrunk = v.flatten()
        ranking.shrink(rows, shrunk, alpha * step)
        return shrunk


def _checked(given: Any, n_ranked: int, n_features: int) -> Floats:
    sequence = finite_floats(given, "sequence", non_negative=True)
    if sequence.shape not in ((n_ranked,), (n_features,)):
        raise ValueError(f"sequence has shape {sequence.shape}, but there are {n_ranked} penalised features to rank.")
    if len(rises := np.flatnonzero(sequence[1:] > sequence[:-1])):
        at = rises[0]
        raise ValueError(f"sequence must never rise, but entry {at} is {sequence[at]:g} and then {sequence[at + 1]:g}.")
    if n_ranked and not sequence[0] > 0:
        raise ValueError("sequence must start above 0.")
    return sequence[:n_ranked].copy()
