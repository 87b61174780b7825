"""Harrell's concordance: how often the row with the higher predicted risk has its event first."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from soslasso.data.inputs import read_weights
from soslasso.losses.survival import Survival, read_survival, time_keys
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


@inner_kernel
def _add(tree: Floats, rank: int, amount: float) -> None:
    rank += 1
    while rank < len(tree):
        tree[rank] += amount
        rank += rank & -rank


@inner_kernel
def _weight_around(tree: Floats, rank: int) -> tuple[float, float]:
    """That below a rank, with half of its own, and that of all the ranks."""
    return (_weight_below(tree, rank) + _weight_below(tree, rank + 1)) / 2, _weight_below(tree, len(tree) - 1)


@kernel
def _count_pairs(rows: Ints, actions: Ints, ranks: Ints, weight: Floats) -> tuple[Floats, Floats]:
    """The weights of each row's concordant pairs, and of all its pairs.

    One Fenwick tree holds the rows at risk by rank, and another the events that have been passed.
    """
    at_risk, passed, n_at_risk = np.zeros(len(ranks) + 1), np.zeros(len(ranks) + 1), 0
    concordant, comparable = np.zeros(len(ranks)), np.zeros(len(ranks))
    for at, row in enumerate(rows):
        if actions[at] != _COMPARED:  # a row is paired with the events that pass between its two visits
            change = -1 if actions[at] == _STARTS else 1
            n_at_risk += change
            _add(at_risk, ranks[row], change * weight[row])
            below, total = _weight_around(passed, ranks[row])
            concordant[row] -= change * weight[row] * (total - below)
            comparable[row] -= change * weight[row] * total
        elif n_at_risk:
            _add(passed, ranks[row], weight[row])
            below, total = _weight_around(at_risk, ranks[row])
            concordant[row] += weight[row] * below
            comparable[row] += weight[row] * total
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
    concordant, comparable = _pairs(y, risk, read_weights(sample_weight, "sample_weight", len(y)))
    return float(concordant.sum() / comparable.sum()) if comparable.sum() > 0 else np.nan


def concordance_influence(y: np.ndarray, margins: Floats, weight: Floats) -> Floats:
    """Each row's pull on the concordance of `margins`, rows x 1. Their squares add up to its variance."""
    concordant, comparable = _pairs(y, margins[:, 0], weight)
    if not (total := comparable.sum()) > 0:
        return np.zeros(len(y))
    return 2 * (concordant - comparable * concordant.sum() / total) / total


def auc_influence(y: Ints, margins: Floats, weight: Floats) -> Floats:
    """The same for the area under the ROC curve, which is a concordance in which cases have their events first."""
    chances = margins if margins.shape[1] == 1 else log_softmax(margins, axis=1)
    columns = {1: 0} if margins.shape[1] == 1 else {label: label for label in np.unique(y)}
    each = [
        concordance_influence(Survival(y != label, y == label), chances[:, [column]], weight)
        for label, column in columns.items()
    ]
    return np.mean(each, axis=0)


def _pairs(y: np.ndarray, risk: Floats, weight: Floats) -> tuple[Floats, Floats]:
    stop, start, _ = time_keys(y)
    observed = ((start < stop) & (weight > 0)).nonzero()[0]
    events = observed[y["event"][observed]]
    rows = np.concatenate([observed, observed, events])
    moments = np.concatenate([start[observed], stop[observed], stop[events]])
    entries = np.where(y["event"][observed], _ENDED, _CENSORED)
    actions = np.concatenate([np.full(len(observed), _STARTS), entries, np.full(len(events), _COMPARED)])
    order = np.argsort(actions - 4 * moments)
    return _count_pairs(rows[order], actions[order], np.unique(risk, return_inverse=True)[1], weight)
