"""Time a lasso path on simulated PLINK files. Needs Linux, and with the peers 20 GB of disk and of memory."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import soslasso as sl

from .cohort import Cohort
from .runs import run_ours, run_peer, write_alphas

MAIN = Cohort(50_000, 200_000)
MEMORY_LIMIT = 2_000_000_000


def whole_analysis(folder: Path, *, status: bool) -> dict[str, Any]:
    """`soslasso fit`, with its defaults. A `status` makes cases of the top fifth."""
    y = np.loadtxt(folder / "y.txt")
    people = pd.DataFrame(
        {"IID": [f"p{i}" for i in range(len(y))], "y": 1 + (y > np.quantile(y, 0.8)) if status else y}
    )
    started = time.perf_counter(), time.process_time()
    fit = sl.fit_table(folder / "cohort.bed", "y", samples=people, out=folder / "results")
    seconds = {"wall": time.perf_counter() - started[0], "cpu": time.process_time() - started[1]}
    return seconds | {"active": len(fit.selected), fit.summary["metric"]: fit.test_score}


RUNS: dict[str, tuple[Cohort, Callable[[Path], dict[str, Any]]]] = {
    "one-core": (MAIN, lambda folder: run_ours(folder, 1)),
    "two-cores": (MAIN, lambda folder: run_ours(folder, 2)),
    "fewer-people": (Cohort(12_500, 200_000), lambda folder: run_ours(folder, 2)),
    "fewer-variants": (Cohort(50_000, 50_000), lambda folder: run_ours(folder, 2)),
    "missing-calls": (Cohort(50_000, 200_000, 0.01), lambda folder: run_ours(folder, 2)),
    "memory-limit": (MAIN, lambda folder: run_ours(folder, 2, "--limit", MEMORY_LIMIT)),
    "command": (MAIN, lambda folder: whole_analysis(folder, status=False)),
    "command-status": (MAIN, lambda folder: whole_analysis(folder, status=True)),
    "bigstatsr": (MAIN, lambda folder: run_peer("bigstatsr", folder, 1)),
    "adelie": (MAIN, lambda folder: run_peer("adelie", folder, 1)),
    "adelie-two-cores": (MAIN, lambda folder: run_peer("adelie", folder, 2)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"by default all of {', '.join(RUNS)}")
    parser.add_argument("--prepare", action="store_true", help="only write the cohorts and their alphas")
    given = parser.parse_args()
    if unknown := set(given.runs) - set(RUNS):
        parser.error(f"there is no run {unknown.pop()!r}")
    for name in given.runs or RUNS:
        cohort, run = RUNS[name]
        write_alphas(folder := cohort.write())
        if not given.prepare:
            print(f"{name}:", ", ".join(f"{key} {value:.7g}" for key, value in run(folder).items()), flush=True)


if __name__ == "__main__":
    main()
