"""Each row's prediction from a model that never saw it, and how good those are."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from soslasso.data import Rows
from soslasso.resampling.candidates import Candidate, Model
from soslasso.resampling.choice import Choice, CVResult
from soslasso.resampling.condense import condense
from soslasso.resampling.driver import Driver, count_fits
from soslasso.resampling.executors.threads import Threads
from soslasso.resampling.metrics import score
from soslasso.resampling.pieces import Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import LabelledFolds
from soslasso.runtime.progress import progress
from soslasso.tabular.encoded import EncodedTable

# The first of each kind is the headline. For classes it needs no threshold, which a rare class would seldom pass.
_METRICS = {
    "regression": ("r2", "rmse"),
    "counts": ("deviance_explained", "rmse"),
    "classification": ("auc", "log_loss", "balanced_accuracy", "accuracy"),
}
_OF_DECISIONS = ("balanced_accuracy", "accuracy")


@dataclass
class Validation:
    """The held-out margins, repeats x rows x outputs, and the `shifts` in them that turn decisions into risks."""

    margins: np.ndarray
    shifts: np.ndarray
    n_unconverged: int
    table: CVResult | None

    def scores(self, data: EncodedTable) -> pd.DataFrame:
        """Tasks x metrics, each of a task's pooled predictions, averaged over the repeats."""
        problem, scores = data.problem, {}
        for name in _METRICS[data.kind]:
            repeats = self.margins - self.shifts if name in _OF_DECISIONS else self.margins
            scores[name] = [
                np.mean([score(name, problem.loss, y, margins[rows], weights) for margins in repeats])
                for y, weights, rows in zip(problem.targets, problem.sample_weight, data.task_rows, strict=True)
            ]
        return pd.DataFrame(scores)


@dataclass
class Validated:
    """The model of all the rows, and the test of the method that gave it."""

    model: Model
    validation: Validation
    facts: dict[str, Any]  # for the summary
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # for the table of coefficients
    penalty: Any = None
    path: Any = None


def risk_shift(problem: Problem, model: Model, rows: Rows | None) -> np.ndarray:
    """What to add to the intercepts of a model of these rows, to undo the weighting of classes.

    Each class's mean probability is then its share of the rows. Adding the log of the shares would do
    that only for coefficients that are not shrunk.
    """
    if problem.class_weight is None:
        return np.zeros_like(model.intercept)
    margins = problem.training(rows).margins(model, problem.all_rows())
    offsets = [own.reshape(len(own), *problem.output_shape) for own in margins]
    blank = [np.zeros((n_rows, 1)) for n_rows in problem.n_rows]
    constants = Problem(blank, problem.y, problem.loss, sample_weight=problem.sample_weight, offset=offsets)
    return Model.at(constants.path(None, rows, alphas=[1.0], warn=False), 0).intercept


def _pooled_shifts(driver: Driver, models: Sequence[Model]) -> list[np.ndarray]:
    problem, splits = driver.work.problem, driver.work.splits
    shifts = [risk_shift(problem, model, splits.fold(split).train) for split, model in enumerate(models)]
    pairs = zip(models, shifts, strict=True)
    return driver.pooled([dataclasses.replace(model, margins=list(shift)) for model, shift in pairs])


def validate(data: EncodedTable, repeats: Sequence[LabelledFolds], candidates: Sequence[Candidate]) -> Validation:
    """Test the candidates on each repeat's folds. Paths are tuned and scored, and a lone model is just fitted."""
    problem, settings, has_path = data.problem, data.settings, len(candidates[0].grid) > 1
    works = []
    for splits in repeats:
        condensed = condense(problem, splits, settings.jobs) if has_path and settings.tuned else None
        works.append(Workload(problem, candidates, splits, condensed=condensed))
    n_fits = sum(count_fits(work) if has_path else work.splits.n_outer for work in works)
    margins, shifts, tables, n_unconverged = [], [], [], 0
    with progress("Cross-validating", n_fits) as advance:
        for work in works:
            with Threads(work, settings.jobs) as executor:
                driver = Driver(executor, advance, settings.rule)
                if has_path:
                    nested = driver.nested()
                    models = nested.models
                    tables.append(nested.table)
                else:
                    models = list(driver.fit([(None, split, Choice(0, 0)) for split in range(work.splits.n_outer)]))
            shifts.append(data.join(_pooled_shifts(driver, models)))
            margins.append(data.join(driver.pooled(models)) + shifts[-1])
            n_unconverged += sum(not model.converged for model in models)
    table = CVResult.of_repeats(tables) if has_path else None
    return Validation(np.array(margins), np.array(shifts), n_unconverged, table)
