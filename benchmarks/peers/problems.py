"""The benchmark's rows: each problem, and the peers it is run against.

`build("lasso-wide")` returns one problem, for profiling. Names with "drawn" take their shape and correlation
from the seed; the other problems are fixed.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from . import data
from .problem import Problem
from .scoring import largest_alpha

# X and y, or else fields of `Problem`.
Source = Callable[[np.random.Generator, str], data.Data | dict[str, Any]]


@dataclass
class Case:
    """A problem's recipe."""

    name: str
    source: Source | None
    settings: dict[str, Any] = field(default_factory=dict)  # fields of `Problem`
    rivals: tuple[str, ...] | None = None  # None: every peer that solves this objective
    in_mean: bool = False  # counts towards the geometric mean
    depth: float = 0.01  # the last alpha over the largest
    n_alphas: int = 100

    def build(self, seed: int = 0) -> Problem:
        stream = zlib.crc32(self.name.removesuffix("-2-cores").encode())
        rng = np.random.default_rng([stream, seed if "drawn" in self.name else 0])
        problem = Problem(**(self._single_task(rng) if self.source else _faces()), **self.settings)
        if problem.work in ("path", "cv"):
            problem.alphas = largest_alpha(problem) * np.geomspace(1, self.depth, self.n_alphas)
        if problem.work == "fit":
            problem.alphas = largest_alpha(problem) * np.array([self.depth])
        if problem.work == "ridge-cv":
            problem.alphas = np.geomspace(1e5, 0.1, self.n_alphas)
        if problem.work == "cv":
            problem.folds = _folds(len(problem.y))
        return problem

    def _single_task(self, rng: np.random.Generator) -> dict[str, Any]:
        loss = self.settings.get("loss", "squared")
        drawn = self.source(rng, loss)
        if isinstance(drawn, dict):
            return drawn
        X, y = drawn
        return {"X": X, "y": data.standardized(y) if loss == "squared" else y}


def _faces() -> dict[str, Any]:
    from soslasso import Sets

    Xs, ys, coordinates = data.faces()
    sets = Sets.from_coordinates(coordinates, diameter=18, overlap=9, shape="sphere")
    return {
        "X": np.asfortranarray(np.hstack(Xs)),
        "y": np.column_stack(ys),
        "task_sizes": np.array([X.shape[1] for X in Xs]),
        "members": sparse.csr_matrix((np.ones(len(sets.indices)), sets.indices, sets.indptr)),
    }


def _folds(n: int) -> np.ndarray:
    """The ten folds that adelie draws from seed 0, since it cannot be given any."""
    folds = np.empty(n, int)
    for fold, rows in enumerate(np.array_split(np.random.RandomState(0).permutation(n), 10)):
        folds[rows] = fold
    return folds


def public(name: str) -> Source:
    return lambda rng, loss: data.public(name)


def simulated(n: int, p: int, correlation: float = 0.6, n_true: int = 40, noise: float = 0.5) -> Source:
    def source(rng: np.random.Generator, loss: str) -> data.Data:
        X = data.correlated_columns(rng, n, p, correlation)
        return X, data.response(rng, X, loss, n_true, noise)

    return source


def drawn(n: int, p: int, words_per_row: int | None = None) -> Source:
    """About n x p entries, with up to twice or half the rows, and a new correlation, support and noise."""

    def source(rng: np.random.Generator, loss: str) -> data.Data:
        stretch = 2 ** rng.uniform(-1, 1)
        shape = round(n * stretch), round(p / stretch / 10) * 10
        if words_per_row:
            X = data.word_counts(rng, *shape, words_per_row)
        else:
            X = data.correlated_columns(rng, *shape, rng.uniform(0, 0.9))
        return X, data.response(rng, X, loss, rng.integers(10, 80), rng.uniform(0.3, 1))

    return source


def censored(source: Source, n_strata: int = 0) -> Source:
    """About a third of the times are censored, and all are rounded, so that some are tied."""

    def with_events(rng: np.random.Generator, loss: str) -> dict[str, Any]:
        X, time = source(rng, loss)
        follow_up = rng.exponential(3, len(time))
        fields = {"X": X, "y": np.minimum(time, follow_up).round(3), "events": (time < follow_up).astype(int)}
        return fields | {"strata": rng.integers(n_strata, size=len(time)) if n_strata else None}

    return with_events


def policies(rng: np.random.Generator, loss: str) -> dict[str, Any]:
    """A million rows of 5 numbers and 8 factors, whose levels differ in how common they are."""
    n_rows, sizes = 1_000_000, (2, 4, 6, 10, 13, 22, 50, 100)
    codes = [rng.choice(size, n_rows, p=rng.dirichlet(np.full(size, 3))) for size in sizes]
    fields = data.with_factors(rng.standard_normal((n_rows, 5)), codes)
    return fields | {"y": data.response(rng, fields["X"], loss)}


WIDE, SQUARE, TALL = simulated(500, 50_000), simulated(2_000, 5_000, 0.8), simulated(50_000, 500)
RIBOFLAVIN, GOLUB, REUTERS = public("riboflavin"), public("golub"), public("reuters_r8")
LOGISTIC, ENET = {"loss": "logistic"}, {"l1_ratio": 0.5}
MCP, SCAD = {"penalty": "mcp", "gamma": 3.0}, {"penalty": "scad", "gamma": 3.7}


def _paths() -> list[Case]:
    cases = [
        Case("lasso-riboflavin", RIBOFLAVIN),
        Case("lasso-mice", public("mice")),
        Case("lasso-wide", WIDE),
        Case("lasso-square", SQUARE),
        Case("lasso-reuters", REUTERS),
        Case("lasso-drawn-small", drawn(100, 300)),
        Case("lasso-drawn-wide", drawn(300, 15_000)),
        Case("lasso-drawn-sparse", drawn(5_000, 30_000, words_per_row=60)),
        Case("enet-riboflavin", RIBOFLAVIN, ENET),
        Case("enet-drawn-wide", drawn(300, 15_000), ENET),
        Case("enet-drawn-square", drawn(1_000, 1_500), ENET),
        Case("logistic-golub", GOLUB, LOGISTIC),
        Case("logistic-wide", WIDE, LOGISTIC),
        Case("logistic-tall", TALL, LOGISTIC, depth=0.001),
        Case("logistic-reuters", REUTERS, LOGISTIC),
        Case("logistic-drawn-small", drawn(100, 300), LOGISTIC),
        Case("logistic-drawn-square", drawn(1_000, 1_500), LOGISTIC),
        Case("logistic-enet-drawn-wide", drawn(300, 15_000), LOGISTIC | ENET),
        Case("logistic-enet-drawn-tall", drawn(10_000, 200), LOGISTIC | ENET, depth=0.001),
        Case("logistic-enet-drawn-sparse", drawn(5_000, 30_000, words_per_row=60), LOGISTIC | ENET),
        Case("group-wide", WIDE, {"penalty": "group", "group_size": 10}),
        Case("group-drawn", drawn(500, 4_000), {"penalty": "group", "group_size": 5}),
        Case("mcp-wide", WIDE, MCP, depth=0.05),
        Case("scad-drawn", drawn(300, 5_000), SCAD, depth=0.05),
    ]
    for case in cases:
        case.in_mean = True
    # Forming X'X is nearly all of anyone's time here.
    return [*cases, Case("lasso-tall", TALL, depth=0.001)]


def _cross_validation() -> list[Case]:
    rivals = ("glmnet", "adelie", "scikit-learn")
    return [
        Case(f"cv-{name}{suffix}", source, settings | {"work": "cv", "cores": cores}, rivals=rivals)
        for cores, suffix in ((1, ""), (2, "-2-cores"))
        for name, source, settings in (
            ("lasso-riboflavin", RIBOFLAVIN, {}),
            ("lasso-drawn", drawn(300, 4_000), {}),
            ("logistic-golub", GOLUB, LOGISTIC),
            ("logistic-drawn", drawn(300, 4_000), LOGISTIC),
        )
    ]


def _multi_subject() -> list[Case]:
    return [
        Case(
            f"sos-jlp-{l1_ratio:g}",
            None,
            LOGISTIC | {"penalty": "sos", "l1_ratio": l1_ratio},
            depth=0.03,
            n_alphas=30,
        )
        for l1_ratio in (0.0, 0.1, 0.5, 0.9)
    ]


def _outcomes() -> list[Case]:
    cox, tweedie = {"loss": "cox"}, {"loss": "tweedie", "parameter": 1.5}
    huber, quantile = {"loss": "huber", "parameter": 1.5}, {"loss": "quantile", "parameter": 0.05}
    return [
        Case("cox-dlbcl", lambda *_: data.survival("dlbcl"), cox),
        Case("cox-dlbcl-breslow", lambda *_: data.survival("dlbcl"), cox | {"ties": "breslow"}),
        Case("cox-vdv", lambda *_: data.survival("vdv"), cox | {"ties": "breslow"}),
        Case("cox-drawn-wide", censored(drawn(300, 10_000)), cox | {"ties": "breslow"}),
        Case("cox-drawn-tall", censored(drawn(10_000, 200)), cox | {"ties": "breslow"}, depth=0.001),
        Case("cox-drawn-sparse", censored(drawn(3_000, 10_000, words_per_row=60)), cox, depth=0.03),
        Case("cox-drawn-stratified", censored(drawn(1_000, 1_000), n_strata=8), cox),
        Case("gamma-car", lambda _, loss: data.claims(loss), {"loss": "gamma"}, depth=0.001),
        Case("tweedie-car", lambda _, loss: data.claims(loss), tweedie, depth=0.001),
        Case("gamma-drawn-factors", policies, {"loss": "gamma"}, depth=0.001, n_alphas=30),
        Case("tweedie-drawn-factors", policies, tweedie, depth=0.001, n_alphas=30),
        Case("huber-drawn-wide", drawn(300, 2_000), huber, depth=0.05),
        Case("huber-drawn-tall", drawn(10_000, 200), huber),
        Case("quantile-drawn-wide", drawn(300, 2_000), quantile, depth=0.05),
        Case("quantile-drawn-tall", drawn(10_000, 200), quantile | {"quantile": 0.9}),
    ]


def _sorted() -> list[Case]:
    slope = {"penalty": "slope"}
    return [
        Case("slope-riboflavin", RIBOFLAVIN, slope),
        Case("slope-drawn-small", drawn(100, 300), slope),
        Case("slope-drawn-wide", drawn(200, 10_000), slope),
        Case("slope-drawn-square", drawn(1_000, 1_500), slope),
        Case("slope-drawn-tall", drawn(10_000, 200), slope),
        Case("slope-drawn-sparse", drawn(2_000, 10_000, words_per_row=60), slope, depth=0.03),
        Case("slope-logistic-golub", GOLUB, LOGISTIC | slope),
        Case("slope-logistic-drawn", drawn(500, 2_000), LOGISTIC | slope),
    ]


def _others() -> list[Case]:
    fit, glmnet, sklearn = {"work": "fit"}, ("glmnet", "glmstar"), ("scikit-learn",)
    medium = simulated(500, 5_000)
    return [
        Case("fit-tiny", simulated(100, 20), fit, rivals=sklearn, depth=0.05),
        Case("fit-small", simulated(200, 500), fit, rivals=sklearn, depth=0.05),
        Case("fit-square", SQUARE, fit, depth=0.05),
        Case("fit-wide", WIDE, fit, depth=0.05),
        Case("constrained-riboflavin", RIBOFLAVIN, {"work": "constrained", "bound": 1.5}),
        Case("constrained-simulated", medium, {"work": "constrained", "bound": 4.0}),
        Case("pursuit-riboflavin", RIBOFLAVIN, {"work": "pursuit", "bound": 7.0}),
        Case("pursuit-simulated", medium, {"work": "pursuit", "bound": 100.0}),
        Case("pursuit-noise-free", simulated(500, 5_000, noise=0), {"work": "pursuit"}),
        Case("bayes-diabetes_x2", public("diabetes_x2"), {"work": "posterior"}),
        Case("bayes-eye", public("eye"), {"work": "posterior"}),
        Case("poisson-drawn-wide", drawn(300, 10_000), {"loss": "poisson"}, rivals=glmnet),
        Case("poisson-drawn-tall", drawn(10_000, 200), {"loss": "poisson"}, rivals=glmnet, depth=0.001),
        Case("multinomial-srbct", public("srbct"), {"loss": "multinomial"}, rivals=glmnet),
        Case("multinomial-drawn", drawn(500, 2_000), {"loss": "multinomial"}, rivals=glmnet),
        Case("ridge-cv-drawn-wide", drawn(500, 10_000), {"work": "ridge-cv"}, n_alphas=20),
        Case("ridge-cv-drawn-tall", drawn(10_000, 300), {"work": "ridge-cv"}, n_alphas=20),
        Case("least-squares-tiny", simulated(100, 20), {"work": "least-squares"}),
        Case("least-squares-drawn", drawn(20_000, 300), {"work": "least-squares"}),
    ]


CASES = {
    case.name: case for case in _paths() + _cross_validation() + _multi_subject() + _outcomes() + _sorted() + _others()
}


def build(name: str, seed: int = 0) -> Problem:
    return CASES[name].build(seed)
