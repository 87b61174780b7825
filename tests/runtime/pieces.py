"""Pieces for the executors' tests. Workers import this file."""

import os
import signal
import time
from dataclasses import dataclass

import numpy as np

WORK = {"X": np.random.default_rng(0).standard_normal((40, 300))}


@dataclass(frozen=True)
class Product:
    row: int
    seconds: float = 0
    n_fits = 2

    def compute(self, work, tick):
        for _ in range(self.n_fits):
            time.sleep(self.seconds / self.n_fits)
            tick()
        return {"product": work["X"] @ work["X"][self.row], "process": os.getpid(), "ended": time.time()}


@dataclass(frozen=True)
class Failing:
    n_fits = 1

    def compute(self, work, tick):
        raise ValueError("This piece is wrong.")


@dataclass(frozen=True)
class Fatal:
    n_fits = 1

    def compute(self, work, tick):
        os.kill(os.getpid(), signal.SIGKILL)


def fetched_names():
    from soslasso.resampling.executors import cluster

    return list(cluster._fetched)


def run(executor, rows, seconds=0, on_result=lambda count: None):
    """The results of some products, which must be right, in order, and counted once each."""
    counts, results = [], []
    pieces = [Product(row, seconds) for row in rows]
    for piece, result in zip(pieces, executor.results(pieces, counts.append), strict=True):
        np.testing.assert_array_equal(result["product"], executor.work["X"] @ executor.work["X"][piece.row])
        results.append(result)
        on_result(len(results))
    assert sum(counts) == 2 * len(pieces)
    return results
