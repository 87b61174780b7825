"""The models that tuning chooses among: each penalty, and the alphas that it is fitted at."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from soslasso.penalties import L1, L1L2, OWL, SOS, Group
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.grids import Grid, given_grid, relative_grid
from soslasso.resampling.problem import Problem
from soslasso.sets import Sets
from soslasso.study.reading.meshes import MeshMask
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import ModelSection, SetsSection, StudyFile
from soslasso.study.spaces.sets import make_sets
from soslasso.study.windows import Windows


@dataclass(frozen=True, eq=False)
class NamedCandidate(Candidate):
    """A penalty and its alphas. `mix` is the value of its `l1_ratio`, or for GrOWL of its `spread`."""

    mix: float
    mix_name: str = "l1_ratio"
    sets_name: str | None = None

    def describe(self) -> dict[str, Any]:
        return {self.mix_name: self.mix} | ({"sets": self.sets_name} if self.sets_name else {})


class WeightedSets(NamedTuple):
    sets: Sets
    weights: np.ndarray | None  # all 1 if None


def size_weights(sets: Sets) -> np.ndarray:
    """Weights under which noise is about as likely to open a small set as a large one. A typical feature's is 1.

    The largest norm of noise in any of G sets of m features is near sqrt(m) + sqrt(2 log G).
    """
    noise = np.sqrt(sets.sizes) + np.sqrt(2 * np.log(len(sets)))
    return noise / np.average(noise, weights=sets.sizes)


def _goes_by_size(entry: SetsSection, subjects: Sequence[Subject]) -> bool:
    """Spheres in a volume are alike. Regions are not, and nor are a mesh's discs and the subcortex's spheres."""
    if entry.weights:
        return entry.weights == "size"
    return not entry.file and bool(entry.atlas or isinstance(subjects[0].mask, MeshMask))


def study_sets(
    subjects: Sequence[Subject], settings: StudyFile, windows: Windows, folder: Path
) -> dict[str, WeightedSets]:
    """Every kind of sets that the model is tuned over, by the words that describe them."""
    made: dict[str, WeightedSets] = {}
    for entry in settings.model.sets if settings.model.penalty == "sos" else ():
        is_unplaced = len(subjects) == 1 and subjects[0].n_times > 1 and subjects[0].xyz is None
        if is_unplaced and entry.model_fields_set <= {"duration"}:
            in_space = {"single channels": Sets.from_labels(np.arange(subjects[0].n_places))}
        else:
            in_space = make_sets(entry, subjects, folder, settings)
        by_size = _goes_by_size(entry, subjects)
        for duration in entry.duration or [windows.width]:
            lasting = f", lasting {min(duration, windows.width)} samples" * (windows.width > 1)
            for name, own in in_space.items():
                sets = windows.through_time(own, duration)
                weighted = WeightedSets(sets, size_weights(sets) if by_size else None)
                made[name + lasting + ", weighted by size" * by_size] = weighted
    return made


def make_candidates(model: ModelSection, sets: dict[str, WeightedSets], problem: Problem) -> list[NamedCandidate]:
    """Every `l1_ratio` with every kind of sets, or every `spread`, all on one grid."""
    grid, ratios = _grid(model, problem), model.ratios
    if model.penalty == "lasso":
        return [NamedCandidate(L1(), grid, 1.0)]
    if model.penalty == "group":
        count = sum(problem.n_features)
        return [NamedCandidate(Group(Sets.from_labels(np.arange(count)), set_weights=np.ones(count)), grid, 0.0)]
    if model.penalty == "growl":
        return [
            NamedCandidate(_growl(model, spread, problem), grid, spread, "spread")
            for spread in sorted(set(model.spread))
        ]
    if model.penalty != "sos":
        return [NamedCandidate(L1L2(ratio), grid, ratio) for ratio in ratios]
    return [
        NamedCandidate(SOS(own.sets, ratio, set_weights=own.weights), grid, ratio, sets_name=name)
        for name, own in sets.items()
        for ratio in ratios
    ]


def _growl(model: ModelSection, spread: float, problem: Problem) -> OWL:
    """Each subject's features are ranked on their own."""
    return OWL([OWL(model.sequence, spread=spread).sequence_for(count) for count in problem.n_features])


def _grid(model: ModelSection, problem: Problem) -> Grid:
    if model.alphas:
        return given_grid(np.unique(model.alphas))
    if model.penalty == "ridge" and "alpha_min_ratio" not in model.model_fields_set:
        return relative_grid(problem, L1L2(0.0), model.n_alphas)
    return relative_grid(problem, L1(), model.n_alphas, model.alpha_min_ratio)
