"""Times one entrant, in its own environment. Requests and replies are lines of JSON.

It first announces its version. A request with a `folder` loads and prepares a problem. Any other times it,
and gets two replies: the time, and then the answer (empty if the cap was reached).
"""

import contextlib
import dataclasses
import functools
import importlib
import importlib.metadata
import json
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from scipy import sparse

from .problem import Problem


class Stopwatch:
    """Times a call and interrupts it at a cap. The time that numba spends compiling does not count."""

    def __init__(self, cpu_time: bool) -> None:
        self.clock = time.process_time if cpu_time else time.perf_counter
        self.compiling, self._depth, self._capped = 0.0, 0, False
        signal.signal(signal.SIGALRM, self._check_deadline)

    def time(self, call: Callable[[], Any], cap: float) -> tuple[float, Any]:
        """Return the seconds that a run without compilation took and its result, or the cap and None."""
        compiled, self._deadline = self.compiling, self.clock() - self.compiling + cap
        try:
            with self._watching_numba():
                signal.setitimer(signal.ITIMER_REAL, cap, 0.05)
                start = self.clock()
                result = call()
                seconds = self.clock() - start
                signal.setitimer(signal.ITIMER_REAL, 0)
        except BaseException:  # compiled code may wrap the interruption in an error of its own
            if not self._capped:
                raise
        if self._capped:
            return cap, None
        return self.time(call, cap) if self.compiling - compiled > seconds / 20 else (seconds, result)

    def notify(self, event: Any) -> None:
        """numba calls this when it takes or releases its compiler's lock."""
        self._depth += 1 if event.is_start else -1
        if event.is_start and self._depth == 1:
            self._compiling_since = self.clock()
        elif self._depth == 0:
            self.compiling += self.clock() - self._compiling_since

    def _watching_numba(self) -> contextlib.AbstractContextManager:
        events = sys.modules.get("numba.core.event")
        if events is None:
            return contextlib.nullcontext()
        events.Listener.register(Stopwatch)
        return events.install_listener("numba:compiler_lock", self)

    def _check_deadline(self, *_: Any) -> None:
        if not self._depth and self.clock() - self.compiling >= self._deadline:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._capped = True
            raise KeyboardInterrupt


def encode(value: Any) -> Any:
    return np.asarray(value).tolist()


def write_coefficients(coef: Any, file: Path) -> dict[str, Any]:
    """The nonzero ones' rows, columns and values, end to end. JSON would take longer than the fit."""
    coef = sparse.coo_matrix(coef)
    np.array([coef.row, coef.col, coef.data], float).tofile(file)
    return {"file": str(file), "shape": coef.shape}


def main(name: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what an entrant prints is no reply

    def send(**reply: Any) -> None:
        print(json.dumps(reply, default=encode), file=replies, flush=True)

    adapter = importlib.import_module(f"benchmarks.peers.entrants.{name.replace('-', '_')}")
    warnings.simplefilter("ignore")  # accuracy is judged from the answers
    version = importlib.metadata.version(name)
    libraries = [library for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"]
    kernels = {f"{blas['internal_api']} {blas['version']} ({blas.get('architecture')})" for blas in libraries}
    send(version=version, blas=", ".join(sorted(kernels)))

    for request in map(json.loads, sys.stdin):
        stopwatch = Stopwatch(request["cpu_time"])
        if "folder" in request:
            folder = Path(request["folder"])
            problem = dataclasses.replace(Problem.load(folder), work=request["work"])
            start = stopwatch.clock()
            solve = adapter.prepare(problem, request["mode"])
            send(preparing=stopwatch.clock() - start)
            continue
        call = functools.partial(solve, request["tolerance"])
        fastest = np.inf
        for _ in range(request["repeats"]):
            seconds, answer = stopwatch.time(call, request["cap"])
            fastest = min(fastest, seconds)
            if answer is None:
                break
        send(seconds=fastest, compiling=stopwatch.compiling)
        if answer and "coef" in answer:
            answer["coef"] = write_coefficients(answer["coef"], folder / "answer")
        send(**answer or {})


if __name__ == "__main__":
    main(sys.argv[1])
