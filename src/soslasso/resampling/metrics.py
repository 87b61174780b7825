"""How well rows were predicted: the held-out loss that tunes a model, and the scores that report on it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from soslasso.data import Dataset, Predictor, Rows
from soslasso.losses import Loss, class_loss
from soslasso.resampling.concordance import concordance
from soslasso.runtime.arrays import Floats, Ints, class_margins
from soslasso.solvers.pilot import with_fitted_loss

# With balanced classes the empty model's margin is zero, give or take rounding.
UNDECIDED = 1e-9
_ROUNDING = 1e-11


def task_losses(training: Dataset, fit: Any, rows: Rows, weights: Sequence[Floats]) -> Floats:
    """Half the deviance of each task's `rows`, summed under their `weights`: tasks x alphas.

    `training` is the view of the data that `fit` was fitted to.
    """
    predictor = Predictor(fit.coef, fit.intercept, training.n_features)
    loss = getattr(fit, "fitted_loss", training.loss)  # with any parameters that the fit learnt
    losses = np.zeros((len(rows), fit.coef.shape[0]))
    for task, (own, weight) in enumerate(zip(rows, weights, strict=True)):
        if (counted := weight > 0).any():
            margins_of = functools.partial(predictor.margins, task, training.storages[task], training.offset[task])
            own, weight, fitted_with = own[counted], weight[counted], None
            if loss.couples_rows:
                fitted_with = training.sample_weight[task] * (weight.sum() / training.given_weight[task][own].sum())
                fitted_with[own] = 0.0
            losses[task] = loss.held_out(training.targets[task], own, weight, margins_of, fitted_with)
    return losses


def mean_weights(data: Dataset, rows: Rows) -> list[Floats]:
    """Weights for `rows` that give a mean within each task, and then a mean over the tasks that have any."""
    weights = [data.weights_within(task, own) for task, own in enumerate(rows)]
    n_tasks = sum(own.any() for own in weights)
    return [own / (own.sum() * n_tasks) if own.any() else own for own in weights]


def _summed_loss(loss: Loss, y: Any, margins: Floats, weights: Floats) -> Floats:
    """Of some rows' `margins`, rows x models x outputs."""
    rows = weights.nonzero()[0]
    return loss.held_out(y, rows, weights[rows], margins.__getitem__, None)


def held_out_loss(problem: Dataset, rows: Rows, margins: Sequence[np.ndarray]) -> Floats:
    """The loss at each alpha: a weighted mean over each task's `rows`, then a mean over the tasks.

    It is measured from the saturated model, so it is half the mean deviance. The rows may pool several
    folds. Tasks with no weighted row are left out, and the result is NaN if that is all of them.
    """
    tasks = zip(problem.targets, rows, margins, mean_weights(problem, rows), strict=True)
    loss = with_fitted_loss(problem.training()).loss if problem.loss.lacks_scale else problem.loss
    losses = [_summed_loss(loss, y[own], m, weights) for y, own, m, weights in tasks if weights.any()]
    return np.sum(losses, axis=0) if losses else np.full(margins[0].shape[1], np.nan)


def _null_loss(loss: Loss, y: Any, offset: Floats, weights: Floats) -> float:
    """Half the mean deviance of these rows about their `offset` and the best constant. Their `weights` sum to 1."""
    rows = weights.nonzero()[0]
    with np.errstate(divide="ignore"):
        constant = loss.intercept(loss.coded(y[rows], offset.shape[1]), offset[rows].T, weights[rows])
    return float(_summed_loss(loss, y, (offset + constant)[:, None], weights)[0])


def deviance_explained(
    loss: Loss, y: Any, margins: Floats, weights: Floats | None = None, offset: Floats | None = None
) -> float:
    """R², or its like for another loss: NaN if y is constant. `margins` and their `offset` are rows x outputs."""
    weights = np.full(len(margins), 1 / len(margins)) if weights is None else weights / weights.sum()
    if not np.ptp(loss.coded(y, margins.shape[1])[:, weights > 0], axis=1).any():
        return np.nan
    null = _null_loss(loss, y, np.zeros(margins.shape) if offset is None else offset, weights)
    return 1 - float(_summed_loss(loss, y, margins[:, None], weights)[0]) / null if null > 0 else np.nan


def fold_correlations(y: Floats, predicted: Floats, folds: Ints) -> Floats:
    """For each column, Pearson's r within each fold, averaged over the folds in which y varies.

    Pooled over folds, the predictions would carry the training rows' means, which run against the test rows'.
    Constant predictions count as 0.
    """
    members = (folds == np.unique(folds)[:, None]).astype(float)
    centring = members / members.sum(axis=1, keepdims=True)
    true, guess = (values - members.T @ (centring @ values) for values in (y, predicted))
    true_size, guess_size = np.sqrt(members @ true**2), np.sqrt(members @ guess**2)
    varies = true_size > _ROUNDING * np.abs(y).max(axis=0)
    is_live = varies & (guess_size > _ROUNDING * np.abs(predicted).max(axis=0))
    each = np.divide(members @ (true * guess), true_size * guess_size, np.zeros(varies.shape), where=is_live)
    return np.divide(each.sum(axis=0), varies.sum(axis=0), np.full(y.shape[1], np.nan), where=varies.any(axis=0))


def predictions(data: Dataset, margins: Floats) -> Floats:
    """The means of y at `margins`, rows x outputs, in y's shape. For classes, a column of probabilities for each."""
    if data.classes is not None:
        return softmax(class_margins(margins), axis=1)
    return data.loss.mean(margins.reshape(-1, *data.output_shape))


def predicted_classes(margins: Floats) -> Ints:
    """The number of each row's likeliest class. A tie between two goes to the first."""
    return (margins[:, 0] > UNDECIDED).astype(np.int64) if margins.shape[1] == 1 else margins.argmax(axis=1)


def _auc(y: Ints, margins: Floats, weights: Floats | None) -> float:
    """With more than two classes, the mean of each class's against the rest."""
    from sklearn.metrics import roc_auc_score

    if not np.ptp(y):
        return np.nan
    if margins.shape[1] == 1:
        return float(roc_auc_score(y, margins[:, 0], sample_weight=weights))
    chances = log_softmax(margins, axis=1)
    return float(np.mean([roc_auc_score(y == own, chances[:, own], sample_weight=weights) for own in np.unique(y)]))


def _brier(y: Ints, margins: Floats, weights: Floats | None) -> float:
    """The mean squared error of the second class's probability or, with more classes, its sum over them."""
    errors = softmax(class_margins(margins), axis=1)
    errors[np.arange(len(y)), y] -= 1
    return float(np.average((errors[:, -margins.shape[1] :] ** 2).sum(axis=1), weights=weights))


def score(
    name: str, loss: Loss, y: Any, margins: Floats, weights: Floats | None = None, offset: Floats | None = None
) -> float:
    """One of the `loss.metrics` of one task's pooled predictions, rows x outputs. Classes are given by number."""
    if name in ("r2", "deviance_explained"):
        return deviance_explained(loss, y, margins, weights, offset)
    if name == "brier":
        return _brier(y, margins, weights)
    if name == "mae":
        return float(np.average(np.abs(y - loss.mean(margins[:, 0])), weights=weights))
    if name == "share_below":
        return float(np.average(y < loss.mean(margins[:, 0]), weights=weights))
    if name == "concordance":
        return concordance(y, margins[:, 0], weights)
    if name == "log_loss":  # from the margins, since probabilities round to 0
        weights = np.ones(len(y)) if weights is None else weights
        own = class_loss(max(margins.shape[1], 2))
        return float(_summed_loss(own, y, margins[:, None], weights / weights.sum())[0])
    if name == "balanced_accuracy":  # scikit-learn's checks would take a fifth of a small permutation test's time
        right = predicted_classes(margins) == y
        sizes = np.bincount(y, weights)
        hits = np.bincount(y, right if weights is None else right * weights)
        return float(np.mean(hits[sizes > 0] / sizes[sizes > 0]))
    import sklearn.metrics

    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True), np.errstate(over="ignore"):
        if name == "rmse":
            return float(sklearn.metrics.root_mean_squared_error(y, loss.mean(margins[:, 0]), sample_weight=weights))
        if name == "auc":
            return _auc(y, margins, weights)
        if name == "accuracy":
            return float(sklearn.metrics.accuracy_score(y, predicted_classes(margins), sample_weight=weights))
    raise ValueError(f"There is no score called {name!r}.")
