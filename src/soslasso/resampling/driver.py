"""The one loop over folds: tune on the inner ones, test on the outer ones, and tune a final model."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.resampling.candidates import Candidate, Model
from soslasso.resampling.choice import Choice, CVResult
from soslasso.resampling.executors.base import Advance, Arrays, Executor, Piece
from soslasso.resampling.executors.threads import Threads
from soslasso.resampling.folds import Fold
from soslasso.resampling.pieces import Fitting, Scoring, Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import GivenFolds
from soslasso.runtime.arrays import Floats
from soslasso.runtime.progress import progress
from soslasso.runtime.threads import one_blas_thread

# Permutations are many, so their paths go in batches, which take fewer messages and files.
_BATCH = 64
# With fewer values in X, a fit is mostly Python, and threads only wait for each other.
_FEW_VALUES = 2**15
_TABLE_FIELDS = [field.name for field in dataclasses.fields(CVResult)]


@dataclass(frozen=True)
class NestedFit:
    """Nested cross-validation under one labelling.

    Attributes
    ----------
    choices, models : one for each test fold, tuned and fitted without it.
    margins : each task's linear predictors, rows x outputs, from models that never saw the row.
    table : the test folds' losses, from which to choose the final model.
    """

    choices: list[Choice]
    models: list[Model]
    margins: list[Floats]
    table: CVResult


def _tables(results: Iterable[Arrays]) -> dict[int, CVResult]:
    """Sort the entries of pieces, which come in the order of their splits, into their tables."""
    entries: dict[int, dict[int, list[tuple[Arrays, int]]]] = defaultdict(lambda: defaultdict(list))
    for arrays in results:
        for at in arrays["shares"].nonzero()[0].tolist():
            entries[int(arrays["table"][at])][int(arrays["candidate"][at])].append((arrays, at))
    tables = {}
    for table, by_candidate in entries.items():
        columns = [by_candidate[candidate] for candidate in sorted(by_candidate)]
        fields = {
            name: [np.array([arrays[name][at] for arrays, at in column]) for column in columns]
            for name in _TABLE_FIELDS
        }
        shares = fields.pop("shares")[0]
        tables[table] = CVResult(**{name: np.hstack(parts) for name, parts in fields.items()}, shares=shares)
    return tables


class Driver:
    """Cuts the executor's `Workload` into pieces, and puts their results together.

    `rule` is as for `choose`, and `advance` is told of each fit. It counts `n_fits` and `n_unconverged`.
    """

    def __init__(self, executor: Executor, advance: Advance = lambda n_fits: None, rule: str = "min") -> None:
        self.work: Workload = executor.work
        self._executor, self._advance, self._rule = executor, advance, rule
        self.n_fits = self.n_unconverged = 0

    def results(self, pieces: Sequence[Piece]) -> Iterator[Arrays]:
        """The results of any pieces, in order. Each has `n_unconverged`."""
        for piece, arrays in zip(pieces, self._executor.results(pieces, self._advance), strict=True):
            self.n_fits += piece.n_fits
            self.n_unconverged += int(arrays["n_unconverged"])
            yield arrays

    def _paths(self, splits: range) -> list[tuple[int, int]]:
        """Split by split, so that a worker's next candidate finds the columns ready."""
        return list(itertools.product(splits, range(len(self.work.candidates))))

    def table(self, labelling: Hashable = None) -> CVResult:
        """Plain cross-validation: every candidate's loss on each test fold."""
        n_outer = self.work.splits.n_outer
        return _tables(self.results([Scoring(labelling, (path,)) for path in self._paths(range(n_outer))]))[n_outer]

    def fit(self, requests: Sequence[tuple[Hashable, int | None, Choice]]) -> Iterator[Model]:
        """A model for each distinct labelling, split (None for all the rows) and choice."""
        return self.models([Fitting(labelling, ((split, choice),)) for labelling, split, choice in requests])

    def models(self, pieces: Sequence[Fitting]) -> Iterator[Model]:
        """Those that these pieces fit, in order."""
        for piece, arrays in zip(pieces, self.results(pieces), strict=True):
            yield from piece.unpack(arrays, self.work.problem.n_coefficients)

    def pooled(self, models: Iterable[Model]) -> list[Floats]:
        """Each task's held-out margins, in the order of its rows, from a model for each test fold.

        A row that several folds hold out gets their mean, and one that none does gets NaN.
        """
        problem = self.work.problem
        totals = [np.zeros((n_rows, problem.n_outputs)) for n_rows in problem.n_rows]
        counts = [np.zeros((n_rows, 1)) for n_rows in problem.n_rows]
        for split, model in enumerate(models):
            for task, rows in enumerate(self.work.splits.fold(split).test):
                totals[task][rows] += model.margins[task]
                counts[task][rows] += 1
        return [total / np.where(count > 0, count, np.nan) for total, count in zip(totals, counts, strict=True)]

    def _tune(self, labellings: Sequence[Hashable], batch: int) -> list[list[Choice]]:
        """For each labelling, the model for each test fold. With no inner splits there is nothing to choose."""
        splits = self.work.splits
        paths = self._paths(range(splits.n_outer, len(splits)))
        if not paths:
            return [[Choice(0, len(self.work.candidates[0].grid) - 1)] * splits.n_outer for _ in labellings]
        batches = [tuple(paths[start : start + batch]) for start in range(0, len(paths), batch)]
        results = self.results([Scoring(labelling, own) for labelling in labellings for own in batches])
        chosen = []
        for own_results in zip(*[results] * len(batches), strict=True):
            tables = _tables(own_results)
            chosen.append([tables[fold].choose(self._rule) for fold in range(splits.n_outer)])
        return chosen

    def nested(self, labelling: Hashable = None) -> NestedFit:
        """Test the whole procedure of tuning and fitting, and score every candidate for the final choice."""
        work, n_outer = self.work, self.work.splits.n_outer
        (choices,) = self._tune([labelling], batch=1)
        pieces: list[Scoring | Fitting] = []
        for split, candidate in self._paths(range(n_outer)):
            is_chosen = candidate == choices[split].candidate
            # The chosen model lies on a path that is needed anyway, unless stand-in rows give that for less.
            if is_chosen:
                pieces.append(Fitting(labelling, ((split, choices[split]),), scored=not work.condensed))
            if work.condensed or not is_chosen:
                pieces.append(Scoring(labelling, ((split, candidate),)))
        results, models = list(self.results(pieces)), list[Model]()
        for piece, arrays in zip(pieces, results, strict=True):
            if isinstance(piece, Fitting):
                models += piece.unpack(arrays, work.problem.n_coefficients)
        table = _tables(arrays for arrays in results if "table" in arrays)[n_outer]
        return NestedFit(choices, models, self.pooled(models), table)

    def permuted(self, labellings: Sequence[Hashable]) -> Iterator[list[Floats]]:
        """The held-out margins of `nested`, and nothing else, for each of many labellings."""
        chosen = zip(labellings, self._tune(labellings, _BATCH if len(labellings) > 1 else 1), strict=True)
        pieces = [Fitting(labelling, tuple(enumerate(choices)), with_coef=False) for labelling, choices in chosen]
        for piece, arrays in zip(pieces, self.results(pieces), strict=True):
            yield self.pooled(list(piece.unpack(arrays, self.work.problem.n_coefficients)))


def count_fits(work: Workload, *, permuted: bool = False) -> int:
    """How many fits `nested` makes, or `permuted` for each labelling."""
    n_paths, n_outer = len(work.splits) * len(work.candidates), work.splits.n_outer
    if permuted:
        return n_paths - n_outer * len(work.candidates) + n_outer
    return n_paths + n_outer * bool(work.condensed)


def threads_for(work: Workload, n_jobs: int | None) -> Threads:
    """The executor for work that is over in seconds, or whose data are too large to copy."""
    few = sum(storage.size for storage in work.problem.storages) < _FEW_VALUES
    return Threads(work, None if few else n_jobs)


def tuning_table(
    problem: Problem, folds: Sequence[Fold], candidates: Sequence[Candidate], n_jobs: int | None, measure: Any = None
) -> CVResult:
    """Score every candidate on every fold, on threads. Folds whose test rows all have weight zero are left out."""
    weights = problem.sample_weight
    folds = [fold for fold in folds if any(own[rows].any() for own, rows in zip(weights, fold.test, strict=True))]
    if not folds:
        raise ValueError("No fold holds out a row with a positive weight.")
    work = Workload(problem, candidates, GivenFolds(folds), measure=measure)
    with (
        progress("Cross-validating", len(folds) * len(candidates)) as advance,
        one_blas_thread(),
        threads_for(work, n_jobs) as executor,
    ):
        return Driver(executor, advance).table()


def held_out_margins(work: Workload, choice: Choice, n_jobs: int | None) -> list[Floats]:
    """Fit one choice on every fold, on threads, and pool its margins on the rows that each holds out."""
    splits = range(work.splits.n_outer)
    pieces = [Fitting(None, ((split, choice),), with_coef=False, on_stand_ins=True) for split in splits]
    with progress("Predicting", len(pieces)) as advance, one_blas_thread(), threads_for(work, n_jobs) as executor:
        driver = Driver(executor, advance)
        return driver.pooled(driver.models(pieces))
