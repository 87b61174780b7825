"""The two kinds of work that resampling is made of: scoring paths, and fitting chosen models."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from soslasso.data import Rows
from soslasso.resampling.candidates import Candidate, Model
from soslasso.resampling.choice import Choice
from soslasso.resampling.executors.base import Arrays, Tick
from soslasso.resampling.metrics import task_losses
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import Splits
from soslasso.runtime.arrays import Floats
from soslasso.solvers import PathResult

_FIGURES = ("alpha", "objective", "gap", "n_iter", "converged")


class _Recent(threading.local):
    """What a thread's last fit was made on. It is not sent to other processes."""

    key: Hashable = None
    value: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Recent, ()

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if self.value is None or self.key != key:
            self.value = None  # so that two are never in memory at once
            self.key, self.value = key, make()
        return self.value


class _Training(NamedTuple):
    """A split, ready for one thread to fit any number of candidates to."""

    problem: Problem
    rows: Rows | None
    test: Rows


@dataclass(eq=False)
class Workload:
    """What all the pieces of one analysis share. Workers are sent it once.

    Attributes
    ----------
    candidates : their grids are equally long.
    relabel : gives each task's y for a labelling other than None, such as a permutation's number.
    measure : `measure(problem, rows, fit)` gives the held-out loss at each alpha, in place of the model's own.
    condensed : a problem and splits with the same losses and fewer rows, from `condense`.
    """

    problem: Problem
    candidates: Sequence[Candidate]
    splits: Splits
    relabel: Callable[[Any], Sequence[np.ndarray]] | None = None
    measure: Callable[[Problem, Rows, PathResult], Floats] | None = None
    condensed: tuple[Problem, Splits] | None = None
    _labelled: _Recent = field(default_factory=_Recent, init=False, repr=False)
    _training: _Recent = field(default_factory=_Recent, init=False, repr=False)

    def labelled(self, labelling: Hashable) -> Problem:
        """The problem under one labelling."""
        relabel = self.relabel
        if labelling is None or relabel is None:
            return self.problem
        return self._labelled.get(labelling, lambda: self.problem.relabelled(relabel(labelling)))

    def source(self, labelling: Hashable, losses_only: bool) -> tuple[Problem, Splits]:
        if losses_only and self.condensed and labelling is None:
            return self.condensed
        return self.labelled(labelling), self.splits

    def training(self, labelling: Hashable, split: int | None, losses_only: bool = False) -> _Training:
        """Fits that follow one another on the same split share its moments and copied columns."""
        problem, splits = self.source(labelling, losses_only)

        def prepare() -> _Training:
            if split is None:
                return _Training(problem.pinned(), None, [rows[:0] for rows in problem.all_rows()])
            train, test = splits.fold(split)
            return _Training(problem.pinned(train), train, test)

        return self._training.get((labelling, split, splits is self.splits), prepare)


def _table_rows(
    work: Workload, labelling: Hashable, split: int, candidate: int, losses_only: bool
) -> tuple[list[PathResult], list[Arrays]]:
    """Fit a candidate's paths on a split, and give their row of each table that the split serves."""
    problem, rows, _ = work.training(labelling, split, losses_only)
    fits = work.candidates[candidate].paths(problem, rows)
    common = {
        "candidate": np.array(candidate),
        "support": np.array([np.diff(fit.coef.indptr) for fit in fits]),
        "converged": np.array([fit.converged for fit in fits]),
        "eligible": np.array([work.candidates[candidate].eligible(problem, rows, fit) for fit in fits]),
    }
    table_rows = []
    for table, held, weights in work.source(labelling, losses_only)[1].held_out(split, problem):
        share = sum(own.sum() for own in weights)
        if work.measure is None:
            loss = np.array([task_losses(problem.training(rows), fit, held, weights).sum(axis=0) for fit in fits])
            loss /= share or 1.0
        else:
            loss = np.array([work.measure(problem, held, fit) for fit in fits])
        table_rows.append(common | {"table": np.array(table), "shares": np.array(share), "loss": loss})
    return fits, table_rows


def _stacked(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@dataclass(frozen=True)
class Scoring:
    """Paths, each a split and a candidate. The result has an entry for each table that each of them serves."""

    labelling: Hashable
    paths: tuple[tuple[int, int], ...]

    @property
    def n_fits(self) -> int:
        return len(self.paths)

    def compute(self, work: Workload, tick: Tick) -> Arrays:
        rows, n_short = [], 0
        for split, candidate in self.paths:
            found = _table_rows(work, self.labelling, split, candidate, losses_only=True)[1]
            n_short += bool((found[0]["eligible"] & ~found[0]["converged"]).any())
            rows += found
            tick()
        return _stacked(rows) | {"n_unconverged": np.array(n_short)}


@dataclass(frozen=True)
class Fitting:
    """Models, each a split (None for all the rows) and a choice, with their predictions of its test rows.

    If `scored`, there is one, and it is taken from its whole path, whose table row comes back too.
    If `on_stand_ins`, they are fitted to any condensed rows, and still predict the real ones.
    """

    labelling: Hashable
    models: tuple[tuple[int | None, Choice], ...]
    with_coef: bool = True
    scored: bool = False
    on_stand_ins: bool = False

    @property
    def n_fits(self) -> int:
        return len(self.models)

    def compute(self, work: Workload, tick: Tick) -> Arrays:
        models, arrays = [], {}
        for split, choice in self.models:
            problem, rows, test = work.training(self.labelling, split, self.on_stand_ins)
            fit = None
            if self.scored and split is not None:
                (fit,), table_rows = _table_rows(work, self.labelling, split, choice.candidate, losses_only=False)
                arrays = _stacked(table_rows)
            model = work.candidates[choice.candidate].model(problem, rows, choice.alpha, fit)
            if self.on_stand_ins and work.condensed and split is not None:
                problem, (rows, test) = work.labelled(self.labelling), work.splits.fold(split)
            model.margins = [margins[:, 0] for margins in problem.training(rows).margins(model, test)]
            models.append(model)
            tick()
        margins = [own for model in models for own in model.margins]
        coefs = [model.coef for model in models] if self.with_coef else []
        return arrays | {
            "figures": np.array([[getattr(model, name) for name in _FIGURES] for model in models], dtype=float),
            "intercept": np.array([model.intercept for model in models]),
            "margins": np.concatenate(margins),
            "n_margins": np.array([len(own) for own in margins]),
            "columns": np.concatenate([np.empty(0, np.int32), *(coef.indices for coef in coefs)]),
            "values": np.concatenate([np.empty(0), *(coef.data for coef in coefs)]),
            "n_values": np.array([model.coef.nnz * self.with_coef for model in models]),
            "n_unconverged": np.array(sum(not model.converged for model in models)),
        }

    def unpack(self, arrays: Arrays, n_coefficients: int) -> Iterator[Model]:
        """The models, from what `compute` returned."""
        margins = np.split(arrays["margins"], arrays["n_margins"].cumsum()[:-1])
        edges = arrays["n_values"].cumsum()[:-1]
        columns, values = np.split(arrays["columns"], edges), np.split(arrays["values"], edges)
        for at, intercept in enumerate(arrays["intercept"]):
            coef = sparse.csr_array((values[at], columns[at], [0, len(values[at])]), shape=(1, n_coefficients))
            alpha, objective, gap, n_iter, converged = arrays["figures"][at].tolist()
            own = margins[at * len(intercept) : (at + 1) * len(intercept)]
            yield Model(coef, intercept, alpha, objective, gap, int(n_iter), bool(converged), own)
