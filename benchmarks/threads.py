"""One large fit on one thread and on two, and the longest that Ctrl-C would have had to wait."""

import signal
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import soslasso as sl

from .peers.report import markdown_table

# X, and the options of `path`.
FITS: dict[str, Callable[[np.random.Generator], tuple[Any, dict[str, Any]]]] = {
    "lasso, 1,000 x 200,000, float32": lambda rng: (rng.standard_normal((200_000, 1_000), np.float32).T, {}),
    "lasso, 100,000 x 1,000": lambda rng: (rng.standard_normal((100_000, 1_000)), {}),
    "logistic, 20,000 x 1,000": lambda rng: (rng.standard_normal((20_000, 1_000)), {"loss": "logistic"}),
    "lasso, sparse 100,000 x 1,000,000": lambda rng: (
        sparse.random_array((100_000, 1_000_000), density=1e-4, format="csc", rng=rng),
        {},
    ),
}


def timed(X: Any, y: np.ndarray, **options: Any) -> tuple[float, float, sl.PathResult]:
    """The seconds, the longest of them in which Python could handle no signal, and the fit."""
    heard = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    fit = sl.path(X, y, n_alphas=30, alpha_min_ratio=0.03, **options)
    signal.setitimer(signal.ITIMER_REAL, 0)
    heard.append(time.perf_counter())
    return heard[-1] - heard[0], np.diff(heard).max(), fit


def main() -> None:
    rows = []
    for name, draw in FITS.items():
        rng = np.random.default_rng(0)
        X, options = draw(rng)
        y = X[:, :40] @ rng.standard_normal(40)
        y = y + 0.5 * y.std() * rng.standard_normal(len(y))
        y = y > 0 if options else y
        _, (one, wait, alone), (two, _, shared) = (timed(X, y, n_jobs=count, **options) for count in (1, 1, 2))
        same = "yes" if (alone.coef != shared.coef).nnz == 0 else "no"
        rows.append([name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x", same, f"{wait:.2f}"])
    print(markdown_table(["path", "one thread, s", "two, s", "gain", "same digits", "longest wait, s"], rows))


if __name__ == "__main__":
    main()
