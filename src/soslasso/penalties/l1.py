"""The lasso."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from soslasso.penalties.l1l2 import Elastic


@dataclass(eq=False, repr=False)
class L1(Elastic):
    """The lasso: alpha * sum_j d_j abs(w_j).

    Parameters
    ----------
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    """

    weights: ArrayLike | None = None
