"""DebiasedLasso against hidimstat's DesparsifiedLasso on riboflavin (71 x 4,088), on one thread each.

python -m benchmarks.debiasing_speed [--cap SECONDS]

hidimstat 0.4.0 keeps a copy of the Gram matrix for every column, which here would take 546 GB. So it runs as
shipped on the first 500 columns, and on all of them with those copies turned off. Its default nodewise
alpha of 1 leaves every nodewise fit empty on standardised columns, so it is also timed
with the alphas that its documentation describes: 0.01 of each column's largest.
"""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.environments import python_environment, with_threads

PROGRAM = """
import resource, signal, sys, time, warnings
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
import numpy as np
warnings.simplefilter("ignore")
data = np.load(sys.argv[1])
X, y = (data["X"] - data["X"].mean(axis=0)) / data["X"].std(axis=0), data["y"]
{setup}
p_values(X[:, :50], y)  # compiles, and loads what is loaded lazily
signal.alarm(int(sys.argv[3]))
wall, cpu = time.perf_counter(), time.process_time()
p_values(X[:, : int(sys.argv[2])], y)
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
OURS = """
from soslasso import DebiasedLasso
def p_values(X, y):
    return DebiasedLasso().fit(X, y).p_values_
"""
THEIRS = """
from hidimstat import DesparsifiedLasso
def p_values(X, y):
    model = DesparsifiedLasso(random_state=0, {options})
    model.fit_importance(X, y)
    return model.pvalues_
"""
WITHOUT_COPIES = """
from sklearn.linear_model import Lasso
set_params = Lasso.set_params
Lasso.set_params = lambda self, precompute=None, **others: set_params(self, **others)
"""


def measure(python, setup, columns, cap):
    """Wall and CPU seconds, or None past the cap. A cap of 0 is none."""
    data = Path(os.environ["SOSLASSO_DATA"]) / "data/regression/riboflavin.npz"
    command = [python, "-c", PROGRAM.format(setup=setup), data, str(columns), str(cap)]
    run = subprocess.run(command, env=with_threads(1), stdout=subprocess.PIPE)
    if run.returncode == -signal.SIGALRM:
        return None
    run.check_returncode()
    return [float(word) for word in run.stdout.split()[-2:]]


def main(cap):
    peer = python_environment("hidimstat", "hidimstat==0.4.0", "packaging")
    default, documented = (THEIRS.format(options=o) for o in ("", "preconfigure_model_x_path=None"))
    ours = {columns: measure(sys.executable, OURS, columns, 0) for columns in (500, 4088)}
    print("| columns | hidimstat | its seconds | ours | ratio | ratio of CPU time |")
    print("|---|---|---|---|---|---|")
    for columns, name, setup in [
        (500, "as shipped", default),
        (4088, "no Gram copies", default + WITHOUT_COPIES),
        (4088, "no Gram copies, documented alphas", documented + WITHOUT_COPIES),
    ]:
        (wall, cpu), theirs = ours[columns], measure(peer, setup, columns, cap)
        cells = f">{cap} | {wall:.2f} | >{cap / wall:.1f} |"
        if theirs:
            cells = f"{theirs[0]:.2f} | {wall:.2f} | {theirs[0] / wall:.1f} | {theirs[1] / cpu:.1f}"
        print(f"| {columns} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=60)
    if "SOSLASSO_DATA" in os.environ:
        main(parser.parse_args().cap)
    else:
        print("Skipped: SOSLASSO_DATA is not set.")
