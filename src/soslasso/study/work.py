"""What a study gives the resampler: its labellings, and the two kinds of piece that only a study has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from soslasso.data import Dataset
from soslasso.losses import class_loss
from soslasso.resampling.candidates import Model
from soslasso.resampling.choice import Choice
from soslasso.resampling.executors.base import Arrays, Tick
from soslasso.resampling.grids import Grid
from soslasso.resampling.pieces import Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import LabelledFolds
from soslasso.sets import Sets
from soslasso.study.candidates import NamedCandidate, make_candidates
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile
from soslasso.study.spaces.base import Space
from soslasso.study.spaces.sets import make_sets
from soslasso.study.statistics.maps import add_subjects
from soslasso.study.statistics.permutations import Permutations
from soslasso.study.target import Target


class Labelling(NamedTuple):
    """One contrast, with the real labels or those of a permutation."""

    contrast: int
    permutation: int | None = None


class StudyWork(Workload):
    """What all the pieces of a study share. `scales` turns weights into those that the penalty saw."""

    candidates: list[NamedCandidate]

    def __init__(
        self,
        subjects: Sequence[Subject],
        target: Target,
        settings: StudyFile,
        permutations: Permutations,
        space: Space | None,
        folder: Path,
    ) -> None:
        self.target, self.settings, self.permutations, self.space = target, settings, permutations, space
        self.y = [subject.y for subject in subjects]
        self.folds = [subject.fold for subject in subjects]
        self.blocks = [subject.block for subject in subjects]
        X = [subject.X for subject in subjects]
        options = settings.model.model_dump(include={"standardize", "fit_intercept", "tol", "max_iter"})
        if target.classes:
            options |= {"loss": class_loss(2), "class_weight": "balanced"}
        problem = Problem(X, self._responses(Labelling(0)), **options)
        # Without the class weights, so that they are the same under every permutation.
        self.scales = Dataset(X, self.y).column_scales() if settings.model.standardize else 1.0
        self.sets: dict[str, Sets] = {}
        for entry in settings.model.sets if settings.model.penalty == "sos" else ():
            self.sets |= make_sets(entry, subjects, folder, settings)
        candidates = make_candidates(settings.model, self.sets, problem)
        super().__init__(problem, candidates, LabelledFolds(self.folds), relabel=self._responses)

    def _responses(self, labelling: Labelling) -> list[np.ndarray]:
        return [self.target.response(own, labelling.contrast) for own in self.labels(labelling.permutation)]

    def labels(self, permutation: int | None) -> list[np.ndarray]:
        """The real labels, or those of one permutation."""
        return self.y if permutation is None else self.permutations.labels(permutation)

    @property
    def grid(self) -> Grid:
        return self.candidates[0].grid

    def mapped_model(self, tuned: Choice) -> Choice:
        """The model behind the group maps: by default the middle of the grid, with the first kind of sets.

        Parameters tuned on the real labels favour those labels over their permutations, which makes the map
        test reject too often. Ones that never saw a label make it exact.
        """
        if self.settings.maps.parameters == "tuned":
            return tuned
        n_ratios = len({candidate.l1_ratio for candidate in self.candidates})
        return Choice(n_ratios // 2, len(self.grid) // 2)

    def by_subject(self, features: np.ndarray) -> list[np.ndarray]:
        """Split one value for each of all the subjects' features."""
        return [own[0] for own in self.problem.task_blocks(features)]

    def as_fitted(self, model: Model) -> list[np.ndarray]:
        """Each subject's weights on the scale that the penalty saw, where a quiet voxel's is not magnified."""
        return self.by_subject(model.coef.toarray()[0] * self.scales)


@dataclass(frozen=True)
class NullMap:
    """One permutation's group map, as its maximum and its subject counts. `smoothing` is for the `repr`."""

    labelling: Labelling
    choice: Choice
    smoothing: str
    n_fits = 1

    def compute(self, work: StudyWork, tick: Tick) -> Arrays:
        assert work.space
        model = work.candidates[self.choice.candidate].model(work.labelled(self.labelling), None, self.choice.alpha)
        total, counts = add_subjects(work.space, work.as_fitted(model))
        cells = np.flatnonzero(counts).astype(np.int32)
        tick()
        return {
            "maximum": total.max(),
            "cells": cells,
            "counts": counts.flat[cells],
            "n_unconverged": np.array(int(not model.converged)),
        }


@dataclass(frozen=True)
class StabilityMap:
    """How often each feature is selected on halves of the rows."""

    labelling: Labelling
    candidate: int
    n_pairs: int
    max_false: float

    @property
    def n_fits(self) -> int:
        return 2 * self.n_pairs

    def compute(self, work: StudyWork, tick: Tick) -> Arrays:
        from soslasso.estimators.stability import StabilitySelection

        problem = work.labelled(self.labelling)
        selection = StabilitySelection(
            work.candidates[self.candidate].penalty,
            problem.loss,
            max_false=self.max_false,
            n_pairs=self.n_pairs,
            class_weight=problem.class_weight,
            random_state=work.settings.seed,
            **problem.options,
        ).fit(problem.X, problem.y, groups=work.blocks)
        for _ in range(self.n_fits):
            tick()
        return {
            "frequencies": np.concatenate(selection.frequencies_),
            "stable": np.concatenate(selection.get_support()),
            "threshold": np.array(selection.threshold_),
            "bound": np.array(selection.bound_),
            "n_unconverged": np.array(0 if selection.converged_ else self.n_fits),
        }
