"""Tuning and testing on one split, for so many rows that nested folds would cost much and add little."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soslasso.data import Rows
from soslasso.resampling.candidates import Candidate, Model
from soslasso.resampling.choice import CVResult
from soslasso.resampling.metrics import mean_weights, task_losses
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import LabelledFolds
from soslasso.solvers import PathResult
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.folds import roles_of_folds
from soslasso.tabular.validation import Calibration, Validation

# The tuning loss has turned once it has been above its least at so many alphas, and the model has grown this much.
_PATIENCE, _GROWTH, _SPARE_FEATURES = 5, 1.3, 50
_PARTS = 5  # of the tuning rows, for a standard error


class Split(NamedTuple):
    train: Rows
    tune: Rows
    test: Rows

    @classmethod
    def of(cls, data: EncodedTable, folds: LabelledFolds) -> "Split":
        """Where there is nothing to tune, its rows train too."""
        test, tune = roles_of_folds(data)
        tune = tune if data.settings.tuned else -1
        train = [np.flatnonzero((own != test) & (own != tune)) for own in folds.labels]
        return cls(train, *([np.flatnonzero(own == fold) for own in folds.labels] for fold in (tune, test)))


def _losses(problem: Problem, split: Split, fit: PathResult, rows: Rows) -> np.ndarray:
    return task_losses(problem.training(split.train), fit, rows, mean_weights(problem, rows)).sum(axis=0)


def _path_to_the_turn(problem: Problem, split: Split, candidate: Candidate) -> PathResult:
    losses, sizes = [], []

    def has_turned(fit: PathResult) -> bool:
        losses.append(_losses(problem, split, fit, split.tune)[0])
        sizes.append(fit.size[0])
        best = int(np.argmin(losses))
        return len(losses) - best > _PATIENCE and sizes[-1] >= _GROWTH * sizes[best] + _SPARE_FEATURES

    until = None if candidate.grid.fixed else has_turned
    return problem.path(candidate.penalty, split.train, warn=False, until=until, **candidate.grid.options())


def _table(problem: Problem, split: Split, candidates: Sequence[Candidate], paths: list[PathResult]) -> CVResult:
    """A path that stopped before another repeats its last fit."""
    parts = [[rows[first::_PARTS] for rows in split.tune] for first in range(_PARTS)]
    shares = np.array([sum(weights.sum() for weights in problem.weights(rows)) for rows in parts])
    steps, fields = np.arange(max(len(path.alphas) for path in paths)), []
    for candidate, path in zip(candidates, paths, strict=True):
        loss = np.array([_losses(problem, split, path, rows) for rows in parts])
        own = loss, path.size, path.converged, candidate.eligible(problem, split.train, path)
        fields.append(
            [np.broadcast_to(values, loss.shape)[:, np.minimum(steps, len(path.alphas) - 1)] for values in own]
        )
    loss, support, converged, eligible = (np.stack(values, axis=1) for values in zip(*fields, strict=True))
    return CVResult(
        loss=loss, support=support, converged=converged, eligible=eligible, shares=shares + (not shares.any())
    )


def _tested(data: EncodedTable, problem: Problem, split: Split, model: Model, table: CVResult | None) -> Validation:
    margins = problem.training(split.train).margins(model, split.test)[0][:, 0]
    calibration = Calibration.of(problem, model, split.train)
    shifts, risks = np.broadcast_to(calibration.shift, margins.shape), None
    if data.horizon is not None:
        risks = calibration.risks(problem, split.test, [margins], data.horizon)[0].T
    return Validation((margins + shifts)[None], shifts[None], risks, int(not model.converged), table, split.test[0])


def validate_on_split(
    data: EncodedTable, folds: LabelledFolds, candidates: Sequence[Candidate]
) -> tuple[Validation, Validation, dict[str, int]]:
    """The tests of the tuned model and of the covariates alone, and how many rows had each role."""
    split = Split.of(data, folds)
    problem = data.problem.pinned(split.train)
    paths = [_path_to_the_turn(problem, split, candidate) for candidate in candidates]
    table = _table(problem, split, candidates, paths)
    choice = table.choose(data.settings.rule)
    path = paths[choice.candidate]
    tuned = _tested(data, problem, split, Model.at(path, min(choice.alpha, len(path.alphas) - 1)), table)
    # At its largest alpha, a path holds only the covariates.
    if not path.alphas[0] >= path.alpha_max:
        path = problem.path(candidates[0].penalty, split.train, warn=False, fractions=[1.0])
    sizes = {role: sum(map(len, rows)) for role, rows in split._asdict().items()}
    return tuned, _tested(data, problem, split, Model.at(path, 0), None), sizes
