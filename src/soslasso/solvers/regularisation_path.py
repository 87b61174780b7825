"""`path`: the function that every estimator and workflow fits through."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from soslasso.data import Dataset
from soslasso.data.convoy import own_cores
from soslasso.losses import Loss, get_loss
from soslasso.penalties import Penalty
from soslasso.runtime.arrays import Floats, whole_number
from soslasso.runtime.threads import fitting_threads
from soslasso.solvers import grid
from soslasso.solvers.assembly import assemble
from soslasso.solvers.fitter import Fitter
from soslasso.solvers.pilot import with_fitted_loss
from soslasso.solvers.proximal import Proximal
from soslasso.solvers.result import PathResult, Status


def _prepare(
    data: Dataset, penalty: Penalty | str | None, *,
    alphas: Any = None, n_alphas: int = 100, alpha_min_ratio: float | None = None, fractions: Any = None,
    fitting: bool = True, **options: Any,
) -> tuple[Fitter, Floats]:  # fmt: skip
    if alphas is not None and fractions is not None:
        raise ValueError("Give alphas or fractions, not both.")
    name, given = ("alphas", alphas) if fractions is None else ("fractions", fractions)
    given = None if given is None else grid.read_alphas(given, name)
    count = whole_number(n_alphas, "n_alphas", grid.MOST_ALPHAS) if given is None else len(given)
    ratio = grid.read_ratio(alpha_min_ratio)
    fitter = Fitter(with_fitted_loss(data), penalty, count * fitting, **options)
    if given is not None and fractions is None:
        return fitter, given
    top, default_ratio = fitter.span()
    if given is None:
        return fitter, grid.geometric(top, ratio or default_ratio, count)
    return fitter, top * given


def grid_of(
    data: Dataset, penalty: Penalty | str | None, *, warn: bool = True, n_jobs: int | None = None, **options: Any
) -> Floats:
    """`alpha_grid`, on a dataset's training view."""
    with fitting_threads(n_jobs):
        return _prepare(data, penalty, fitting=False, **options)[1]


def path_of(
    data: Dataset, penalty: Penalty | str | None, *,
    warn: bool = True, n_jobs: int | None = None, until: Callable[[PathResult], bool] | None = None, **options: Any,
) -> PathResult:  # fmt: skip
    """`path`, on a dataset's training view. `until` is shown fits in turn, without their alphas, and can end it."""
    with fitting_threads(own_cores(data.storages) if n_jobs is None else n_jobs):
        fitter, alphas = _prepare(data, penalty, **options)
        fits = fitter.solve(alphas, until and (lambda fit: until(assemble(fitter, np.full(1, np.nan), [fit]))))
    stopped_early = len(fits) < len(alphas)
    fit = assemble(fitter, alphas[alphas >= np.sort(alphas)[-len(fits)]] if stopped_early else alphas, fits)
    fit.stopped_early = stopped_early
    if warn:
        warn_if_unconverged(fit, fitter.tol)
    return fit


def alpha_grid(
    X: Any, y: Any, penalty: Penalty | str | None = None, loss: str | Loss = "squared", **options: Any
) -> Floats:
    """The alphas that `path` would fit, given the same arguments."""
    per_row = {name: options.pop(name, None) for name in ("sample_weight", "offset", "classes")}
    data = Dataset(X, y, get_loss(loss), **per_row, fit_intercept=options.get("fit_intercept", True))
    return grid_of(data.training(), penalty, **options)


def warn_if_unconverged(fit: PathResult, tol: float) -> None:
    """One warning for all the alphas that fell short."""
    short = ~fit.converged
    if short.any():
        from sklearn.exceptions import ConvergenceWarning

        worst = np.where(short, fit.error, -1).argmax()
        measure = "stationarity residual" if np.isnan(fit.gap[worst]) else "relative duality gap"
        reason = "Rounding errors allow no more: raise tol or alpha, or rescale the columns."
        if fit.status[worst] == Status.MAX_ITER:
            reason = f"It stopped at max_iter={fit.max_iter}: raise that, or tol."
        message = (
            f"{short.sum()} of {len(short)} fits did not converge. The worst, at alpha={fit.alphas[worst]:.4g}, "
            f"reached a {measure} of {fit.error[worst]:.2e}, where tol={tol:g}. {reason}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def path(
    X: Any,
    y: Any,
    penalty: Penalty | str | None = None,
    loss: str | Loss = "squared",
    *,
    alphas: Any = None,
    n_alphas: int = 100,
    alpha_min_ratio: float | None = None,
    fractions: Any = None,
    max_size: int | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    sample_weight: Any = None,
    offset: Any = None,
    bounds: Any = None,
    classes: Any = None,
    coef_init: Any = None,
    max_iter: int | None = None,
    tol: float = 1e-6,
    polish: bool | None = None,
    solver: str | Proximal = "auto",
    warn: bool = True,
    n_jobs: int | None = None,
) -> PathResult:
    """Minimise the tasks' mean losses, added up, plus a penalty, at each of a series of alphas.

    Parameters
    ----------
    X : array, sparse matrix or data frame, or a list of them with one for each task
        It is never changed. Dense X is read in place, and sparse X stays sparse. A frame's categorical
        column becomes a 0/1 feature for each level, or one in all if it has two levels.
    y : array, or a list of them
        Class labels, or numbers. Numbers in columns are several responses.
    penalty : Penalty or str, optional
        From `soslasso.penalties`, or "l1" (the default), "elastic-net", "ridge", "scad", "mcp", "lq" or "slope".
    loss : Loss or str
        From `soslasso.losses`, or "squared", "logistic", "poisson" or "multinomial".
    alphas : array, optional
        The results come back in this order. The default grid falls geometrically from the least alpha that
        zeroes every penalised coefficient. Ridge's spans the squared singular values over n.
    n_alphas, alpha_min_ratio : optional
        The default grid's length, and its last alpha over its first: 0.01 with more columns than rows,
        and otherwise 1e-4.
    fractions : array, optional
        Instead of `alphas`: multiples of the default grid's first alpha.
    max_size : int, optional
        Stop before the first fit that has more nonzero coefficients than this, over all the tasks, classes and
        responses. The result then lacks that alpha and the smaller ones, and its `stopped_early` is true.
    fit_intercept : bool
        One for each task and output, never penalised.
    standardize : bool
        Penalise the coefficients of columns scaled to variance 1. They are reported in the caller's units.
    sample_weight : array, or a list of them, optional
        Normalised within each task. A row of weight 0 plays no part at all.
    offset : array, or a list of them, optional
        Added to the linear predictor.
    bounds : (lower, upper), optional
        Numbers, one for each feature, or None. Only a convex separable penalty, such as `L1` or `L1L2`, takes
        bounds other than 0 and infinity.
    classes : array, optional
        All the labels, if these rows may lack some.
    coef_init : array, optional
        Coefficients to start from, with the intercepts that are best for them. A nonconvex fit then starts there,
        and not from the top of the path.
    max_iter : int, optional
        The most iterations at each alpha: 2,000 by default, or 100,000 for ISTA and FISTA.
    tol : float
        A fit has converged when its duality gap is at most this times its objective. Where there is no
        gap, it bounds a scale-free stationarity residual.
    polish : bool, optional
        Go on to a millionth of `tol`, which is about rounding level, since a gap bounds the objective and the
        coefficients may be off by its root. By default only a convex fit at a single alpha does, and not by
        ISTA or FISTA. `converged` still refers to `tol`.
    solver : {"auto", "ista", "fista"} or Proximal
    warn : bool
        Whether to raise one `ConvergenceWarning` if any fit falls short.
    n_jobs : int, optional
        Threads that share a large fit's passes over X; -1 is one for each core. Every number gives the same result.
        By default only BLAS uses threads, as it is set to.

    Returns
    -------
    PathResult
    """
    data = Dataset(
        X, y, get_loss(loss), sample_weight=sample_weight, offset=offset, classes=classes, fit_intercept=fit_intercept
    )
    return path_of(
        data.training(), penalty,
        alphas=alphas, n_alphas=n_alphas, alpha_min_ratio=alpha_min_ratio, fractions=fractions, max_size=max_size,
        fit_intercept=fit_intercept, standardize=standardize, bounds=bounds, coef_init=coef_init,
        max_iter=max_iter, tol=tol, polish=polish, solver=solver, warn=warn, n_jobs=n_jobs,
    )  # fmt: skip
