"""Time and memory on very large problems, and their growth with ten times the data. Needs Linux and 5 GB.

Each job runs in a new process on one thread, after a miniature of it has loaded the compiled kernels.
"""

import argparse
import re
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import soslasso as sl

from .peers import data
from .peers.environments import WORKSPACE
from .peers.report import markdown_table

VOXEL_MM = 2.5


@dataclass
class Job:
    """A path of 30 alphas down to 0.03 of the largest."""

    kind: str  # sos (logistic, on float32 subjects), lasso (float32) or sparse (lasso)
    rows: int
    columns: int
    subjects: int = 1
    words_per_row: int = 60
    mapped: bool = False

    def __str__(self) -> str:
        subjects = f"{self.subjects} x " * (self.kind == "sos")
        return f"{self.kind}, {subjects}{self.rows:,} x {self.columns:,}" + ", memory-mapped" * self.mapped


@dataclass
class Measurement:
    data_bytes: int
    entries: int
    set_seconds: float
    seconds: float  # building the sets included
    peak_bytes: int  # of the whole process, apart from mapped files
    added_bytes: int  # over the start of the job, when the data were loaded
    converged: bool


LARGE = [
    Job("sos", 200, 100_000, 30),
    Job("sos", 200, 100_000, 5, mapped=True),
    Job("lasso", 1_000, 250_000, mapped=True),
    Job("sparse", 100_000, 1_000_000, words_per_row=250),
]
GROWING = [Job("sos", 100, 5_000, 4), Job("lasso", 300, 10_000), Job("sparse", 10_000, 50_000)]


def simulate(job: Job, folder: Path) -> tuple[list[Any], list[np.ndarray]]:
    """Each subject's signal lies in 40 of the first 400 columns, which are neighbours in space."""
    rng, Xs, ys = np.random.default_rng(0), [], []
    for subject in range(job.subjects):
        if job.kind == "sparse":
            X = data.word_counts(rng, job.rows, job.columns, job.words_per_row)
        else:
            X = rng.standard_normal((job.rows, job.columns), np.float32)
        ys.append(data.response(rng, X[:, :400], "logistic" if job.kind == "sos" else "squared"))
        if job.mapped:
            np.save(file := folder / f"{job.columns}-{subject}.npy", X)
            X = np.load(file, mmap_mode="r")
        Xs.append(X)
    return Xs, ys


def fit(job: Job, Xs: list[Any], ys: list[np.ndarray], clock: Callable[[], float]) -> tuple[float, bool]:
    """Return the seconds that building the sets took, and whether the whole path converged."""
    grid = {"n_alphas": 30, "alpha_min_ratio": 0.03, "warn": False}
    if job.kind != "sos":
        return 0.0, bool(sl.path(Xs[0], ys[0], **grid).converged.all())
    side = int(np.ceil(job.columns ** (1 / 3)))
    voxels = VOXEL_MM * np.column_stack(np.unravel_index(np.arange(job.columns), (side,) * 3))
    shifts = np.random.default_rng(0).uniform(0, VOXEL_MM, (job.subjects, 3))  # no two share a lattice
    start = clock()
    sets = sl.Sets.from_coordinates([voxels + shift for shift in shifts], diameter=18, overlap=9)
    set_seconds = clock() - start
    path = sl.path(Xs, ys, sl.penalties.SOS(sets, 0.5), "logistic", standardize=True, **grid)
    return set_seconds, bool(path.converged.all())


def measure(job: Job, cpu_time: bool) -> Measurement:
    clock, process = time.thread_time if cpu_time else time.perf_counter, psutil.Process()

    def private_bytes() -> int:
        memory = process.memory_info()
        return memory.rss - memory.shared

    def watch() -> None:
        while not finished.wait(0.005):
            samples.append(private_bytes())

    WORKSPACE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORKSPACE) as folder:
        miniature = replace(job, rows=60, columns=500, subjects=min(job.subjects, 2))
        fit(miniature, *simulate(miniature, Path(folder)), clock)
        Xs, ys = simulate(job, Path(folder))
        samples, finished = [private_bytes()], threading.Event()
        threading.Thread(target=watch, daemon=True).start()
        with threadpool_limits(1):
            start = clock()
            set_seconds, converged = fit(job, Xs, ys, clock)
            seconds = clock() - start
        finished.set()
    size = sum(X.data.nbytes + X.indices.nbytes if job.kind == "sparse" else X.nbytes for X in Xs)
    entries, peak = sum(X.size for X in Xs), max(samples)
    return Measurement(size, entries, set_seconds, seconds, peak, peak - samples[0], converged)


def in_new_process(job: Job, cpu_time: bool) -> Measurement:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(measure, job, cpu_time).result()


def large_table(cpu_time: bool, pattern: str) -> str:
    rows = []
    for job in (job for job in LARGE if re.search(pattern, str(job))):
        run = in_new_process(job, cpu_time)
        size = [f"{run.entries / 1e6:,.0f} million", f"{run.data_bytes / 1e9:.2f}"]
        memory = [f"{run.peak_bytes / 1e9:.2f}", f"{run.peak_bytes / run.data_bytes:.2f}"]
        times = [f"{run.seconds:.1f}", f"{run.set_seconds:.1f}" if run.set_seconds else ""]
        rows.append([str(job), *size, *memory, *times, "yes" if run.converged else "**no**"])
    header = ["job", "entries", "data, GB", "peak, GB", "peak / data", "seconds", "on sets", "converged"]
    return markdown_table(header, rows)


def growth_table(cpu_time: bool, pattern: str) -> str:
    rows = []
    for job in (job for job in GROWING if re.search(pattern, str(job))):
        base = in_new_process(job, cpu_time)
        runs = {str(job): base}
        for axis in ("columns", "rows", "subjects")[: 3 if job.kind == "sos" else 2]:
            larger = replace(job, **{axis: 10 * getattr(job, axis)})
            if axis == "columns":
                larger.words_per_row *= 10  # the same density
            runs[f"... 10 times the {axis}"] = in_new_process(larger, cpu_time)
        for name, run in runs.items():
            memory, base_memory = (each.data_bytes + each.added_bytes for each in (run, base))
            times = [f"{run.seconds:.3g}", f"{run.seconds / base.seconds:.1f}"]
            sets = f"{run.set_seconds / base.set_seconds:.1f}" if base.set_seconds else ""
            sizes = [f"{memory / 1e6:.0f}", f"{memory / base_memory:.1f}"]
            rows.append([name, *times, sets, *sizes, "yes" if run.converged else "**no**"])
    header = ["job", "seconds", "growth", "of sets alone", "data and work, MB", "growth", "converged"]
    return markdown_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help="a regular expression for the jobs")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    for table in (growth_table, large_table):
        print(table(options.cpu_time, options.only), end="\n\n", flush=True)
    print("Each job is a path of 30 alphas down to 0.03 of the largest. Memory is sampled every 5 ms.")


if __name__ == "__main__":
    main()
