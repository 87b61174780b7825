"""What one fit's Newton steps learn for the next, across alphas and working sets."""

from dataclasses import dataclass, field

import numpy as np

from soslasso.linalg.columns import Columns
from soslasso.linalg.gram import Curvature
from soslasso.linalg.large_gram import fill_gram
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.solvers import heuristics


@dataclass
class NewtonMemory:
    """`gradient_steps` is about how many conjugate gradient steps a solve takes. See `solve_stretch` for the other."""

    gradient_steps: float = heuristics.FIRST_GRADIENT_STEPS
    looseness: float = heuristics.FIRST_LOOSENESS
    _grams: dict[int, tuple[Ints, Floats]] = field(default_factory=dict)

    def constant_gram(self, columns: Columns, own: Ints, ids: Ints, curvature: Curvature, lo: int) -> Floats:
        """That of the columns at the places `own`, whose numbers are `ids`, for a Hessian that never changes."""
        earlier_ids, earlier = self._grams.pop(lo, (NO_IDS, np.empty((0, 0))))
        if np.array_equal(ids, earlier_ids):
            G = earlier
        else:
            is_known = np.isin(ids, earlier_ids, assume_unique=True)
            order, places = np.argsort(~is_known, kind="stable"), earlier_ids.searchsorted(ids[is_known])
            G = np.empty((len(ids), len(ids)))
            G[: len(places), : len(places)] = earlier.take(places, 0).take(places, 1)
            fill_gram(columns, own[order], len(places), curvature, lo, G)
            back = order.argsort()
            G = G.take(back, 0).take(back, 1)
        if G.size + sum(other.size for _, other in self._grams.values()) <= heuristics.REMEMBERED_ENTRIES:
            self._grams[lo] = ids, G
        return G
