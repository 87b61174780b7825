"""Harrell's concordance: how often the row with the higher predicted risk has its event first."""

from typing import Any

import numpy as np

from soslasso.data.inputs import read_weights
from soslasso.losses.survival import read_survival, time_keys
from soslasso.runtime.arrays import Floats, Ints, check_rows, finite_floats
from soslasso.runtime.compiling import inner_kernel, kernel

# Within one moment, in this order, going back in time.
_STARTS, _CENSORED, _COMPARED, _ENDED = range(4)


@inner_kernel
def _weight_below(tree: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@kernel
def _count_pairs(rows: Ints, actions: Ints, ranks: Ints, weight: Floats) -> tuple[float, float]:
    """The weights of the concordant pairs and of all pairs. A Fenwick tree holds the rows at risk, by rank."""
    tree, concordant, comparable, n_at_risk = np.zeros(len(ranks) + 1), 0.0, 0.0, 0
    for at, row in enumerate(rows):
        rank = ranks[row]
        if actions[at] != _COMPARED:
            change = -1 if actions[at] == _STARTS else 1
            n_at_risk += change
            rank += 1
            while rank < len(tree):
                tree[rank] += change * weight[row]
                rank += rank & -rank
        elif n_at_risk:
            concordant += weight[row] * (_weight_below(tree, rank) + _weight_below(tree, rank + 1)) / 2
            comparable += weight[row] * _weight_below(tree, len(ranks))
    return concordant, comparable


def concordance(y: Any, risk: Any, sample_weight: Any = None) -> float:
    """The share of comparable pairs in which the row with the higher `risk` has its event first. NaN with none.

    An event is compared with each row of its stratum that is at risk then, and has no event at that same time.
    Equal risks count half, and a pair's weight is the product of its rows'.

    Parameters
    ----------
    y : Survival
    risk : array
        Any score that rises with the hazard, such as `SparseCox.predict`'s.
    sample_weight : array, optional
    """
    y, risk = read_survival(y), finite_floats(risk, "risk")
    check_rows(risk, "risk", len(y))
    weight = read_weights(sample_weight, "sample_weight", len(y))
    stop, start, _ = time_keys(y)
    observed = ((start < stop) & (weight > 0)).nonzero()[0]
    events = observed[y["event"][observed]]
    rows = np.concatenate([observed, observed, events])
    moments = np.concatenate([start[observed], stop[observed], stop[events]])
    entries = np.where(y["event"][observed], _ENDED, _CENSORED)
    actions = np.concatenate([np.full(len(observed), _STARTS), entries, np.full(len(events), _COMPARED)])
    order = np.argsort(actions - 4 * moments)
    concordant, comparable = _count_pairs(rows[order], actions[order], np.unique(risk, return_inverse=True)[1], weight)
    return concordant / comparable if comparable > 0 else np.nan
