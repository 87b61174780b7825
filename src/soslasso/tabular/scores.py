"""How well held-out rows were predicted. The first score of each kind is the headline."""

import numpy as np
from scipy import special

from soslasso.tabular.encoded import EncodedTable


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


def _score_classes(y: np.ndarray, margins: np.ndarray, shifts: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    def padded(values: np.ndarray) -> np.ndarray:
        return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values

    logs = special.log_softmax(padded(margins), axis=1)
    right, totals = weights * (padded(margins + shifts).argmax(axis=1) == y), np.bincount(y, weights)
    return {
        "auc": np.mean([roc_auc_score(y == k, logs[:, k], sample_weight=weights) for k in np.flatnonzero(totals)]),
        "log_loss": -weights @ logs[np.arange(len(y)), y],
        "balanced_accuracy": np.mean(np.bincount(y, right)[totals > 0] / totals[totals > 0]),
        "accuracy": right.sum(),
    }


def task_scores(data: EncodedTable, margins: np.ndarray, shifts: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Each score of each task's pooled test predictions, averaged over the repeats."""

    def score(rows: np.ndarray, margin: np.ndarray, shift: np.ndarray) -> dict[str, float]:
        y, weights = data.y[rows], data.weights[rows] / data.weights[rows].sum()
        if data.classes is None:
            return _score_amounts(y, margin[rows, 0], weights, data.kind == "counts")
        return _score_classes(y, margin[rows], shift[rows], weights)

    shifts = np.zeros_like(margins) if shifts is None else shifts
    table = [[score(rows, *repeat) for repeat in zip(margins, shifts, strict=True)] for rows in data.task_rows]
    return {name: np.mean([[s[name] for s in task] for task in table], axis=1) for name in table[0][0]}
