"""DebiasedLasso against hidimstat's DesparsifiedLasso on riboflavin (71 x 4,088), on one thread each.

python -m benchmarks.debiasing_speed [--cap SECONDS]

hidimstat 0.4.0 fits its nodewise lassos at alpha = 1 by default, which on standardised columns leaves them
all empty. It is timed that way, and with the nodewise alphas that its documentation describes.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.environments import python_environment, with_threads

PROGRAM = """
import sys, time, warnings
import numpy as np
warnings.simplefilter("ignore")
data = np.load(sys.argv[1])
X, y = (data["X"] - data["X"].mean(axis=0)) / data["X"].std(axis=0), data["y"]
{setup}
p_values(X[:, :100], y)  # compiles, and loads what is loaded lazily
wall, cpu = time.perf_counter(), time.process_time()
found = p_values(X, y)
print(time.perf_counter() - wall, time.process_time() - cpu, np.sum(found < 0.05 / len(found)))
"""
OURS = """
from soslasso import DebiasedLasso
def p_values(X, y):
    return DebiasedLasso().fit(X, y).p_values_
"""
THEIRS = """
from hidimstat import DesparsifiedLasso
from sklearn.linear_model import LassoCV
def p_values(X, y):
    model = DesparsifiedLasso(LassoCV(), random_state=0, {options})
    model.fit_importance(X, y)
    return model.pvalues_
"""


def measure(python, setup, cap):
    """Wall seconds, CPU seconds and the count of significant features, or None past the cap."""
    data = Path(os.environ["SOSLASSO_DATA"]) / "data/regression/riboflavin.npz"
    command = [python, "-c", PROGRAM.format(setup=setup), data]
    try:
        run = subprocess.run(command, env=with_threads(1), stdout=subprocess.PIPE, check=True, timeout=cap)
    except subprocess.TimeoutExpired:
        return None
    return [float(word) for word in run.stdout.split()[-3:]]


def main(cap):
    peer = python_environment("hidimstat", "hidimstat==0.4.0")
    ours = measure(sys.executable, OURS, None)
    entrants = {
        "soslasso": ours,
        "hidimstat, defaults": measure(peer, THEIRS.format(options=""), cap),
        "hidimstat, nodewise alphas at 0.01 of their largest": measure(
            peer, THEIRS.format(options="preconfigure_model_x_path=None"), cap
        ),
    }
    print("| entrant | seconds | CPU seconds | time over ours | genes significant after Bonferroni |")
    print("|---|---|---|---|---|")
    for name, result in entrants.items():
        if result is None:
            print(f"| {name} | stopped at {cap:g}, start-up included | | | |")
        else:
            wall, cpu, found = result
            print(f"| {name} | {wall:.2f} | {cpu:.2f} | {wall / ours[0]:.1f} | {found:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=float, default=120)
    if "SOSLASSO_DATA" in os.environ:
        main(parser.parse_args().cap)
    else:
        print("Skipped: SOSLASSO_DATA is not set.")
