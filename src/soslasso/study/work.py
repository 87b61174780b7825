"""What a study gives the resampler: its labellings, and the two kinds of piece that only a study has."""

import copy
import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from soslasso.data import Dataset, Preprocessed
from soslasso.losses import class_loss
from soslasso.resampling.candidates import Model
from soslasso.resampling.choice import Choice
from soslasso.resampling.executors.base import Arrays, Tick
from soslasso.resampling.grids import Grid
from soslasso.resampling.pieces import Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import LabelledFolds
from soslasso.study.candidates import NamedCandidate, make_candidates, study_sets
from soslasso.study.cleaning import Cleaning, cleaning_of
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile
from soslasso.study.spaces.base import Space
from soslasso.study.statistics.maps import add_subjects
from soslasso.study.statistics.permutations import Permutations
from soslasso.study.statistics.units import find_units
from soslasso.study.target import Target
from soslasso.study.windows import find_windows

# The model behind the map of weights, where the grid is the default one.
_MAPPED_RATIO, _MAPPED_FRACTION = 0.5, 0.16


class Labelling(NamedTuple):
    """One contrast in one window, with the real labels or those of a permutation."""

    contrast: int
    permutation: int | None = None
    window: int = 0


class StudyWork(Workload):
    """What all the pieces of a study share. Its `problem` is that of the first contrast and window."""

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
        self.tested = [subject.tested for subject in subjects]
        self.columns = np.asarray(subjects[0].columns)
        self.units = find_units(subjects, target, permutations, crossed=bool(settings.generalize))
        self.windows = find_windows(subjects, settings)
        self.cleanings: list[Cleaning | None] = [cleaning_of(subject, settings) for subject in subjects]
        self._X = [subject.X for subject in subjects]
        self._weights = [subject.trains.astype(float) for subject in subjects] if settings.generalize else None
        problem = self._problem(Labelling(0))
        self.sets = study_sets(subjects, settings, self.windows, folder)
        super().__init__(problem, make_candidates(settings.model, self.sets, problem), LabelledFolds(self.folds))

    def _problem(self, labelling: Labelling) -> Problem:
        options: dict[str, Any] = self.settings.model.model_dump(
            include={"standardize", "fit_intercept", "tol", "max_iter"}
        )
        if self.target.classes:
            options |= {"loss": class_loss(2), "class_weight": "balanced"}
        cut = [self.windows.cut(own, labelling.window) for own in self._X]
        X = [Preprocessed(own, clean) if clean else own for own, clean in zip(cut, self.cleanings, strict=True)]
        return Problem(X, self._responses(labelling), sample_weight=self._weights, **options)

    def _responses(self, labelling: Labelling) -> list[np.ndarray]:
        return [self.target.response(own, labelling.contrast) for own in self.labels(labelling.permutation)]

    def labelled(self, labelling: Hashable) -> Problem:
        assert isinstance(labelling, Labelling)
        if labelling.window:
            return self._labelled.get(labelling, lambda: self._problem(labelling))
        return self._labelled.get(labelling, lambda: self.problem.relabelled(self._responses(labelling)))

    def labellings(self, permutation: int | None = None) -> list[list[Labelling]]:
        """Windows by contrasts."""
        contrasts, windows = range(len(self.target.contrasts)), range(len(self.windows.starts))
        return [[Labelling(contrast, permutation, window) for contrast in contrasts] for window in windows]

    def labels(self, permutation: int | None) -> list[np.ndarray]:
        """The real labels, or those of one permutation."""
        return self.y if permutation is None else self.permutations.labels(permutation)

    def rival(self, penalty: Any, subjects: Sequence[Subject], folder: Path) -> Self:
        """The same data and folds, under another penalty."""
        rival = copy.copy(self)
        rival.settings = self.settings.model_copy(update={"model": self.settings.model.rival(penalty)})
        rival.sets = study_sets(subjects, rival.settings, self.windows, folder)
        rival.candidates = make_candidates(rival.settings.model, rival.sets, self.problem)
        return rival

    @property
    def grid(self) -> Grid:
        return self.candidates[0].grid

    @property
    def maps_weights(self) -> bool:
        """Whether there is a group map of the weights."""
        return bool(self.space and not self.settings.windows)

    @functools.cached_property
    def covered(self) -> list[np.ndarray]:
        """For each subject, the cells of the shared space that are near its features."""
        assert self.space
        places = (count // self.windows.width for count in self.problem.n_features)
        return [self.space.smooth(subject, np.ones(count))[1] for subject, count in enumerate(places)]

    def mapped_model(self, tuned: Choice) -> Choice:
        """The model behind the map of weights: by default one in the middle of the grid, with the first kind of sets.

        Parameters tuned on the real labels favour those labels over their permutations, which makes the map
        test reject too often. Ones that never saw a label make it exact.
        """
        model = self.settings.model
        if self.settings.maps.parameters == "tuned":
            return tuned
        mixes, alpha = sorted({candidate.mix for candidate in self.candidates}), len(self.grid) // 2
        if model.penalty != "ridge" and not model.model_fields_set & {"alphas", "alpha_min_ratio"}:
            alpha = int(np.abs(np.log(self.grid.values / _MAPPED_FRACTION)).argmin())
        is_default = model.penalty == "sos" and not model.l1_ratio
        return Choice(mixes.index(_MAPPED_RATIO) if is_default else len(mixes) // 2, alpha)

    def by_subject(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """Split one value for each coefficient. A subject's are responses x features if there are several responses."""
        return [own if self.target.responses else own[0] for own in self.problem.task_blocks(coefficients)]

    def by_place(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """For each subject, a value for each voxel or channel: its own, or the norm of several."""
        blocks = [self.windows.by_place(own) for own in self.problem.task_blocks(coefficients.astype(float))]
        return [own[0, :, 0] if own[:, 0].size == 1 else np.sqrt(np.sum(own**2, axis=(0, 2))) for own in blocks]

    @functools.cached_property
    def _scales(self) -> np.ndarray | float:
        """Without the class weights, so that they are the same under every permutation."""
        if not self.settings.model.standardize:
            return 1.0
        y = [own.astype(float) for own in self.problem.y]
        return Dataset(self.problem.storages, y, sample_weight=self._weights).column_scales()

    def as_fitted(self, model: Model) -> list[np.ndarray]:
        """Each subject's weights on the scale that the penalty saw, where a quiet voxel's is not magnified."""
        return self.by_place(model.coef.toarray()[0] * self._scales)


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
        ).fit(problem.storages, problem.y, groups=work.blocks)
        for _ in range(self.n_fits):
            tick()
        return {
            "frequencies": np.concatenate(selection.frequencies_),
            "stable": np.concatenate(selection.get_support()),
            "threshold": np.array(selection.threshold_),
            "bound": np.array(selection.bound_),
            "n_unconverged": np.array(0 if selection.converged_ else self.n_fits),
        }
