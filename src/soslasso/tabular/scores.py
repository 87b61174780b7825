"""How well held-out rows were predicted."""

import numpy as np
import pandas as pd

from soslasso.resampling.metrics import score
from soslasso.resampling.problem import Problem
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.fitted import Validation

# The first of each kind is the headline. For classes it needs no threshold, which a rare class would seldom pass.
_NAMES = {
    "regression": ("r2", "rmse"),
    "counts": ("deviance_explained", "rmse"),
    "classification": ("auc", "log_loss", "balanced_accuracy", "accuracy"),
}
_OF_DECISIONS = ("balanced_accuracy", "accuracy")


def task_scores(data: EncodedTable, problem: Problem, validation: Validation) -> pd.DataFrame:
    """Tasks x scores, each of a task's pooled test predictions, averaged over the repeats."""
    scores = {}
    for name in _NAMES[data.kind]:
        repeats = validation.margins + validation.decision_shifts if name in _OF_DECISIONS else validation.margins
        scores[name] = [
            np.mean([score(name, problem.loss, y, margins[rows], weights) for margins in repeats])
            for y, weights, rows in zip(problem.targets, problem.sample_weight, data.task_rows, strict=True)
        ]
    return pd.DataFrame(scores)
