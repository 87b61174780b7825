"""How long a new process takes: the very first fit, later ones beside scikit-learn's, and `--help`."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .peers.environments import with_threads
from .peers.report import markdown_table

DATA = "import numpy as np; X = np.random.default_rng(0).normal(size=(50, 100)); y = X[:, :5].sum(1)"
FITS = {
    "`Lasso`": "import soslasso as sl; sl.Lasso(0.1).fit(X, y)",
    "`SparseClassifier`": "import soslasso as sl; sl.SparseClassifier(alpha=0.05).fit(X, y > 0)",
    "`SOSLassoClassifier`": "import soslasso as sl; "
    "sl.SOSLassoClassifier([np.arange(100) // 5] * 2, alpha=0.05).fit([X, X], [y > 0, y < 0])",
}
SCIKIT_LEARN = "from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)"
REPEATS = 3


def children_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    clock = children_cpu_time if parser.parse_args().cpu_time else time.perf_counter

    def seconds(command: list[str | Path], repeats: int = REPEATS, **variables: str) -> float:
        times = []
        for _ in range(repeats):
            start = clock()
            subprocess.run(command, env=with_threads(1) | variables, check=True, stdout=subprocess.DEVNULL)
            times.append(clock() - start)
        return min(times)

    def row(what: str, taken: float) -> list[str]:
        return [what, f"{taken:.2f}"]

    seconds([sys.executable, "-c", "from soslasso import Lasso, SOSLassoClassifier"], 1)  # caches bytecode
    theirs = seconds([sys.executable, "-c", f"{DATA}; {SCIKIT_LEARN}"])
    rows = [row("scikit-learn's `Lasso`", theirs)]
    for name, code in FITS.items():
        command = [sys.executable, "-c", f"{DATA}; {code}"]
        with tempfile.TemporaryDirectory() as cache:
            first = seconds(command, repeats=1, NUMBA_CACHE_DIR=cache)
            compiled = _files_in(cache)
            later = seconds(command, NUMBA_CACHE_DIR=cache)
            if _files_in(cache) != compiled:
                sys.exit(f"{name} compiled again in a later process")
        rows.append(row(f"{name}, nothing compiled yet", first))
        rows.append(row(f"{name}, a later process", later))
    help_command = [Path(sys.executable).with_name("soslasso"), "--help"]
    rows.append(row("`soslasso --help`", seconds(help_command)))
    print(markdown_table(["whole process", "seconds"], rows))
    print(f"\nEach imports its library and fits 50 x 100. Later times are the least of {REPEATS}.")


def _files_in(folder: str) -> dict[Path, float]:
    return {file: file.stat().st_mtime for file in Path(folder).rglob("*.nb?")}


if __name__ == "__main__":
    main()
