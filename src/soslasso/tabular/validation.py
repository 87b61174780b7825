"""Each row's prediction from a model that never saw it, and how good those are."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
    """The held-out margins, repeats x rows x outputs, which include the `shifts` of their `Calibration`.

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


class Calibration(NamedTuple):
    """What makes different folds' predictions compare: a `shift` of each task's intercepts, and any baseline hazards.

    Hazard ratios are then against the mean training row. With balanced classes, each one's mean probability is its
    share of the rows: adding the log of the shares would do that only for coefficients that are not shrunk.
    """

    shift: np.ndarray
    baselines: list[Baseline] | None = None

    @classmethod
    def of(cls, problem: Problem, model: Model, rows: Rows | None) -> "Calibration":
        """For a model of these rows."""
        loss = problem.loss
        if loss.has_intercept and problem.class_weight is None:
            return cls(np.zeros_like(model.intercept))
        margins = [own[:, 0] for own in problem.training(rows).margins(model, problem.all_rows())]
        if isinstance(loss, Cox):
            tasks = list(zip(problem.y, problem.weights(rows), margins, strict=True))
            means = np.array([np.average(own, axis=0, weights=weights) for _, weights, own in tasks])
            centred = zip(tasks, means, strict=True)
            return cls(-means, [Baseline.estimate(loss, y, w, own[:, 0] - mean) for (y, w, own), mean in centred])
        offsets = [own.reshape(len(own), *problem.output_shape) for own in margins]
        blank = [np.zeros((n_rows, 1)) for n_rows in problem.n_rows]
        constants = Problem(blank, problem.y, loss, sample_weight=problem.sample_weight, offset=offsets)
        return cls(Model.at(constants.path(None, rows, alphas=[1.0], warn=False), 0).intercept)

    def risks(self, problem: Problem, test: Rows, margins: Sequence[np.ndarray], horizon: float) -> list[np.ndarray]:
        """A column for each task's `test` rows, from their margins before the shift."""
        assert self.baselines is not None
        risks = []
        for baseline, shift, y, rows, own in zip(self.baselines, self.shift, problem.y, test, margins, strict=True):
            strata = None if baseline.strata is None else y["strata"][rows]
            # A stratum that lies in one fold has had no events to learn from.
            lenient = dataclasses.replace(baseline, known_strata=strata)
            risks.append(lenient.risk(own[:, 0] + shift, horizon, strata)[:, None])
        return risks


def _calibrated(data: EncodedTable, driver: Driver, models: Sequence[Model]) -> tuple[np.ndarray, np.ndarray | None]:
    """Each held-out row's shift, and any risk."""
    shifts, risks = [], []
    for split, model in enumerate(models):
        train, test = driver.work.splits.fold(split)
        calibration = Calibration.of(data.problem, model, train)
        shifts.append(dataclasses.replace(model, margins=list(calibration.shift)))
        if data.horizon is not None:
            own = calibration.risks(data.problem, test, model.margins, data.horizon)
            risks.append(dataclasses.replace(model, margins=own))
    return data.join(driver.pooled(shifts)), data.join(driver.pooled(risks))[:, 0] if risks else None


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
            shift, risk = _calibrated(data, driver, models)
            shifts.append(shift)
            margins.append(data.join(driver.pooled(models)) + shift)
            if risk is not None:
                risks.append(risk)
            n_unconverged += sum(not model.converged for model in models)
    table = CVResult.of_repeats(tables) if has_path else None
    return Validation(np.array(margins), np.array(shifts), np.array(risks) if risks else None, n_unconverged, table)
