"""scikit-learn's lasso_path and enet_path, by the same names and arguments."""

import numbers
from typing import Any

import numpy as np

from soslasso.data import as_storage, is_task_list
from soslasso.estimators.base import as_target
from soslasso.estimators.path_model import with_positive
from soslasso.penalties import L1L2
from soslasso.resampling.grids import absolute_grid
from soslasso.resampling.problem import Problem
from soslasso.solvers.multitask_net import across_responses, multitask_net

_DEFAULT_COUNT = 100


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    max_iter: int | None = None,
    tol: float = 1e-6,
    random_state: Any = None,
    selection: str = "cyclic",
) -> tuple[Any, ...]:
    """The elastic net at a series of alphas, with no intercept, as in scikit-learn.

    The columns of a 2-D y keep or drop each feature together, as in `MultiTaskLasso`.

    Parameters
    ----------
    X : array, sparse matrix or data frame
    y : array of shape (rows,) or (rows, responses)
    l1_ratio : float
    eps : float
        The smallest alpha of the automatic grid, over the largest.
    alphas : int or array, optional
        How many alphas to fit (`n_alphas` says the same), or which. The default is 100.
    positive : bool
        Keep the coefficients at zero or above. Only for a 1-D y.
    coef_init, max_iter, tol
        As for `soslasso.path`.
    return_n_iter : bool
    precompute, Xy, copy_X, verbose, check_input, random_state, selection
        Accepted, with no effect. X is never changed, and is always checked.

    Returns
    -------
    alphas : ndarray
        Falling.
    coefs : ndarray of shape (features, alphas) or (responses, features, alphas)
    dual_gaps : ndarray
    n_iters : list of int
        Only with `return_n_iter`.
    """
    if is_task_list(X):
        raise ValueError("X is a list of tasks, but scikit-learn's paths take one. See soslasso.path.")
    storage, y, net = as_storage(X, intercept=False), as_target(y, multi_output=True), L1L2(l1_ratio)
    if positive and y.ndim == 2:
        raise ValueError("positive=True is not allowed for multi-output (y.ndim != 1).")
    limits: dict[str, Any] = {"max_iter": max_iter, "tol": tol}
    problem = Problem(storage, y, fit_intercept=False, bounds=with_positive(None, positive), **limits)
    is_grouped = y.ndim == 2 and net.shape > 0
    penalty = across_responses(storage.shape[1]) if is_grouped else net
    alphas = alphas_or_count(alphas, n_alphas)
    grid = absolute_grid(problem, penalty, alphas, alpha_min_ratio=eps).values
    if is_grouped and l1_ratio < 1:
        grid = grid / l1_ratio if isinstance(alphas, numbers.Integral) else grid
        fits = multitask_net(storage.take(), y, l1_ratio, grid, coef_init=coef_init, **limits)
        coefs, gaps, n_iter = map(np.array, zip(*fits, strict=True))
    else:
        fit = problem.path(penalty, alphas=grid, coef_init=coef_init)
        coefs, gaps, n_iter = fit.coef.toarray().reshape(len(grid), *y.shape[1:], -1), fit.gap, fit.n_iter
    coefs = np.moveaxis(coefs, 0, -1).astype(np.float32 if storage.take().dtype == np.float32 else float, copy=False)
    return (grid, coefs, gaps, n_iter.tolist()) if return_n_iter else (grid, coefs, gaps)


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """The lasso at a series of alphas, with no intercept, as in scikit-learn: `enet_path` at `l1_ratio=1`."""
    return enet_path(X, y, l1_ratio=1.0, **options)


def alphas_or_count(alphas: Any, n_alphas: int | None) -> Any:
    """scikit-learn has had two names for the number of alphas. A list of alphas overrides both."""
    if n_alphas is not None and not np.ndim(alphas):
        return n_alphas
    return _DEFAULT_COUNT if alphas is None else alphas
