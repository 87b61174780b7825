"""A loss's scale, such as Huber's delta, measured from the residuals of a sparse pilot fit.

y's own spread would include the signal, and so would be too large wherever the features predict well.
"""

import numpy as np

from soslasso.data import Dataset, Predictor, Storage
from soslasso.losses import Loss
from soslasso.losses.evaluate import evaluate
from soslasso.solvers import heuristics
from soslasso.solvers.assembly import assemble
from soslasso.solvers.fitter import Fitter

_DIGITS = 9  # that the products of equal rows share, in whatever order they are summed


def with_fitted_loss(data: Dataset) -> Dataset:
    """A training view whose loss has every default filled in. Fits that share their prepared columns share it too."""
    if not data.loss.lacks_scale:
        return data
    if data.prepared is None:
        return _piloted(data)
    if "piloted" not in data.prepared:
        data.prepared["piloted"] = _piloted(data)
        data.prepared["piloted"].prepared = {}
    return data.prepared["piloted"]


def _piloted(data: Dataset) -> Dataset:
    """Each round is a standardised lasso at the alpha that keeps out noise as large as the last round's residuals."""
    rows = [weights.nonzero()[0] for weights in data.sample_weight]
    shares = [weights[own] / weights.sum() for weights, own in zip(data.sample_weight, rows, strict=True)]
    ys, margins = data.coded(rows)
    n_rows = min(map(_count_distinct, data.storages, rows, ys))
    level = np.sqrt(2 * np.log(2 * data.n_coefficients) / n_rows)
    loss = data.loss.with_defaults(ys, shares, margins)
    floor = heuristics.PILOT_FLOOR * np.array(loss.parameters)
    for _ in range(heuristics.PILOT_ROUNDS):
        pulls = [_typical_pull(loss, *task) for task in zip(ys, shares, margins, strict=True)]
        fitter = Fitter(data.with_loss(loss), None, 1, standardize=True)
        alphas = np.array([level * max(pulls)])
        if not 0 < alphas[0] < fitter.alpha_max:
            break
        fit = assemble(fitter, alphas, fitter.solve(alphas))
        predictor = Predictor(fit.coef, fit.intercept, data.n_features)
        margins = [
            predictor.margins(task, data.storages[task], data.offset[task], own)[:, 0].T
            for task, own in enumerate(rows)
        ]
        earlier, loss = loss, data.loss.with_defaults(ys, shares, margins)
        if np.any(loss.parameters < floor):
            return data.with_loss(earlier)
        if np.allclose(loss.parameters, earlier.parameters, rtol=heuristics.PILOT_SETTLED, atol=0):
            break
    return data.with_loss(loss)


def _count_distinct(storage: Storage, rows: np.ndarray, y: np.ndarray) -> int:
    """A copy of a row tells no more about the noise than a weight of 2 does, and so is not counted."""
    p = storage.shape[1]
    marks = storage.product(np.arange(p), np.random.default_rng(0).random((p, 1)), rows)[:, 0]
    return len(np.unique(np.frexp(marks)[0].round(_DIGITS) + 1j * y.sum(axis=0)))


def _typical_pull(loss: Loss, y: np.ndarray, weight: np.ndarray, margin: np.ndarray) -> float:
    """The root mean square of the rows' slopes, at the best intercepts for these margins."""
    margin = margin + loss.intercept(y, margin, weight)[:, None]
    weights = np.tile(weight, len(margin))
    residual = evaluate(loss.response(y.ravel(), weights, np.zeros(margin.size)), margin.ravel())[1].residual
    return float(np.sqrt(residual**2 @ (1 / weights) / len(margin)))
