"""Problems drawn at random, to find the calls that the chosen ones miss."""

from typing import Any

import numpy as np
from scipy import sparse

from . import data
from .problems import Case, censored

N_PROBLEMS = 200
LONGEST_SIDE = 1_000_000
_LEAST_ENTRIES, _MOST_ENTRIES = 4e3, 1.5e6  # stored, times the outputs; they keep a seed to minutes
_EXTREME_EVERY = 25  # so often, one side is up to `LONGEST_SIDE`, whatever that takes
# skglm would spend minutes compiling, and scikit-survival is glmnet's method again.
_RIVALS = ("glmnet", "glmstar", "scikit-learn", "adelie", "celer", "grpreg", "glum", "conquer")

# How often each is drawn, and the penalties that some peer offers with it.
_LOSSES = {
    "squared": (8, ("lasso", "lasso", "lasso", "enet", "enet", "ridge", "group", "mcp", "scad")),
    "logistic": (4, ("lasso", "lasso", "enet", "ridge", "group")),
    "responses": (2, ("joint", "joint", "lasso")),
    "multinomial": (2, ("lasso", "enet", "joint")),
    "poisson": (1, ("lasso", "enet")),
    "cox": (1, ("lasso", "enet")),
    "gamma": (0.5, ("lasso",)),
    "huber": (0.5, ("lasso",)),
}
_PENALTIES: dict[str, dict[str, Any]] = {
    "lasso": {},
    "enet": {"l1_ratio": 0.5},
    "ridge": {"l1_ratio": 0.0},
    "group": {"penalty": "group"},
    "joint": {"penalty": "joint"},
    "mcp": {"penalty": "mcp", "gamma": 3.0},
    "scad": {"penalty": "scad", "gamma": 3.7},
}


def _between(rng: np.random.Generator, low: float, high: float) -> int:
    """A whole number whose logarithm is uniform."""
    return round(low * (max(high, low) / low) ** rng.random())


def _shape(rng: np.random.Generator, entries: int, is_sparse: bool, least_rows: int) -> tuple[int, int, int]:
    """Rows, columns, and entries in a row."""
    if is_sparse:
        per_row = _between(rng, 5, 100)
        n = max(entries // per_row // 3, least_rows, 100)
        return n, max(_between(rng, n / 30, 30 * n), 10 * per_row), per_row
    n = _between(rng, least_rows, entries / 20)
    return n, max(entries // n, 20), 0


def _extreme_shape(rng: np.random.Generator, is_sparse: bool) -> tuple[int, int, int]:
    long = _between(rng, LONGEST_SIDE / 5, LONGEST_SIDE)
    tall, wide = ((long, 200, 3), (5_000, long, 100)) if is_sparse else ((long, 20, 0), (20, long, 0))
    return tall if rng.random() < 0.5 else wide


def _source(shape: tuple[int, int, int], n_outputs: int, stored: str) -> Any:
    def source(rng: np.random.Generator, loss: str) -> data.Data:
        n, p, per_row = shape
        if not per_row:
            X = data.correlated_columns(rng, n, p, rng.choice([0, 0.3, 0.6, 0.9, 0.98]))
        elif rng.random() < 0.5:
            X = data.word_counts(rng, n, p, per_row)
        else:
            X = sparse.random(n, p, per_row / p, "csc", rng=rng, data_rvs=rng.standard_normal)
        if "32" in stored:
            X = X.astype(np.float32).astype(float)
        n_true, noise = _between(rng, 10 if per_row else 3, min(p / 2, n, 1_000)), rng.uniform(0.3, 1.5)
        if loss == "squared" and n_outputs > 1:
            return X, np.column_stack([data.response(rng, X, loss, n_true, noise) for _ in range(n_outputs)])
        return X, data.response(rng, X, loss, n_true, noise, n_outputs)

    return source


def _draw(seed: int, number: int) -> Case:
    rng, extreme = np.random.default_rng([seed, number]), number % _EXTREME_EVERY == _EXTREME_EVERY - 1
    odds = np.array([often for often, _ in _LOSSES.values()])
    kind = str(rng.choice(["squared", "logistic"]) if extreme else rng.choice(list(_LOSSES), p=odds / odds.sum()))
    penalty = "lasso" if extreme else str(rng.choice(_LOSSES[kind][1]))
    work = str(rng.choice(["fit", "path", "cv"], p=[0.3, 0.55, 0.15]))
    if work == "cv" and (extreme or penalty in ("group", "joint", "mcp", "scad") or kind in ("gamma", "huber", "cox")):
        work = "path"
    if penalty in ("mcp", "scad") or kind == "huber":  # their peers fit only paths
        work = "path"
    if kind == "responses" and penalty == "lasso":
        work = "fit"

    n_outputs = {"responses": _between(rng, 2, 100), "multinomial": _between(rng, 3, 30)}.get(kind, 1)
    is_sparse = rng.random() < 0.3 and penalty not in ("mcp", "scad") and kind != "huber"
    most = _MOST_ENTRIES * {"fit": 4, "path": 1, "cv": 0.2}[work] / (1 if kind in ("squared", "responses") else 2)
    entries = _between(rng, _LEAST_ENTRIES, most / n_outputs)
    least_rows = 20 * n_outputs if kind == "multinomial" else 20 if kind in ("squared", "responses") else 50
    n, p, per_row = _extreme_shape(rng, is_sparse) if extreme else _shape(rng, entries, is_sparse, least_rows)

    stored = str(rng.choice(["csc", "csr", "csr32"] if is_sparse else ["F", "C", "F32", "C32"]))
    loss = "squared" if kind == "responses" else kind
    settings = _PENALTIES[penalty] | {"loss": loss, "work": work, "stored": stored, "parameter": 1.5}
    if penalty == "group":
        settings["group_size"] = _between(rng, 2, min(p / 4, 500))
        p -= p % settings["group_size"]
    source = _source((n, p, per_row), n_outputs, stored)
    depth = _between(rng, 3, 50) if work == "fit" else rng.choice([20, 100] if p > n else [100, 1_000])
    name = f"{number:03}-{kind}{n_outputs if n_outputs > 1 else ''}-{penalty}-{work}-{stored}"
    return Case(
        f"drawn-{name}", censored(source) if loss == "cox" else source, settings,
        rivals=_RIVALS, depth=1 / depth, n_alphas=20 if extreme else 100,
    )  # fmt: skip


def sweep(seed: int) -> dict[str, Case]:
    cases = (_draw(seed, number) for number in range(N_PROBLEMS))
    return {case.name: case for case in cases}
