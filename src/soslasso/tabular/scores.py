"""How well held-out rows were predicted. The first score of each kind is the headline."""

import numpy as np
from scipy import special

from soslasso.tabular.encoded import EncodedTable

TITLES = {
    "r2": "R²",
    "rmse": "root mean squared error",
    "deviance_explained": "share of deviance explained",
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "auc": "area under the ROC curve",
    "log_loss": "log loss",
}


def _explained(loss: float, null_loss: float) -> float:
    return 1 - loss / null_loss if null_loss > 0 else np.nan


def _score_amounts(y: np.ndarray, margin: np.ndarray, weights: np.ndarray, counts: bool) -> dict[str, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        predicted, mean = np.exp(margin) if counts else margin, weights @ y
        error = weights @ (y - predicted) ** 2
    if counts:
        explained = _explained(weights @ special.kl_div(y, predicted), weights @ special.kl_div(y, mean))
        return {"deviance_explained": explained, "rmse": np.sqrt(error)}
    spread = weights @ (y - mean) ** 2 if np.ptp(y) else 0.0
    return {"r2": _explained(error, spread), "rmse": np.sqrt(error)}


def _score_classes(y: np.ndarray, margins: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    both = np.hstack([np.zeros_like(margins), margins]) if margins.shape[1] == 1 else margins
    right, totals = weights * (both.argmax(axis=1) == y), np.bincount(y, weights)
    recalls = np.bincount(y, right)[totals > 0] / totals[totals > 0]
    scores = {"balanced_accuracy": recalls.mean(), "accuracy": right.sum()}
    if margins.shape[1] == 1:
        scores["auc"] = roc_auc_score(y, margins[:, 0], sample_weight=weights)
    return scores | {"log_loss": -weights @ special.log_softmax(both, axis=1)[np.arange(len(y)), y]}


def task_scores(data: EncodedTable, margins: np.ndarray) -> dict[str, np.ndarray]:
    """Each score of each task's pooled test predictions, averaged over the repeats."""

    def score(rows: np.ndarray, margin: np.ndarray) -> dict[str, float]:
        y, weights = data.y[rows], data.weights[rows] / data.weights[rows].sum()
        if data.classes is None:
            return _score_amounts(y, margin[rows, 0], weights, data.kind == "counts")
        return _score_classes(y, margin[rows], weights)

    table = [[score(rows, repeat) for repeat in margins] for rows in data.task_rows]
    return {name: np.mean([[s[name] for s in task] for task in table], axis=1) for name in table[0][0]}
