"""The models that tuning chooses among: each penalty, and the alphas that it is fitted at."""

from dataclasses import dataclass

import numpy as np

from soslasso.penalties import L1, L1L2, SOS
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.grids import Grid, given_grid, relative_grid
from soslasso.resampling.problem import Problem
from soslasso.sets import Sets
from soslasso.study.schema import ModelSection


@dataclass(frozen=True, eq=False)
class NamedCandidate(Candidate):
    """A penalty and its alphas, with what sets it apart from the others."""

    l1_ratio: float
    sets_name: str | None = None


def make_candidates(model: ModelSection, sets: dict[str, Sets], problem: Problem) -> list[NamedCandidate]:
    """Every `l1_ratio` with every kind of sets, all on one grid."""
    grid = _grid(model, problem)
    ratios = [0.0] if model.penalty == "ridge" else sorted(set(model.l1_ratio))
    if model.penalty == "lasso":
        return [NamedCandidate(L1(), grid, 1.0)]
    if model.penalty != "sos":
        return [NamedCandidate(L1L2(ratio), grid, ratio) for ratio in ratios]
    return [NamedCandidate(SOS(own, ratio), grid, ratio, name) for name, own in sets.items() for ratio in ratios]


def _grid(model: ModelSection, problem: Problem) -> Grid:
    if model.alphas:
        return given_grid(np.unique(model.alphas))
    if model.penalty == "ridge" and "alpha_min_ratio" not in model.model_fields_set:
        return relative_grid(problem, L1L2(0.0), model.n_alphas)
    return relative_grid(problem, L1(), model.n_alphas, model.alpha_min_ratio)
