"""Small fits that between them need the compiled kernels, so that running them fills the cache."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from soslasso import losses, penalties
from soslasso.estimators.bayesian import BayesianLasso
from soslasso.estimators.debiased import DebiasedLasso
from soslasso.estimators.lasso_cv import LassoCV
from soslasso.estimators.least_squares import LinearRegression
from soslasso.estimators.ridge_cv import RidgeCV
from soslasso.linalg.columns import fill_dots
from soslasso.losses.survival import Survival
from soslasso.resampling.executors.threads import parallel_map
from soslasso.runtime.arrays import Floats
from soslasso.runtime.disk_cache import cache_folder
from soslasso.sets import Sets
from soslasso.solvers import path


def _table(n: int, p: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X[:, :5].sum(axis=1) + rng.normal(size=n)


def _lasso() -> None:
    X, y = _table(1000, 600)
    path(X, y, fractions=[0.001])
    path(X, y > 0, loss="logistic", n_alphas=10)


def _storages() -> None:
    X, y = _table(40, 20_000)
    for dtype in (np.float64, np.float32):
        for order in ("C", "F"):
            path(np.array(X, dtype, order=order), y, "mcp", n_alphas=5).predict(X[:2])
    path(sparse.random_array((20_000, 100), density=0.05, rng=0), _table(20_000, 5)[1], "mcp", n_alphas=10)


def _sets() -> None:
    X, y = _table(40, 60)
    spheres = Sets.from_coordinates([np.argwhere(np.ones((3, 4, 5)))] * 2, diameter=3, overlap=1, shape="sphere")
    path([X, X], [y > 0, y < 0], penalties.SOS(spheres), "logistic", n_alphas=10)
    path(X, y, penalties.Group(np.arange(60) // 3), n_alphas=10)
    path(X, np.digitize(y, [-1, 1]), penalties.Group(np.arange(60)), "multinomial", n_alphas=10)
    path(X, np.c_[y, -y], penalties.Group(np.arange(60)), fractions=[0.01])


def _other_penalties() -> None:
    X, y = _table(40, 60)
    for penalty in ("ridge", "elastic-net", "scad", "lq", "slope"):
        path(X, y, penalty, n_alphas=10)


def _other_losses() -> None:
    X, y = _table(40, 10)
    path(X, np.digitize(y, [-1, 1]), loss="multinomial", n_alphas=5)
    path(X, Survival(np.exp(y), X[:, -1] < 1), loss="cox", n_alphas=5)
    for kind in (losses.Poisson, losses.NegativeBinomial, losses.Gamma, losses.Tweedie, losses.Huber, losses.Quantile):
        path(X, np.ceil(np.exp(y / 3)), loss=kind(), n_alphas=5)


def _inference() -> None:
    X, y = _table(30, 40)
    for model in (LassoCV(), RidgeCV(), LinearRegression(), DebiasedLasso(), BayesianLasso(n_draws=20, n_chains=1)):
        model.fit(X, y)


def _run(fits: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):  # only their compiling matters
        fits()


def fill_cache(n_jobs: int = -1) -> Path:
    """Compile the kernels in this many processes, and return the folder that they are kept under."""
    folder = cache_folder(fill_dots)
    if folder is None:
        raise OSError("There is no writable folder for compiled code. Name one in NUMBA_CACHE_DIR.")
    # Neighbours share few kernels, so that two processes seldom compile the same one.
    stages = [_lasso, _sets, _storages, _other_losses, _other_penalties, _inference]
    parallel_map(_run, stages, n_jobs, description="Compiling", processes=True)
    return folder.parents[folder.name == "__pycache__"]
