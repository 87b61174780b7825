"""Stepping over alphas where the path is nearly straight, and filling them in by interpolation.

A mixture of two alphas' dual points is feasible between them, and a mixture of their margins needs no pass over X.
So such a fit costs one evaluation of the loss, and its gap is of second order in the path's bend. It is kept only if
that gap is within the goal, and it is then certified like any other.
"""

from typing import Any, NamedTuple

import numpy as np

from soslasso.losses.evaluate import Response, evaluate_part
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.prox_newton.advance import mismatch
from soslasso.solvers.prox_newton.workspace import PartRecord, RowVectors, RunInput, RunOutput
from soslasso.solvers.terms.base import WEIGHT


class _Solved(NamedTuple):
    """`conjugate` is the penalty's at the dual point, and `room` is the gap that interpolating may add."""

    at: int
    alpha: float
    margin: Floats
    objective: float
    conjugate: float
    room: float


class Skipper:
    """Chooses the alphas that one part solves in one run."""

    def __init__(self, part: PartRecord, response: Response, rows: RowVectors, run: RunInput, out: RunOutput) -> None:
        self._part, self._response, self._rows, self._run, self._out = part, response, rows, run, out
        self._own = slice(part["lo"], part["hi"])
        self._last: _Solved | None = None
        self._before: _Solved | None = None
        self._bend, self._caution = np.nan, heuristics.SKIP_CAUTION

    def move_on(self) -> None:
        """Take in the alpha just solved, fill in any that it stepped over, and set the next to solve."""
        part, last, now = self._part, self._last, self._solved()
        if last and not all(self._fill(at, last, now) for at in range(last.at + 1, now.at)):
            self._out.coef[self._in_use()[0], last.at + 1 : now.at + 1] = 0.0
            self._caution *= heuristics.SKIP_SETBACK
            part["at"], part["previous"] = last.at + 1, last.at
            return
        before, self._before, self._last = self._before, last, now
        if last and before:
            self._bend = np.fmax(self._measure_bend(before, last, now), heuristics.BEND_DECAY * self._bend)
            self._choose_next(now)

    def _in_use(self) -> tuple[Ints, Floats]:
        """The part's rows of the coefficients, and their weights in the penalty."""
        columns = slice(self._part["first"], self._part["last"])
        used = self._out.slot[columns].nonzero()[0]
        return self._out.slot[columns][used], self._run.traits[WEIGHT, columns][used]

    def _penalty(self, at: int) -> float:
        (slots, weights), ratio = self._in_use(), self._run.ratio
        size = np.abs(self._out.coef[slots, at])
        return self._run.alphas[at] * (weights @ (size * (ratio + 0.5 * (1 - ratio) * size)))

    def _solved(self) -> _Solved:
        part, run, own, at = self._part, self._run, self._own, int(self._part["previous"])
        margin, penalty = self._rows.margin[own] - self._response.offset[own], self._penalty(at)
        objective, conjugate = part["loss"] + penalty, float(self._out.dual[at, own] @ margin) - penalty
        room = heuristics.SKIP_LEEWAY * run.least_relative * objective - part["error"]
        return _Solved(at, run.alphas[at], margin, objective, conjugate, room)

    def _measure_bend(self, before: _Solved, last: _Solved, now: _Solved) -> float:
        """The gap in the middle of a span of alpha, over its fourth power or, by tangent planes, its square."""
        curvature, slope = self._rows.local.diagonal[self._own], (now.margin - last.margin) / (now.alpha - last.alpha)
        if self._run.own_dual:
            return float(curvature @ slope**2) / (8 * heuristics.SKIP_CAUTION)  # this much is no guess
        slope -= (last.margin - before.margin) / (last.alpha - before.alpha)
        return float(curvature @ slope**2) / (4 * (now.alpha - before.alpha)) ** 2

    def _choose_next(self, now: _Solved) -> None:
        """Go as far as the bend allows. If no skip is near, leave the kernel alone until one may be."""
        part, run = self._part, self._run
        with np.errstate(all="ignore"):
            span = (max(now.room, 0.0) / (self._caution * self._bend)) ** (0.5 if run.own_dual else 0.25)
        ahead = run.alphas[now.at :]
        wanted = np.logical_and.accumulate(~run.rough[now.at :])
        within = wanted & (ahead > max(now.alpha - span, heuristics.SKIP_FALL * now.alpha))
        part["at"] = now.at + max(int(within.sum()) - 1, 1)
        wait = np.count_nonzero(ahead[:-2] - ahead[2:] > span)
        if wait > heuristics.SHORTEST_WAIT:
            part["skipping"], part["wake"], part["at"] = False, now.at + wait, now.at + 1
            self._before = self._last = None
            self._bend = np.nan

    def _fill(self, at: int, start: _Solved, end: _Solved) -> bool:
        """Interpolate at one alpha. Return whether that is close enough."""
        part, out, own, response = self._part, self._out, self._own, self._response
        share = (start.alpha - self._run.alphas[at]) / (start.alpha - end.alpha)

        def mix(first: Floats | float, second: Floats | float) -> Any:
            mixed = np.subtract(second, first)
            mixed *= share
            mixed += first
            return mixed

        slots, local, margin = self._in_use()[0], response.blank(), mix(start.margin, end.margin)
        out.coef[slots, at] = mix(out.coef[slots, start.at], out.coef[slots, end.at])
        out.dual[at, own] = mix(out.dual[start.at, own], out.dual[end.at, own])
        out.tangent[at] = mix(out.tangent[start.at], out.tangent[end.at])  # the dual is concave, so it is no less
        np.add(margin, response.offset[own], out=self._rows.trial[own])
        out.loss[at] = evaluate_part(response, own.start, own.stop, self._rows.trial, local)
        gap = self._penalty(at)
        if self._run.own_dual:
            gap += out.loss[at] - mix(start.objective, end.objective)
        else:
            gap += (
                mix(start.conjugate, end.conjugate) - out.dual[at, own] @ margin + mismatch(part, local, out.dual[at])
            )
        return gap <= min(start.room, end.room)
