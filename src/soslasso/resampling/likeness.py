"""How alike the rows of a group are: the intraclass correlation of ranks, from an analysis of variance."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special


class Likeness(NamedTuple):
    """The correlation of two rows of one group: in all, and less what neighbouring groups share.

    The p-values are those of the first and of the second.
    """

    overall: float = 0.0
    own: float = 0.0
    p_value: float = 1.0
    own_p_value: float = 1.0

    def beyond_trend(self, level: float) -> float:
        """`own`, or 0 unless it is significant."""
        return self.own if self.own_p_value <= level else 0.0


def likeness(ranks: np.ndarray, codes: np.ndarray, is_ordered: bool, n_tests: int) -> Likeness:
    """Of rows x columns of standardised `ranks`, in groups with these `codes`, which are -1 for a blank.

    Rows of one age or dose are alike, but so are rows of neighbouring ages. So where the groups are in order,
    each is also set against the next, and not only against the mean of all.
    """
    ranks, codes = ranks[codes >= 0], np.unique(codes[codes >= 0], return_inverse=True)[1]
    ranks, sizes = ranks - ranks.mean(axis=0), np.bincount(codes)
    n_rows, n_groups, products = len(codes), len(sizes), ranks.T @ ranks
    if (total := np.trace(products)) < 1:
        return Likeness()
    means = sparse.csr_array((1 / sizes[codes], (codes, np.arange(n_rows)))) @ ranks
    explained = sizes @ (means**2).sum(axis=1)
    within = max(total - explained, 1e-12 * total) / (n_rows - n_groups)
    n_columns = total**2 / np.sum(products**2)  # Box's count, which allows for their correlation
    # The F test would be sure of a few pairs that agree in their class, which chance often gives.
    kurtosis = np.mean((ranks**2) ** 2) / np.mean(ranks**2) ** 2
    error = np.sqrt((kurtosis + 1) / 2 / (n_columns * (n_rows - n_groups)))

    def test(between: float, freedom: float, usual_size: float) -> tuple[float, float]:
        between = max(between, within)
        shared = (between - within) / usual_size
        p_value = special.fdtrc(n_columns * freedom, n_columns * (n_rows - n_groups), between / within)
        return shared, n_tests * max(p_value, special.ndtr((within / between - 1) / error))

    usual_size = (n_rows - sizes @ sizes / n_rows) / (n_groups - 1)
    own, own_p_value = overall, p_value = test(explained / (n_groups - 1), n_groups - 1, usual_size)
    if is_ordered:
        weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
        steps = np.mean(weights * (np.diff(means, axis=0) ** 2).sum(axis=1))
        own, own_p_value = test(steps, 2 * (n_groups - 1) / 3, 2 * weights.mean())  # the steps share their ends
    return Likeness(overall / (within + overall), own / (within + overall), p_value, own_p_value)
