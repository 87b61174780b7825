"""How well a table's rows were predicted, whether they were held out or are a new cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from soslasso.inference.survival_curves import brier_score
from soslasso.losses import Loss
from soslasso.resampling.concordance import auc_influence, concordance_influence
from soslasso.resampling.metrics import score

_OF_DECISIONS = ("balanced_accuracy", "accuracy")


@dataclass
class Scored:
    """Some rows' outcomes and predictions.

    Attributes
    ----------
    task_rows : the rows of each task.
    margins, decisions : repeats x rows x outputs. They differ where classes were balanced.
    risks : for survival, each row's chance of an event by the `horizon`, as repeats x rows.
    groups : numbers that the rows of one subject share.
    """

    loss: Loss
    y: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None
    task_rows: Sequence[np.ndarray]
    margins: np.ndarray
    decisions: np.ndarray
    risks: np.ndarray | None = None
    horizon: float | None = None
    groups: np.ndarray | None = None

    def _score(self, name: str, repeat: int, rows: np.ndarray) -> float:
        if name == "survival_brier":
            assert self.risks is not None and self.horizon is not None
            return brier_score(self.y[rows], self.weights[rows], self.risks[repeat, rows], self.horizon)
        margins = (self.decisions if name in _OF_DECISIONS else self.margins)[repeat, rows]
        offsets = None if self.offsets is None else self.offsets[rows, None]
        return score(name, self.loss, self.y[rows], margins, self.weights[rows], offsets)

    def per_task(self) -> pd.DataFrame:
        """Tasks x metrics, the headline first. Each is of a task's pooled predictions, averaged over the repeats."""
        repeats, names = range(len(self.margins)), [*self.loss.metrics, *["survival_brier"] * (self.risks is not None)]
        return pd.DataFrame(
            {
                name: [np.mean([self._score(name, repeat, rows) for repeat in repeats]) for rows in self.task_rows]
                for name in names
            }
        )

    def _interval(self, estimate: float, level: float, inflation: float) -> list[float] | None:
        """For a share of concordant pairs, by the infinitesimal jackknife over subjects, on the logit scale."""
        influence_of = {"auc": auc_influence, "concordance": concordance_influence}.get(self.loss.metrics[0])
        if influence_of is None or not 0 < estimate < 1:
            return None
        influence = np.zeros(len(self.y))
        for margins in self.margins:
            for rows in self.task_rows:
                influence[rows] += influence_of(self.y[rows], margins[rows], self.weights[rows])
        influence /= len(self.margins) * len(self.task_rows)
        units = influence if self.groups is None else np.bincount(self.groups, influence)
        if not units.any():  # as where every prediction is the same
            return None
        error = np.sqrt(inflation * units @ units) / (estimate * (1 - estimate))
        reach = special.stdtrit(len(units) - 1, (1 + level) / 2) * error
        return special.expit(special.logit(estimate) + np.array([-reach, reach])).tolist()

    def facts(self, per_task: pd.DataFrame, level: float, *, cross_validated: bool) -> dict[str, Any]:
        """The scores as a summary holds them, from `per_task`'s."""
        scores, metric = per_task.mean().to_dict(), per_task.columns[0]
        facts = {"metric": metric, "test_score": scores[metric], "test_scores": scores}
        # Each pair of folds meets twice, as training and as test rows, which can double the variance.
        if interval := self._interval(scores[metric], level, 2.0 if cross_validated else 1.0):
            facts |= {"test_interval": interval, "level": level}
        return facts | ({} if self.risks is None else {"horizon": self.horizon})
