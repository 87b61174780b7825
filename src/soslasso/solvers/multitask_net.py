"""The elastic net over several responses, as a group lasso with a row added to X for each feature's ridge."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.penalties import Group
from soslasso.runtime.arrays import Floats
from soslasso.solvers.regularisation_path import path


def across_responses(n_features: int) -> Group:
    """scikit-learn's multi-task penalty: the sum over the features of the norms of their coefficients."""
    return Group(np.arange(n_features), set_weights=np.ones(n_features))


def multitask_net(
    X: Any, y: Floats, l1_ratio: float, alphas: Floats, **options: Any
) -> Iterator[tuple[Floats, float, int]]:
    """The coefficients, duality gap and iterations at each alpha, with no intercept. The options are `path`'s."""
    n, p = X.shape
    longer_X = sparse.vstack([sparse.csc_array(X), sparse.eye_array(p)], format="csc")
    longer_y = np.vstack([y, np.zeros((p, y.shape[1]))])
    penalty, coef = across_responses(p), options.pop("coef_init", None)
    for alpha in alphas:
        weights = np.append(np.full(n, 1 / n), np.full(p, alpha * (1 - l1_ratio)))
        total = weights.sum()  # by which `path` divides the loss
        fit = path(
            longer_X, longer_y, penalty, alphas=[alpha * l1_ratio / total], fit_intercept=False,
            sample_weight=weights, coef_init=coef, polish=False, **options,
        )  # fmt: skip
        (coef,) = fit.task_coef()
        yield coef, total * fit.gap[0], fit.n_iter[0]
