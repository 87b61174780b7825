"""One timed path by each program, in a process of its own. Their files are in memory, and converted beforehand."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from bed_reader import open_bed

import soslasso as sl

from ..peers.environments import ROOT, python_environment, r_environment, with_threads

HERE = Path(__file__).parent
ACTIVE = 2200  # the default grid is followed until the next model would have more variants


def write_alphas(folder: Path) -> None:
    if not (folder / "alphas.txt").exists():
        fit = sl.path(
            sl.Genotypes(folder / "cohort.bed"), np.loadtxt(folder / "y.txt"), standardize=True, max_size=ACTIVE
        )
        np.savetxt(folder / "alphas.txt", fit.alphas)


def write_counts(folder: Path) -> None:
    """A byte for each call, which bigstatsr maps and from which adelie writes its own file."""
    if not (folder / "counts.bk").exists():
        with open_bed(folder / "cohort.bed", num_threads=1) as bed, (folder / "counts.part").open("wb") as out:
            for first in range(0, bed.sid_count, 1000):
                bed.read(np.s_[:, first : first + 1000], dtype="int8", order="F").T.tofile(out)
        (folder / "counts.part").rename(folder / "counts.bk")


def objective(folder: Path, coef: np.ndarray) -> float:
    """At the last alpha, with the best intercept. It is worked out from bed-reader's counts."""
    used, y = np.flatnonzero(coef), np.loadtxt(folder / "y.txt")
    penalty, bed = 0.0, open_bed(folder / "cohort.bed", num_threads=1)
    for part in np.array_split(used, 1 + len(used) // 200):
        counts = bed.read(np.s_[:, part], dtype="float64")
        counts = np.nan_to_num(counts - np.nanmean(counts, axis=0))
        y -= counts @ coef[part]
        penalty += counts.std(axis=0) @ np.abs(coef[part])
    return y.var() / 2 + np.loadtxt(folder / "alphas.txt")[-1] * penalty


def _on_cores(command: list[Any], cores: int) -> str:
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    pinned = ["taskset", "-c", allowed] if cores > 1 else []
    # Arrow's own allocator reserves a gigabyte that it never uses, which a limit would count.
    environment = with_threads(cores) | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    options = {"env": environment, "cwd": ROOT, "stdout": subprocess.PIPE, "text": True}
    return subprocess.run([*pinned, *map(str, command)], check=True, **options).stdout


def run_peer(name: str, folder: Path, cores: int) -> dict[str, float]:
    write_counts(folder)
    result = folder / f"{name}-{cores}.txt"
    if name == "adelie":
        _on_cores(
            [
                python_environment("adelie-genotypes", "adelie", "numpy<2"),
                HERE / "with_adelie.py",
                folder,
                result,
                cores,
            ],
            cores,
        )
    else:
        _on_cores([r_environment(name, "r-bigstatsr"), HERE / "with_bigstatsr.R", folder, result], cores)
    wall, cpu, *coef = np.loadtxt(result)
    return {
        "wall": wall,
        "cpu": cpu,
        "active": int(np.count_nonzero(coef)),
        "objective": objective(folder, np.array(coef)),
    }


def run_ours(folder: Path, cores: int, *options: Any) -> dict[str, float]:
    """The options are those of `with_soslasso`."""
    result = folder / f"soslasso-{cores}.npy"
    found = json.loads(
        _on_cores([sys.executable, "-m", f"{__package__}.with_soslasso", folder, result, cores, *options], cores)
    )
    return found | {"objective": objective(folder, np.load(result))}
