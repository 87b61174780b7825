"""CPU seconds of each estimator and way of tuning, small and large, beside one plain path.

Run as `OMP_NUM_THREADS=1 python -m benchmarks.estimators`. The comparisons with other packages are in
`benchmarks.peers`.
"""

import time
import timeit

import numpy as np
from scipy import sparse

import soslasso as sl
from soslasso.penalties import L1L2

SHAPES = {"small": (100, 20), "wide": (200, 10_000), "tall": (20_000, 200), "sparse": (3_000, 10_000)}
GRID = {"alpha_min_ratio": 0.03}


def simulate(name):
    rng, (n, p) = np.random.default_rng(0), SHAPES[name]
    X = (
        sparse.random_array((n, p), density=0.01, format="csc", rng=rng)
        if name == "sparse"
        else rng.normal(size=(n, p))
    )
    signal = X[:, :10] @ np.ones(10)
    return X, signal + 0.5 * signal.std() * rng.normal(size=n)


def jobs(X, y):
    alpha = 0.2 * sl.alpha_grid(X, y)[0]
    fitted = sl.Lasso(alpha).fit(X, y)

    def fit(model):
        return lambda: model.fit(X, y)

    return {
        "path, 100 alphas": lambda: sl.path(X, y, **GRID),
        "Lasso": fit(sl.Lasso(alpha)),
        "predict": lambda: fitted.predict(X),
        "RelaxedLasso": fit(sl.RelaxedLasso(alpha)),
        "AdaptiveLasso": fit(sl.AdaptiveLasso(alpha)),
        "BIC": fit(sl.SparseRegressorIC(**GRID)),
        "BIC, elastic net": fit(sl.SparseRegressorIC(L1L2(), **GRID)),
        "5-fold CV": fit(sl.SparseRegressorCV(**GRID)),
        "5-fold CV, a scorer": fit(sl.SparseRegressorCV(scoring="r2", **GRID)),
        "5-fold CV, relaxed": fit(sl.SparseRegressorCV(relax=[0.1, 0.5, 1], **GRID)),
        "5-fold CV, adaptive": fit(sl.SparseRegressorCV(adaptive=1, **GRID)),
    }


def seconds(job):
    """The best of a few runs, or the only one of a long job."""
    timer = timeit.Timer(job, timer=time.process_time)
    first = timer.timeit(1)
    return first if first > 0.5 else min(timer.repeat(3, 1))


def main():
    for job in jobs(*simulate("small")).values():  # compiles
        job()
    columns = [{label: seconds(job) for label, job in jobs(*simulate(name)).items()} for name in SHAPES]
    print("| |", " | ".join(f"{name}, {n:,} x {p:,}" for name, (n, p) in SHAPES.items()), "|")
    print("|---" * (len(SHAPES) + 1) + "|")
    for label in columns[0]:
        print(f"| {label} |", " | ".join(f"{column[label]:.3g}" for column in columns), "|")


if __name__ == "__main__":
    main()
