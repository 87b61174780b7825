"""Separate elastic nets for many responses on one X, which share its moments, its copies and its passes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from soslasso.data import Storage
from soslasso.data.inputs import read_weights
from soslasso.penalties import L1, L1L2
from soslasso.runtime.arrays import Floats
from soslasso.solvers.regularisation_path import path

_VALUES_AT_ONCE = 1_000_000  # responses times rows and columns
_LEAST_SHARE = 1e-4  # of the joint objective. Rounding in the others could hide a smaller response's error


class ResponseFit(NamedTuple):
    coef: Floats
    intercept: float
    objective: float
    gap: float
    converged: bool
    n_iter: int


def each_response(
    X: Storage, y: Floats, penalty: L1 | L1L2, alpha: float, start: Floats | None, **options: Any
) -> Iterator[ResponseFit]:
    """A fit for each column of y. `start` has a row for each, and the options are `path`'s."""
    weights, count = read_weights(options["sample_weight"], "sample_weight", len(y)), _VALUES_AT_ONCE // sum(X.shape)

    def fitted(some: slice, warn: bool) -> Any:
        begun = None if start is None else start[some]
        return path(X, y[:, some], penalty, alphas=[alpha], coef_init=begun, warn=warn, **options)

    for first in range(0, y.shape[1], count + 1):
        some = slice(first, first + count + 1)
        joint = fitted(some, False)
        coef, intercepts = np.atleast_2d(joint.task_coef()[0]), joint.intercept.ravel()
        used = np.flatnonzero(coef.any(axis=0))
        errors = y[:, some] - intercepts - X.product(used, coef[:, used].T)
        penalties = penalty.scalar_value(np.abs(coef), np.array(alpha), penalty.shape).sum(axis=1)
        objectives = 0.5 * np.average(errors**2, axis=0, weights=weights) + penalties
        for k, objective in enumerate(objectives.tolist()):
            # No response's gap is negative, so their sum bounds each.
            if joint.gap[0] <= options["tol"] * objective and objective >= _LEAST_SHARE * joint.objective[0] > 0:
                yield ResponseFit(coef[k], intercepts[k], objective, joint.gap[0], True, max(joint.n_iter[0], 1))
            else:
                own = fitted(slice(first + k, first + k + 1), True)
                figures = own.intercept.item(), own.objective[0], own.gap[0], own.converged[0], max(own.n_iter[0], 1)
                yield ResponseFit(own.task_coef()[0].ravel(), *figures)
