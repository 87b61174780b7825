"""CPU seconds for calls with large supports, or many responses or classes. Name some to run only those."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import soslasso as sl

from .peers.report import markdown_table


def _dense(n: int, p: int, n_true: int, n_outputs: int = 1) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((p, n)).T
    y = X[:, :n_true] @ rng.standard_normal((n_true, n_outputs)) + rng.standard_normal((n, n_outputs))
    return X, y.squeeze()


def _sparse(n: int, p: int) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=20 / p, format="csc", rng=rng, data_sampler=rng.standard_normal)
    return X, X[:, :500] @ rng.standard_normal(500) + rng.standard_normal(n)


def _classes(count: int) -> tuple[np.ndarray, np.ndarray]:
    X, margins = _dense(2_000, 100, 100, count)
    return X, (0.2 * margins + np.random.default_rng(1).gumbel(size=margins.shape)).argmax(axis=1)


def _frame() -> tuple[pd.DataFrame, np.ndarray]:
    X, y = _dense(1_000, 20_000, 20)
    return pd.DataFrame(X).assign(flag=X[:, 0] > 0).rename(columns=str), y


def _path(*arguments: Any) -> Callable[[Any, Any], Any]:
    return lambda X, y: sl.path(X, y, *arguments, alpha_min_ratio=0.01)


JOINT = sl.penalties.Group(np.arange(100), set_weights=np.ones(100))
CALLS: dict[str, tuple[Callable[[], Any], Callable[[Any, Any], Any]]] = {
    "`MultiTaskLasso`, 2,000 x 500, 100 responses": (lambda: _dense(2_000, 500, 20, 100), sl.MultiTaskLasso(0.1).fit),
    "`Lasso`, the same": (lambda: _dense(2_000, 500, 20, 100), sl.Lasso(0.1).fit),
    "`Lasso`, 10,000 x 3,000, most of them active": (lambda: _dense(10_000, 3_000, 2_500), sl.Lasso(0.01).fit),
    "`Lasso`, a 1,000 x 20,000 frame with a bool column": (_frame, sl.Lasso(0.1).fit),
    "lasso path, sparse 20,000 x 5,000, 20 entries a row": (lambda: _sparse(20_000, 5_000), _path()),
    "lasso path, sparse 200,000 x 50,000": (lambda: _sparse(200_000, 50_000), _path()),
    "ridge path, 500 x 20,000": (lambda: _dense(500, 20_000, 20), _path("ridge")),
    "grouped multinomial path, 2,000 x 100, 10 classes": (lambda: _classes(10), _path(JOINT, "multinomial")),
    "multinomial path, 2,000 x 100, 100 classes": (lambda: _classes(100), _path(None, "multinomial")),
    "group lasso path, 500 x 10,000, groups of 500": (
        lambda: _dense(500, 10_000, 40),
        _path(sl.penalties.Group(np.arange(10_000) // 500)),
    ),
}
REPEATED_BELOW = 3  # seconds; the first run may have loaded code


def main() -> None:
    rows = []
    for name, (draw, call) in CALLS.items():
        if all(word in name for word in sys.argv[1:]):
            arguments, times = draw(), []
            while not times or (len(times) < 2 and times[0] < REPEATED_BELOW):
                start = time.process_time()
                call(*arguments)
                times.append(time.process_time() - start)
            rows.append([name, f"{min(times):.2g}"])
            print(*rows[-1], file=sys.stderr)
    print(markdown_table(["call", "seconds"], rows))


if __name__ == "__main__":
    main()
