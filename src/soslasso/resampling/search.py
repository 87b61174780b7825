"""Tuning on one set of folds, and the model that each rule then gives on all the rows."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from soslasso.penalties import Penalty
from soslasso.resampling.candidates import gentler_penalties
from soslasso.resampling.choice import Choice, CVResult
from soslasso.resampling.condense import condense
from soslasso.resampling.driver import held_out_margins, tuning_table
from soslasso.resampling.folds import Fold
from soslasso.resampling.grids import Grid
from soslasso.resampling.pieces import Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import GivenFolds
from soslasso.resampling.two_stage import StagedCandidate, adapt, refit
from soslasso.runtime.arrays import Floats
from soslasso.solvers import PathResult


def fit_alone(problem: Problem, path: PathResult, index: int, max_size: int | None) -> PathResult:
    """One entry of a path fitted alone, which takes it to rounding."""
    alpha = path.alphas[index]
    # From alpha_max up, a nonconvex fit that is given a start could leap from it.
    start = None if alpha >= path.alpha_max else np.concatenate(path.task_coef(index), axis=None)
    fit = problem.path(path.penalty, alphas=[alpha], coef_init=start)
    # The last digits can let in a feature that was on the point of entering.
    return fit if max_size is None or fit.size[0] <= max_size else path.part(slice(index, index + 1))


@dataclasses.dataclass
class _Contender:
    """A candidate, its penalty as `adapted` to all the rows, and as much of its `path` on them as is known."""

    candidate: StagedCandidate
    adapted: Penalty
    path: PathResult | None = None


class Chosen(NamedTuple):
    """A rule's model on all the rows: its one `fit`, and any `path` that led down to its `alpha`."""

    fit: PathResult
    alpha: float
    path: PathResult | None
    penalty: Penalty
    relax: float | None
    loss: float


class Search:
    """Cross-validates every penalty, on the grid that `grid_for(problem, penalty)` gives it.

    Attributes
    ----------
    table : its candidates are the penalties crossed with the values of `relax`.
    alphas : candidates x alphas. A grid that `max_size` cut shorter than another repeats its last alpha.
    stopped_early : whether `max_size` cut any.
    """

    def __init__(
        self, problem: Problem, folds: Sequence[Fold], penalties: Sequence[Penalty],
        grid_for: Callable[[Problem, Penalty], Grid], *, n_jobs: int | None, max_size: int | None,
        relax: Sequence[float] | None = None, adaptive: float | None = None, measure: Any = None,
    ) -> None:  # fmt: skip
        if not penalties:
            raise ValueError("The list of penalties, or of l1_ratio, is empty.")
        self._grid_for, self._n_jobs, self._max_size = grid_for, n_jobs, max_size
        self._relax, self._adaptive, self._measure = relax, adaptive, measure
        self._shares: Sequence[float | None] = [None] if relax is None else relax
        self._real = problem, GivenFolds(folds)
        self._condensed = condense(*self._real, n_jobs) if measure is None else None  # a scorer needs the real rows
        self._problem, self._splits = self._condensed or self._real
        self._contenders, self.table = self._best_table(list(penalties))
        self.alphas = np.repeat([own.candidate.grid.values for own in self._contenders], len(self._shares), axis=0)
        self.stopped_early = any(own.path and own.path.stopped_early for own in self._contenders)

    def _contender(self, penalty: Penalty) -> _Contender:
        adapted = adapt(self._problem, penalty, self._adaptive)
        grid, path = self._grid_for(self._problem, adapted), None
        if self._max_size is not None:  # the limit is on the final model, so its path says how far the folds go
            path = self._problem.path(adapted, warn=False, max_size=self._max_size, **grid.options())
            grid = dataclasses.replace(grid, values=path.alphas)
        return _Contender(StagedCandidate(penalty, grid, self._adaptive, self._relax), adapted, path)

    def _tabulate(self, penalties: Sequence[Penalty]) -> tuple[list[_Contender], CVResult]:
        contenders = [self._contender(penalty) for penalty in penalties]
        longest = max(len(own.candidate.grid) for own in contenders)
        for own in contenders:
            own.candidate = dataclasses.replace(own.candidate, grid=own.candidate.grid.padded(longest))
        candidates = [own.candidate for own in contenders]
        return contenders, tuning_table(self._problem, self._splits.folds, candidates, self._n_jobs, self._measure)

    def _best_table(self, penalties: list[Penalty]) -> tuple[list[_Contender], CVResult]:
        """Search again at a larger gamma, if it was left open and separated classes cut the search short."""
        best = self._tabulate(penalties)
        if best[1].eligible.all():
            return best
        place = best[1].choose().candidate // len(self._shares)
        for gentler in gentler_penalties(self._problem, penalties[place]):
            if not best[1].cut_short(best[1].choose()):
                break
            penalties[place] = gentler
            best = min(best, self._tabulate(penalties), key=lambda own: own[1].loss_of(own[1].choose()))
        return best

    def _variant(self, choice: Choice) -> tuple[_Contender, float | None]:
        place, share = divmod(choice.candidate, len(self._shares))
        return self._contenders[place], self._shares[share]

    def _path_down_to(self, contender: _Contender, index: int) -> PathResult:
        problem, candidate = self._problem, contender.candidate
        if contender.path is None or len(contender.path.alphas) <= index:
            contender.path = problem.path(contender.adapted, warn=False, **candidate.grid.options(slice(index + 1)))
        return contender.path.part(slice(candidate.settle(problem, None, contender.path, index) + 1))

    def model(self, choice: Choice, *, with_path: bool) -> Chosen:
        """Fit a choice to all the rows. Ask for the smallest alpha first, so that the others can share its path."""
        problem, (contender, share) = self._problem, self._variant(choice)
        candidate, path = contender.candidate, contender.path
        if with_path or path or candidate.jumps(problem):
            path = self._path_down_to(contender, choice.alpha)
            fit = fit_alone(problem, path, len(path.alphas) - 1, self._max_size)
        else:
            fit = problem.path(contender.adapted, alphas=candidate.grid.values[[choice.alpha]])
        relaxed = fit if share is None else refit(problem, fit, [0], [share])
        return Chosen(relaxed, float(fit.alphas[0]), path, candidate.penalty, share, self.table.loss_of(choice))

    def held_out(self, choice: Choice) -> list[Floats]:
        """Each task's linear predictors, rows x outputs, from the fits of a choice that never saw the row.

        The folds are fitted again at that one alpha, since keeping all their paths could take any amount of memory.
        """
        (contender, share), (problem, splits) = self._variant(choice), self._real
        candidate = contender.candidate.alone(self._problem, choice.alpha, share)
        work = Workload(problem, [candidate], splits, condensed=self._condensed)
        return held_out_margins(work, Choice(0, 0), self._n_jobs)
