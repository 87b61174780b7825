"""What the fresh processes of test_processes.py do: `python processes.py FUNCTION ARGUMENT`."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba.core import event

import soslasso as sl


def fit_in_threads(count):
    """Start the same fit in several threads at one moment, and print the answers and the number of compilations."""
    X = np.random.default_rng(0).standard_normal((40, 60))
    y = X[:, :10].sum(axis=1)
    together = threading.Barrier(int(count))

    def fit(_):
        together.wait()
        return sl.path(X, y, n_alphas=10).coef.toarray().tolist()

    with event.install_recorder("numba:compile") as compilations, ThreadPoolExecutor(together.parties) as pool:
        coefs = list(pool.map(fit, range(together.parties)))
    print(json.dumps({"coefs": coefs, "compilations": len(compilations.buffer), "package": sl.__file__}))


def fit_read_only(folder):
    """`fit_in_threads`, where nothing under `folder` can be written."""

    def refuse(name, arguments):
        writes = name == "os.mkdir" or (name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and str(arguments[0]).startswith(folder):
            raise PermissionError(13, "Permission denied", arguments[0])

    # File modes would not stop root.
    sys.addaudithook(refuse)
    fit_in_threads(1)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
