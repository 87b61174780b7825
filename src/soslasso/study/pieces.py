"""The pieces of work that a study is cut into. Each is small to describe and returns a few plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soslasso.losses import get_loss
from soslasso.resampling.executors.base import Arrays, Tick
from soslasso.study.candidates import Candidate, Grid
from soslasso.study.schema import StudyFile
from soslasso.study.spaces.base import Space
from soslasso.study.statistics.maps import add_subjects
from soslasso.study.statistics.permutations import Permutations
from soslasso.study.target import Target
from soslasso.tuning import Fold, Problem, fit_fold

# With balanced classes the empty model's decision is zero, give or take rounding.
_UNDECIDED = 1e-9


class Choice(NamedTuple):
    """A model: the index of its candidate, and of its value in the grid."""

    candidate: int
    alpha: int


@dataclass(frozen=True)
class Workload:
    """What all the pieces share. A cluster's workers are sent it once."""

    X: list[np.ndarray]
    y: list[np.ndarray]
    folds: list[np.ndarray]
    blocks: list[np.ndarray]
    n_folds: int
    target: Target
    candidates: list[Candidate]
    grid: Grid
    settings: StudyFile
    permutations: Permutations
    space: Space | None

    def labels(self, permutation: int | None) -> list[np.ndarray]:
        """The real labels, or those of one permutation."""
        return self.y if permutation is None else self.permutations.labels(permutation)

    def problem(self, contrast: int, permutation: int | None = None) -> Problem:
        y = [self.target.response(labels, contrast) for labels in self.labels(permutation)]
        options = self.settings.model.model_dump(include={"standardize", "fit_intercept", "tol", "max_iter"})
        if self.target.classes:
            return Problem(self.X, y, "logistic", class_weight="balanced", **options)
        return Problem(self.X, y, "squared", **options)

    def mapped_model(self, tuned: Choice) -> Choice:
        """The model behind the group maps: by default the middle of the grid, with the first kind of sets.

        Parameters tuned on the real labels favour those labels over their permutations, which makes the map
        test reject too often. Ones that never saw a label make it exact.
        """
        if self.settings.maps.parameters == "tuned":
            return tuned
        n_ratios = len({candidate.l1_ratio for candidate in self.candidates})
        return Choice(n_ratios // 2, len(self.grid.values) // 2)

    def fit_all_rows(self, contrast: int, permutation: int | None, choice: Choice) -> Any:
        penalty = self.candidates[choice.candidate].penalty
        return self.problem(contrast, permutation).path(penalty, warn=False, **self.grid.options(choice.alpha))

    def by_subject(self, features: np.ndarray) -> list[np.ndarray]:
        """Split one value for each of all the subjects' features."""
        return np.split(features, np.cumsum([X.shape[1] for X in self.X])[:-1])

    def as_fitted(self, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Weights on the scale that the penalty saw, where a quiet voxel's is not magnified."""
        scaled = [own.copy() for own in weights]
        for X, own in zip(self.X, scaled, strict=True):
            if self.settings.model.standardize:
                own[own != 0] *= X[:, own != 0].std(axis=0, dtype=float)
        return scaled


@dataclass(frozen=True)
class Tuning:
    """Paths that each hold out one fold or two, giving their parts of the tables that tuning reads.

    Row i of a table is for outer fold i, and knows nothing of that fold. The last row is for the final
    model. A path without folds i and j serves twice: its loss on j goes to row i, and on i to row j.
    """

    contrast: int
    permutation: int | None
    candidate: int
    held_out: tuple[tuple[int, ...], ...]

    @property
    def n_fits(self) -> int:
        return len(self.held_out)

    def compute(self, work: Workload, tick: Tick) -> Arrays:
        problem, penalty = (
            work.problem(self.contrast, self.permutation),
            work.candidates[self.candidate].penalty,
        )
        loss, support = np.zeros((2, work.n_folds + 1, len(work.grid.values)))
        pointwise, converged = get_loss(problem.loss).pointwise, []
        for held in self.held_out:
            fold = Fold.holding_out(work.folds, held)
            fit = fit_fold(problem, fold, penalty, **work.grid.options())
            losses = [
                pointwise(y[rows].astype(float), margins) if len(rows) else margins
                for y, rows, margins in zip(problem.y, fold.test, fit.margins, strict=True)
            ]
            for outer in held if len(held) == 2 else [work.n_folds]:
                # Zero in the outer fold, and balanced over all the other rows, so a fold may lack a class.
                weights = problem.weights(Fold.holding_out(work.folds, outer).train)
                for weight, rows, own in zip(weights, fold.test, losses, strict=True):
                    loss[outer] += weight[rows] @ own / (weight.sum() * len(weights))
                support[outer] += fit.support
            converged.append(fit.converged.all())
            tick()
        return {"loss": loss, "support": support, "converged": np.array(converged)}


@dataclass(frozen=True)
class Testing:
    """Outer folds, each with its tuned model. `decisions` covers all the rows, and is 0 in other folds."""

    contrast: int
    permutation: int | None
    choices: tuple[tuple[int, Choice], ...]

    @property
    def n_fits(self) -> int:
        return len(self.choices)

    def compute(self, work: Workload, tick: Tick) -> Arrays:
        problem, converged = work.problem(self.contrast, self.permutation), []
        folds = np.concatenate(work.folds)
        decisions = np.zeros(len(folds))
        for outer, choice in self.choices:
            penalty = work.candidates[choice.candidate].penalty
            fit = fit_fold(problem, Fold.holding_out(work.folds, outer), penalty, **work.grid.options(choice.alpha))
            decisions[folds == outer] = np.concatenate(fit.margins)[:, 0]
            converged.append(fit.converged.all())
            tick()
        if work.target.classes:
            decisions[np.abs(decisions) < _UNDECIDED] = 0
        return {"decisions": decisions, "converged": np.array(converged)}


@dataclass(frozen=True)
class FinalFit:
    """One model on all the rows."""

    contrast: int
    choice: Choice
    permutation = None
    n_fits = 1

    def compute(self, work: Workload, tick: Tick) -> Arrays:
        fit = work.fit_all_rows(self.contrast, None, self.choice)
        tick()
        return {
            "weights": fit.coef.toarray()[0],
            "intercepts": fit.intercept[0],
            "alpha": fit.alphas[0],
            "gap": fit.gap[0],
            "converged": fit.converged,
        }


@dataclass(frozen=True)
class NullMap:
    """One permutation's group map, as its maximum and its subject counts. `smoothing` is for the `repr`."""

    contrast: int
    permutation: int
    choice: Choice
    smoothing: str
    n_fits = 1

    def compute(self, work: Workload, tick: Tick) -> Arrays:
        assert work.space
        fit = work.fit_all_rows(self.contrast, self.permutation, self.choice)
        total, counts = add_subjects(work.space, work.as_fitted(fit.task_coef(0)))
        cells = np.flatnonzero(counts).astype(np.int32)
        tick()
        return {
            "maximum": total.max(),
            "cells": cells,
            "counts": counts.flat[cells],
            "converged": fit.converged,
        }


@dataclass(frozen=True)
class Stability:
    """How often each feature is selected on halves of the rows."""

    contrast: int
    candidate: int
    n_pairs: int
    max_false: float
    permutation = None

    @property
    def n_fits(self) -> int:
        return 2 * self.n_pairs

    def compute(self, work: Workload, tick: Tick) -> Arrays:
        from soslasso.estimators.stability import StabilitySelection

        problem = work.problem(self.contrast)
        selection = StabilitySelection(
            work.candidates[self.candidate].penalty,
            problem.loss,
            max_false=self.max_false,
            n_pairs=self.n_pairs,
            class_weight=problem.class_weight,
            random_state=work.settings.seed,
            **problem.options,
        ).fit(work.X, problem.y, groups=work.blocks)
        for _ in range(self.n_fits):
            tick()
        return {
            "frequencies": np.concatenate(selection.frequencies_),
            "stable": np.concatenate(selection.get_support()),
            "threshold": np.array(selection.threshold_),
            "bound": np.array(selection.bound_),
            "converged": np.full(self.n_fits, selection.converged_),
        }
