"""Each row's prediction from a model that never saw it, and how good those are."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from soslasso.data import Rows
from soslasso.inference.survival_curves import Baseline
from soslasso.losses import Cox, Loss
from soslasso.resampling.candidates import Candidate, Model
from soslasso.resampling.choice import Choice, CVResult
from soslasso.resampling.condense import condense
from soslasso.resampling.driver import Driver, count_fits
from soslasso.resampling.executors.threads import Threads
from soslasso.resampling.pieces import Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import LabelledFolds
from soslasso.runtime.progress import progress
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.scores import Scored


@dataclass
class Validation:
    """The held-out margins, repeats x rows x outputs, which include the `shifts` of `risk_shift`.

    For survival, `risks` has each row's chance of an event by the horizon, as repeats x rows.
    If only some rows were tested, `rows` lists them, and the other arrays have just theirs.
    """

    margins: np.ndarray
    shifts: np.ndarray
    risks: np.ndarray | None
    n_unconverged: int
    table: CVResult | None
    rows: np.ndarray | None = None

    def scored(self, data: EncodedTable, loss: Loss) -> Scored:
        """Under the data's `loss`, with any parameters that the final fit gave it."""
        rows = slice(None) if self.rows is None else self.rows
        task_rows = data.task_rows if self.rows is None else [np.arange(len(self.rows))]
        groups = np.unique(data.groups.codes[rows], return_inverse=True)[1] if data.groups else None
        return Scored(
            loss, data.y[rows], data.weights[rows], None if data.offsets is None else data.offsets[rows], task_rows,
            self.margins, self.margins - self.shifts, self.risks, data.horizon, groups,
        )  # fmt: skip


@dataclass
class Validated:
    """The model of all the rows, and the test of the method that gave it."""

    model: Model
    validation: Validation
    facts: dict[str, Any]  # for the summary
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # for the table of coefficients
    penalty: Any = None
    path: Any = None
    tuning_alphas: np.ndarray | None = None  # those of the validation's table, if they are not the path's

    def loss(self, data: EncodedTable) -> Loss:
        """With any parameters that the fit gave it."""
        return data.loss if self.path is None else self.path.fitted_loss


def _margins(problem: Problem, model: Model, rows: Rows | None) -> list[np.ndarray]:
    """Those of all the rows, from a model of these."""
    return [own[:, 0] for own in problem.training(rows).margins(model, problem.all_rows())]


def risk_shift(problem: Problem, model: Model, rows: Rows | None) -> np.ndarray:
    """What to add to the intercepts of a model of these rows, so that different folds' predictions compare.

    Hazard ratios are then against the mean of these rows. With balanced classes, each one's mean probability is its
    share of the rows: adding the log of the shares would do that only for coefficients that are not shrunk.
    """
    if not problem.loss.has_intercept:
        tasks = zip(_margins(problem, model, rows), problem.weights(rows), strict=True)
        return -np.array([np.average(own, axis=0, weights=weights) for own, weights in tasks])
    if problem.class_weight is None:
        return np.zeros_like(model.intercept)
    margins = _margins(problem, model, rows)
    offsets = [own.reshape(len(own), *problem.output_shape) for own in margins]
    blank = [np.zeros((n_rows, 1)) for n_rows in problem.n_rows]
    constants = Problem(blank, problem.y, problem.loss, sample_weight=problem.sample_weight, offset=offsets)
    return Model.at(constants.path(None, rows, alphas=[1.0], warn=False), 0).intercept


def _pooled_shifts(driver: Driver, models: Sequence[Model]) -> list[np.ndarray]:
    problem, splits = driver.work.problem, driver.work.splits
    shifts = [risk_shift(problem, model, splits.fold(split).train) for split, model in enumerate(models)]
    pairs = zip(models, shifts, strict=True)
    return driver.pooled([dataclasses.replace(model, margins=list(shift)) for model, shift in pairs])


def baselines(problem: Problem, model: Model, rows: Rows | None) -> list[Baseline]:
    """Each task's baseline hazard, under a model of these rows."""
    assert isinstance(problem.loss, Cox)
    tasks = zip(problem.y, problem.weights(rows), _margins(problem, model, rows), strict=True)
    return [Baseline.estimate(problem.loss, y, weights, margins[:, 0]) for y, weights, margins in tasks]


def held_out_risks(problem: Problem, model: Model, train: Rows, test: Rows, horizon: float) -> list[np.ndarray]:
    """A column for each task's `test` rows, whose margins the model holds."""
    risks = []
    for baseline, y, rows, margins in zip(
        baselines(problem, model, train), problem.y, test, model.margins, strict=True
    ):
        strata = None if baseline.strata is None else y["strata"][rows]
        # A stratum that lies in one fold has had no events to learn from.
        risks.append(dataclasses.replace(baseline, known_strata=strata).risk(margins[:, 0], horizon, strata)[:, None])
    return risks


def _pooled_risks(driver: Driver, models: Sequence[Model], horizon: float) -> list[np.ndarray]:
    problem, splits = driver.work.problem, driver.work.splits
    return driver.pooled(
        dataclasses.replace(model, margins=held_out_risks(problem, model, *splits.fold(split), horizon))
        for split, model in enumerate(models)
    )


def validate(data: EncodedTable, repeats: Sequence[LabelledFolds], candidates: Sequence[Candidate]) -> Validation:
    """Test the candidates on each repeat's folds. Paths are tuned and scored, and a lone model is just fitted."""
    problem, settings, has_path = data.problem, data.settings, len(candidates[0].grid) > 1
    works = []
    for splits in repeats:
        condensed = condense(problem, splits, settings.jobs) if has_path and settings.tuned else None
        works.append(Workload(problem, candidates, splits, condensed=condensed))
    n_fits = sum(count_fits(work) if has_path else work.splits.n_outer for work in works)
    margins, shifts, risks, tables, n_unconverged = [], [], [], [], 0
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
            if data.horizon is not None:
                risks.append(data.join(_pooled_risks(driver, models, data.horizon))[:, 0])
            n_unconverged += sum(not model.converged for model in models)
    table = CVResult.of_repeats(tables) if has_path else None
    return Validation(np.array(margins), np.array(shifts), np.array(risks) if risks else None, n_unconverged, table)
