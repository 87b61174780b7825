"""The adaptive lasso's weights and the relaxed lasso's refit. Both see only the rows that they are given."""

import copy
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data import Rows
from soslasso.penalties import L1L2, Penalty
from soslasso.penalties.base import Offer
from soslasso.resampling.candidates import Candidate, Model
from soslasso.resampling.grids import Grid
from soslasso.resampling.problem import Problem
from soslasso.runtime.arrays import number_in
from soslasso.solvers.result import PER_ALPHA, PathResult

# Weights stay finite: a pilot estimate counts as at least this share of the largest.
_SMALLEST_PILOT = 1e-8
_LARGEST_POWER = 10


def _with_weights(penalty: Penalty, weights: np.ndarray | None) -> Penalty:
    return copy.copy(penalty).set_params(weights=weights)


def adapt(problem: Problem, penalty: Any, power: float | None, rows: Rows | None = None) -> Any:
    """The penalty with its weights divided by `abs(b) ** power`, or unchanged if `power` is None.

    b is ridge regression on standardised columns at alpha = features / rows. That prior expects as much
    signal as noise, and fades as rows are added, so b is consistent with no tuning of its own.
    """
    if power is None:
        return penalty
    power = number_in(power, "The adaptive power", 0, _LARGEST_POWER)
    penalty = problem.resolve(penalty)
    n_rows = sum(weights.sum() for weights in problem.weights(rows))
    alpha = sum(problem.n_features) / max(n_rows, 1)
    ridge = problem.path(L1L2(0.0), rows, alphas=[alpha], standardize=True, solver="auto", max_iter=None, warn=False)
    size = abs(ridge.coef).toarray()[0]
    if not size.any():
        return penalty
    scales = problem.column_scales(rows)
    size = np.maximum(size * scales, _SMALLEST_PILOT * np.max(size * scales))
    if not problem.options.get("standardize"):
        size = size / scales
    return _with_weights(penalty, problem.feature_weights(penalty) / size**power)


def refit(
    problem: Problem,
    fit: PathResult,
    entries: Sequence[int],
    shares: Sequence[float],
    rows: Rows | None = None,
    *,
    warn: bool = True,
) -> PathResult:
    """Fit again on the support that these entries of a path have in common, at each share of their alphas."""
    if Offer.THRESHOLD not in fit.penalty.offers:
        raise ValueError(f"relax is not supported with the {type(fit.penalty).__name__} penalty.")
    # A flag would pass for the number 1, which relaxes nothing.
    if not shares or any(isinstance(share, bool) for share in shares):
        raise ValueError(f"relax must be the share of alpha that the refit keeps, not {list(shares)}.")
    shares = [number_in(share, "relax", 0, 1) for share in shares]
    selected = np.concatenate(fit.task_coef(entries[0]), axis=None) != 0
    features, kept = [], []
    for blocks in problem.task_blocks(np.arange(len(selected))):
        # A column that any response uses comes along, and bounds shut it out of the others.
        columns = np.flatnonzero(selected[blocks].any(axis=0))
        features.append(columns if len(columns) else np.arange(1))
        kept.append(blocks[:, features[-1]].ravel())
    narrow, places = problem.training(rows).narrowed(features).with_loss(fit.fitted_loss), np.concatenate(kept)
    lower, upper = problem.options.get("bounds") or (None, None)
    bounds = None
    if lower is not None or upper is not None or not selected[places].all():
        limits = problem.spread("bounds", lower, -np.inf), problem.spread("bounds", upper, np.inf)
        bounds = tuple(np.where(selected, limit, 0.0)[places] for limit in limits)
    penalty = _with_weights(fit.penalty, problem.feature_weights(fit.penalty)[places])
    alphas = np.outer(fit.alphas[list(entries)], shares).ravel()
    result = narrow.path(penalty, alphas=alphas, bounds=bounds, warn=warn)
    coef = (result.coef.data, places[result.coef.indices], result.coef.indptr)
    return dataclasses.replace(
        result,
        coef=sparse.csr_array(coef, shape=(len(alphas), len(selected))),
        converged=result.converged & np.repeat(fit.converged[list(entries)], len(shares)),
        n_features=fit.n_features,
        penalty=fit.penalty,
        spreads=fit.spreads,
        fills=fit.fills,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class StagedCandidate(Candidate):
    """A penalty with adaptive weights of this power, or a variant for each share in `relax`, or both."""

    adaptive: float | None
    relax: Sequence[float] | None

    def jumps(self, problem: Problem) -> bool:
        return super().jumps(problem) or 0 in (self.relax or ())

    def alone(self, problem: Problem, index: int, share: float | None) -> "StagedCandidate":
        """One variant at one alpha, as the folds fit it."""
        ((kind, values),) = self.grid_options(problem).items()
        return dataclasses.replace(self, grid=Grid(kind, values[[index]]), relax=None if share is None else [share])

    def model(self, problem: Problem, rows: Rows | None, index: int, fit: PathResult | None = None) -> Model:
        return super().model(problem, rows, index, fit or self.paths(problem, rows)[0])

    def paths(self, problem: Problem, rows: Rows | None) -> list[PathResult]:
        penalty = adapt(problem, self.penalty, self.adaptive, rows)
        fit = problem.path(penalty, rows, warn=False, **self.grid_options(problem))
        if self.relax is None:
            return [fit]
        supports = np.split(fit.coef.indices, fit.coef.indptr[1:-1])
        runs = itertools.groupby(range(len(supports)), key=lambda entry: frozenset(supports[entry].tolist()))
        refits = [refit(problem, fit, list(entries), self.relax, rows, warn=False) for _, entries in runs]
        tables: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in refits]) for name in PER_ALPHA}
        tables["coef"] = sparse.vstack([part.coef for part in refits], format="csr")
        count = len(self.relax)
        return [
            dataclasses.replace(fit, **{name: table[variant::count] for name, table in tables.items()})
            for variant in range(count)
        ]
