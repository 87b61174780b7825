"""AIC, BIC and extended BIC along a path."""

import copy
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse, special

from soslasso.data import Storage
from soslasso.linalg.rank import ColumnRank
from soslasso.losses.evaluate import evaluate
from soslasso.penalties import L1, OWL
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.driver import tuning_table
from soslasso.resampling.folds import Fold
from soslasso.resampling.grids import Grid
from soslasso.resampling.metrics import task_losses
from soslasso.resampling.problem import Problem
from soslasso.solvers import PathResult

# With fewer, the residual variance is too often far too small, and the fullest model wins.
_LEAST_RESIDUAL_DF = 10
_NOISE_FOLDS = 10
_NOISE_DEPTHS = (1, 0.15, 0.06, 0.025, 0.01, 0.001)


@dataclass(frozen=True)
class Criteria:
    """One entry per alpha, and the noise variance that the squared loss was judged by."""

    aic: np.ndarray
    bic: np.ndarray
    ebic: np.ndarray
    df: np.ndarray
    noise_variance: float | None


def information_criteria(
    problem: Problem, fit: PathResult, *, noise_variance: float | None = None, ebic_gamma: float = 1.0
) -> Criteria:
    """Minus twice the log-likelihood of all the tasks, plus a price for each degree of freedom."""
    loss = fit.fitted_loss
    if not loss.is_likelihood:
        raise ValueError(f"The {loss.name} loss gives no likelihood for AIC or BIC. Choose alpha by cross-validation.")
    if not 0 <= ebic_gamma < np.inf:
        raise ValueError(f"ebic_gamma must be zero or more, not {ebic_gamma!r}.")
    if noise_variance is not None and (not problem.loss.quadratic or not 0 < noise_variance < np.inf):
        raise ValueError("noise_variance must be above zero, and applies to the squared loss alone.")
    n = sum(y.size for y in problem.y)
    misfit = _deviance(problem, fit)
    if problem.loss.quadratic:
        noise_variance = noise_variance or estimate_noise_variance(problem)
        misfit = misfit / noise_variance + n * np.log(2 * np.pi * noise_variance)
    misfit = misfit - 2 * sum(map(loss.saturated_log_likelihood, problem.targets))
    margins = problem.margins(fit, problem.all_rows())
    ever_used = problem.task_blocks(np.bincount(fit.coef.indices, minlength=fit.coef.shape[1]) > 0)
    intercept = problem.options.get("fit_intercept", True)
    ranks = [
        ColumnRank(X.take, used.sum(axis=0) > 0, intercept) for X, used in zip(problem.storages, ever_used, strict=True)
    ]
    df = np.array([_degrees_of_freedom(problem, fit, index, margins, ranks) for index in range(len(fit.alphas))])
    size, total = np.diff(fit.coef.indptr), fit.coef.shape[1]
    log_models = -np.log(total + 1) - special.betaln(total - size + 1, size + 1)
    bic = misfit + np.log(n) * df
    return Criteria(misfit + 2 * df, bic, bic + 2 * ebic_gamma * log_models, df, noise_variance)


def _deviance(problem: Problem, fit: PathResult) -> np.ndarray:
    """Summed over every row of every task."""
    rows = problem.all_rows()
    return 2 * task_losses(problem, fit, rows, problem.weights()).sum(axis=0)


def estimate_noise_variance(problem: Problem) -> float:
    """The residual variance of least squares or, with too few rows for that, a cross-validated error.

    The second is the lasso's least mean squared error over 10 folds. It includes the error of estimation,
    so it errs towards sparser models.
    """
    problem = copy.copy(problem)
    intercept = problem.options.get("fit_intercept", True)
    problem.options = {"fit_intercept": intercept, "standardize": True}
    spare = [_residual_df(x, intercept) * problem.n_outputs for x in problem.storages]
    if min(spare) >= 0 and sum(spare) >= _LEAST_RESIDUAL_DF:
        variance = _deviance(problem, problem.path(L1(), alphas=[0.0]))[0] / sum(spare)
    elif min(map(len, problem.y)) < 2:
        raise ValueError("The noise cannot be estimated from 1 sample. Give noise_variance.")
    else:
        variance = _least_held_out_error(problem)
    # Noise-free data still have rounding error.
    rounding = np.finfo(float).eps * np.mean(np.square(np.concatenate(problem.y, axis=None, dtype=float)))
    return float(max(variance, np.finfo(float).eps * rounding, np.finfo(float).tiny))


def _residual_df(X: Storage, intercept: bool) -> int:
    (n, p), every = X.shape, np.ones(X.shape[1], bool)
    return n - intercept - (ColumnRank(X.take, every, intercept)(every) if p < n else p)


def _least_held_out_error(problem: Problem) -> float:
    labels = [np.random.default_rng(0).permutation(len(y)) % _NOISE_FOLDS for y in problem.y]
    folds = [Fold.holding_out(labels, fold) for fold in range(_NOISE_FOLDS)]
    # The fullest models cost the most by far, so the search goes deeper only while the error still falls.
    for top, bottom in itertools.pairwise(_NOISE_DEPTHS):
        lasso = Candidate(L1(), Grid("fractions", np.geomspace(top, bottom, 7)))
        losses = tuning_table(problem, folds, [lasso], None).loss.mean(axis=0)[0]
        if losses.argmin() < len(losses) - 1:
            break
    return 2 * losses.min() / problem.n_outputs


def _degrees_of_freedom(
    problem: Problem, fit: PathResult, index: int, margins: list[np.ndarray], ranks: list[ColumnRank]
) -> float:
    """The rank of the columns whose coefficients are nonzero and off their bounds, or less under a ridge or OWL."""
    coef = np.concatenate(fit.task_coef(index), axis=None)
    lower, upper = problem.options.get("bounds") or (None, None)
    free = coef != 0
    for limit in (lower, upper):
        if limit is not None:
            free &= ~np.isclose(coef, problem.spread("bounds", limit, 0.0), rtol=1e-9, atol=0)
    strength = fit.alphas[index] * fit.penalty.ridge_share
    if not strength:
        tasks = zip(ranks, problem.task_blocks(free), strict=True)
        n_distinct = int(np.count_nonzero(free))
        if isinstance(fit.penalty, OWL):
            scaled = coef * problem.column_scales() if problem.options.get("standardize") else coef
            n_distinct -= fit.penalty.n_ties(scaled, problem.n_features, problem.n_outputs)
        return float(min(sum(rank(used) for rank, blocks in tasks for used in blocks), n_distinct))
    ridge = strength * problem.feature_weights(fit.penalty)
    if problem.options.get("standardize"):
        ridge = ridge * problem.column_scales() ** 2
    df = 0.0
    for x, y, margin, used, ridges in zip(
        problem.storages, problem.targets, margins, problem.task_blocks(free), problem.task_blocks(ridge), strict=True
    ):
        response = fit.fitted_loss.on_rows(y, np.full(len(y), 1 / len(y)), problem.n_outputs)
        curvatures = evaluate(response, margin[:, index].T.flatten())[1].diagonal.reshape(-1, len(y))
        for curvature, columns, shrinkage in zip(curvatures, used, ridges, strict=True):
            X = x.take(features=columns.nonzero()[0])
            df += _hat_trace(X, curvature, shrinkage[columns], problem.options.get("fit_intercept", True))
    return df


def _hat_trace(X: Any, curvature: np.ndarray, ridge: np.ndarray, intercept: bool) -> float:
    """The trace of weighted ridge regression's hat matrix, not counting the intercept."""
    root = np.sqrt(curvature)[:, None]
    X = root * (X.toarray() if sparse.issparse(X) else X)
    shrunk = ridge > 0
    unshrunk = np.hstack([root, X[:, ~shrunk]]) if intercept else X[:, ~shrunk]
    basis = linalg.orth(unshrunk) if unshrunk.size else unshrunk
    X = X[:, shrunk] / np.sqrt(ridge[shrunk])
    X -= basis @ (basis.T @ X)
    squares = linalg.eigvalsh(X.T @ X if X.shape[0] > X.shape[1] else X @ X.T).clip(0)
    return np.count_nonzero(~shrunk) + float(np.sum(squares / (1 + squares)))
