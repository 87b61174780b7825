"""A table on the shared resampler: its problem, and each row's prediction from a model that never saw it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from soslasso.data import Preprocessed, Rows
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
from soslasso.tabular.fitted import Validation
from soslasso.tabular.settings import Settings


def _fill_gaps(X: np.ndarray, weight: np.ndarray) -> np.ndarray:
    gaps = np.isnan(X)
    present = weight @ ~gaps
    # A column with no value to learn from becomes constant, and so gets no coefficient.
    means = weight @ np.where(gaps, 0, X) / np.where(present > 0, present, 1)
    return np.where(gaps, means, X)


def make_problem(data: EncodedTable, settings: Settings) -> Problem:
    """Each fit fills the gaps with the means of its own training rows."""
    tasks = [Preprocessed(X, _fill_gaps) if np.isnan(X).any() else X for X in data.split(data.X)]
    return Problem(
        tasks if data.task else tasks[0],
        data.split(data.y) if data.task else data.y,
        data.loss,
        sample_weight=data.split(data.weights) if data.task else data.weights,
        class_weight="balanced" if settings.balance else None,
        task_names=[f"task {level!r}" for level in data.task.levels] if data.task else None,
        standardize=settings.standardize,
    )


def means_and_spreads(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Each task's column means and standard deviations, under the rows' own weights and not the classes'."""
    designs = [
        storage.learned_from(weights).design(weights / weights.sum(), centre=True, standardize=False, name="X")
        for storage, weights in zip(problem.storages, problem.sample_weight, strict=True)
    ]
    return np.array([design.shift for design in designs]), np.array([design.spread for design in designs])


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


def validate(
    data: EncodedTable,
    problem: Problem,
    settings: Settings,
    repeats: Sequence[LabelledFolds],
    candidates: Sequence[Candidate],
) -> Validation:
    """Test the candidates on each repeat's folds. Paths are tuned and scored, and a lone model is just fitted."""
    has_path = len(candidates[0].grid) > 1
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
    return Validation(np.array(margins), -np.array(shifts), n_unconverged, table)
