"""Races the entrants on one problem: soslasso at its default, and each peer at its loosest accurate tolerance."""

import json
import math
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from . import scoring
from .client import Worker
from .entrants import Entrant
from .environments import WORKSPACE, Unavailable
from .problem import Problem

LONGEST_RUN = 120  # seconds; the cap of whatever is not racing other peers
SHORTEST_CAP = 0.3
SHORT_RUN = 0.5  # a shorter run is repeated, and the least time counts
LATE_IMPORTS = 5.0  # seconds that a first run may spend on them, in an entrant that loads its code on first use
REPEAT_FOR = 0.05


@dataclass
class Result:
    """`status` is accurate, capped (`seconds` is a bound), inaccurate (at every tolerance) or failed."""

    status: str
    seconds: float = math.inf
    tolerance: float = 0.0
    mode: str = ""
    note: str = ""
    objectives: np.ndarray | None = None


class Race:
    """One problem's runs.

    What the search learns is kept under `.bench/`: the best objectives, and for each peer and mode the
    tolerance it stopped at and its time. Looser ones were inaccurate, so the next search starts there.
    """

    def __init__(self, name: str, problem: Problem, folder: Path, cap: float, patience: float) -> None:
        self.problem, self.folder, self.cap, self.patience = problem, folder, cap, patience
        # Cross-validation runs at the tolerance that is accurate on the whole data's path.
        self.judged = replace(problem, work="path") if problem.work == "cv" else problem
        self.null = scoring.null_objective(self.judged)
        self.fastest_peer = math.inf
        self._draws: np.ndarray | None = None
        identity = repr((problem.y.round(6).sum(), problem.y[:9], problem.alphas, problem.bound, problem.X.shape))
        self._file = WORKSPACE / "memory" / f"{name}-{zlib.crc32(identity.encode()):08x}.json"
        self._memory = json.loads(self._file.read_text()) if self._file.exists() else {}
        problem.save(folder)

    def run(self, workers: list[Worker]) -> dict[str, Result]:
        """Each entrant's result in its best mode."""
        results = {}
        for worker, mode in self._running_order(workers):
            name = worker.entrant.name
            try:
                result = self._search(worker, mode, self._untried(worker, mode))
            except Unavailable as error:
                result = Result("failed", note=str(error))
            _log(name, result)
            if name != "soslasso" and result.status != "failed":
                self._memory[_key(worker, mode)] = [result.tolerance, result.status, min(result.seconds, 1e9)]
            if worker.entrant.is_peer and result.status == "accurate":
                self.fastest_peer = min(self.fastest_peer, result.seconds)
            results[name] = min(results.get(name, result), result, key=_rank)
        self._file.parent.mkdir(exist_ok=True)
        self._file.write_text(json.dumps(self._memory))
        # A late entrant may have lowered the best objectives beyond what an earlier one reached.
        if any(result.status == "accurate" and not self._is_accurate(result) for result in results.values()):
            self.fastest_peer = math.inf
            return self.run(workers)
        return results

    def _running_order(self, workers: list[Worker]) -> list[tuple[Worker, str]]:
        """The fastest peer first, so that it caps the others. A mode clearly beaten by another is dropped."""
        order = []
        for worker in workers:
            known = {mode: self._memory.get(_key(worker, mode)) for mode in worker.entrant.modes(self.problem)}
            best = min((past[2] for past in known.values() if past and past[1] == "accurate"), default=math.inf)
            for mode, past in known.items():
                if not past or past[2] <= 1.25 * best:
                    expected = past[2] if past and past[1] == "accurate" else math.inf
                    order.append((expected if worker.entrant.is_peer else 0, worker, mode))
        return [(worker, mode) for _, worker, mode in sorted(order, key=lambda entry: entry[0])]

    def _untried(self, worker: Worker, mode: str) -> list[float]:
        loosest = self._memory.get(_key(worker, mode), [math.inf])[0]
        return [tolerance for tolerance in worker.entrant.tolerances(self.problem) if tolerance <= loosest]

    def _search(self, worker: Worker, mode: str, tolerances: list[float]) -> Result:
        if self.problem.work == "posterior":
            return self._sample(worker, mode)
        for tolerance in tolerances:
            result = self._attempt(worker, mode, tolerance)
            if result.status != "inaccurate":
                break
        if result.status != "accurate":
            return result
        job, cap = (self.folder, self.problem.work, mode), self._cap(worker.entrant)
        if self.problem.work == "cv":
            result.seconds, answer = worker.run(job, tolerance, cap, 1)
            if not answer:
                return replace(result, status="capped")
            result.note = f"chose alpha {np.abs(self.problem.alphas - answer['chosen']).argmin() + 1}"
        before, short = math.inf, SHORT_RUN + LATE_IMPORTS * worker.entrant.compiles
        while result.seconds < min(short, 0.8 * before):  # a worker that is still warming up gets more runs
            before, repeats = result.seconds, min(math.ceil(REPEAT_FOR / result.seconds), 200)
            result.seconds = min(result.seconds, worker.run(job, tolerance, 2 * cap, repeats)[0])
        return result

    def _attempt(self, worker: Worker, mode: str, tolerance: float) -> Result:
        seconds, answer = worker.run((self.folder, self.judged.work, mode), tolerance, self._cap(worker.entrant), 1)
        if not answer:
            return Result("capped", seconds, tolerance, mode)
        result = Result("accurate", seconds, tolerance, mode, objectives=_objectives(self.judged, answer))
        self._memory["best"] = np.fmin(self._memory.get("best", math.inf), result.objectives).tolist()
        if self._is_accurate(result):
            return result
        if worker.entrant.is_peer and seconds > self.patience * self.fastest_peer:  # a tighter run would take longer
            return replace(result, status="capped")
        return replace(result, status="inaccurate", seconds=math.inf)

    def _is_accurate(self, result: Result) -> bool:
        if result.objectives is None:
            return True
        return scoring.is_accurate(self.problem, (result.objectives - self._memory["best"]) / self.null)

    def _cap(self, entrant: Entrant) -> float:
        if not entrant.is_peer:
            return LONGEST_RUN
        return min(self.cap, max(self.patience * self.fastest_peer, SHORTEST_CAP))

    def _sample(self, worker: Worker, mode: str) -> Result:
        """Seconds per 1,000 effective draws of the slowest coefficient. Samplers must agree on the means."""
        seconds, answer = worker.run((self.folder, "posterior", mode), 0, LONGEST_RUN, 1)
        if not answer:
            return Result("failed", mode=mode, note="its draws did not arrive in time")
        draws = np.array(answer["draws"])
        self._draws = draws if self._draws is None else self._draws
        if not scoring.same_means(draws, self._draws):
            return Result("inaccurate", mode=mode)
        effective = scoring.least_effective_size(draws)
        return Result("accurate", 1000 * seconds / effective, mode=mode, note=f"{effective:.0f} effective draws")


def _objectives(problem: Problem, answer: dict[str, Any]) -> np.ndarray:
    alphas = np.array([answer["chosen"]]) if problem.work == "ridge-cv" else problem.alphas
    expected, sent = 1 if alphas is None else len(alphas), answer["coef"]
    if sent["shape"][0] != expected:  # it gave up part of the way
        return np.full(expected, math.inf)
    rows, columns, values = np.fromfile(sent["file"]).reshape(3, -1)
    coef = sparse.csr_array((values, (rows.astype(int), columns.astype(int))), shape=sent["shape"])
    intercept = np.zeros(expected) if answer.get("intercept") is None else np.array(answer["intercept"], float)
    return scoring.objectives(problem, coef, intercept, alphas)


def _key(worker: Worker, mode: str) -> str:
    return f"{worker.entrant.name} {worker.about['version']} {mode}"


def _rank(result: Result) -> tuple[float, bool]:
    return result.seconds, result.status != "accurate"


def _log(name: str, result: Result) -> None:
    time = f"{result.seconds:9.3g} s  tolerance {result.tolerance:<6g}"
    print(f"  {name:13}{result.mode:16}{result.status:11}{time} {result.note}", file=sys.stderr)
