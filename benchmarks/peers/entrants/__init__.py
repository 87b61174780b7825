"""Who takes part, in which modes, and with which tolerances.

Each entrant has an adapter in this package, which runs in the entrant's own environment. Its
`prepare(problem, mode)` arranges the data off the clock and returns `solve(tolerance)`, which is timed and
returns a dict: `coef` (alphas x columns), with `intercept` and the `chosen` alpha if any; or `draws`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..environments import python_environment, r_environment
from ..problem import Problem

UNTUNED = ("posterior", "ridge-cv", "least-squares")  # work that has no tolerance


@dataclass(frozen=True)
class Entrant:
    name: str
    modes: Callable[[Problem], list[str]]  # those worth trying; none if it cannot solve the problem
    decades: range  # its tolerances, as powers of 1/10, loosest first
    requirements: tuple[str, ...] = ()  # none: it runs in this environment, and is not a peer
    in_r: bool = False
    compiles: bool = False

    @property
    def is_peer(self) -> bool:
        return bool(self.requirements)

    def tolerances(self, problem: Problem) -> list[float]:
        if problem.work in UNTUNED:
            return [0.0]
        return [float(f"1e-{decade}") for decade in self.decades]

    def command(self) -> list[str | Path]:
        """The worker's command line. Installs the peer if need be."""
        if self.in_r:
            rscript = r_environment(self.name, *self.requirements, "r-jsonlite")
            return [rscript, Path(__file__).parents[1] / "worker.R", self.name]
        python = sys.executable
        if self.is_peer:
            python = python_environment(self.name, *self.requirements, "threadpoolctl")
        return [python, "-m", "benchmarks.peers.worker", self.name]


def _is(problem: Problem, works: str, losses: str, penalties: str) -> bool:
    return problem.work in works.split() and problem.loss in losses.split() and problem.penalty in penalties.split()


def _least_squares_modes(problem: Problem) -> list[str]:
    return ["covariance", "naive"] if problem.is_tall else ["naive"]


def _glmnet(problem: Problem) -> list[str]:
    if problem.penalty == "joint":
        return ["Newton"]
    if problem.y.ndim > 1:
        return []
    if _is(problem, "path cv fit", "squared", "l1"):
        n, p = problem.X.shape  # covariance updates set aside p x p numbers
        return ["naive", "covariance"] if p <= 6 * n and not problem.is_sparse else ["naive"]
    if _is(problem, "path cv fit", "logistic", "l1"):
        return ["Newton", "modified.Newton"]
    return ["Newton"] if _is(problem, "path cv fit", "poisson multinomial cox", "l1") else []


def _glmstar(problem: Problem) -> list[str]:
    # Its Cox path and its cross-validation are left to glmnet, whose C++ it shares.
    if problem.work == "cv" or problem.loss == "cox":
        return []
    return [mode for mode in _glmnet(problem) if mode != "modified.Newton"]


def _adelie(problem: Problem) -> list[str]:
    if problem.penalty == "sos":
        return ["duplicated"] if problem.l1_ratio == 0 else []
    if problem.y.ndim > 1:
        return []
    if _is(problem, "path fit", "squared", "l1"):
        return _least_squares_modes(problem)
    if _is(problem, "cv", "squared logistic", "l1"):  # it lays out its own alphas, from the lasso's largest
        return ["naive", "threaded"][: problem.cores] if problem.l1_ratio and not problem.is_sparse else []
    return ["naive"] if _is(problem, "path fit", "squared logistic poisson cox", "l1 group") else []


def _skglm(problem: Problem) -> list[str]:
    if problem.penalty == "slope":
        return ["default"] if problem.loss == "squared" and not problem.is_sparse else []
    return ["default"] if _is(problem, "path fit", "squared logistic", "l1 group mcp scad") else []


def _sortedl1(problem: Problem) -> list[str]:
    return ["hybrid"] if problem.penalty == "slope" else []


def _celer(problem: Problem) -> list[str]:
    # Its logistic regression has no intercept, so that is another objective.
    takes = _is(problem, "path fit", "squared", "l1 group") and problem.y.ndim == 1 and problem.l1_ratio > 0
    return ["default"] if takes else []


def _scikit_learn(problem: Problem) -> list[str]:
    if _is(problem, "path fit", "squared", "joint"):
        return [] if problem.is_sparse else ["naive"]
    if _is(problem, "path cv fit", "squared", "l1"):
        return _least_squares_modes(problem) if problem.l1_ratio or problem.work == "fit" else []
    if _is(problem, "path cv", "logistic", "l1") and not problem.stored:  # far behind, so spared the sweep
        return ["saga"]  # liblinear penalises the intercept
    return {"ridge-cv": ["auto", "svd"], "least-squares": ["default"]}.get(problem.work, [])


def _scikit_survival(problem: Problem) -> list[str]:
    if problem.loss != "cox" or problem.is_sparse or problem.strata is not None:
        return []
    has_ties = len(set(problem.y[problem.events > 0])) < problem.events.sum()
    return [] if has_ties and problem.ties == "efron" else ["default"]


def _glum(problem: Problem) -> list[str]:
    if problem.loss not in ("gamma", "tweedie"):
        return []
    return ["as given"] if problem.levels is None else ["factors", "sparse", "dense"]


def _conquer(problem: Problem) -> list[str]:
    return ["default"] if problem.loss in ("huber", "quantile") else []


def _grpreg(problem: Problem) -> list[str]:
    # It orthonormalises each group, so its group lasso is another objective.
    return ["default"] if problem.penalty in ("mcp", "scad") else []


def _spgl1(problem: Problem) -> list[str]:
    return ["default"] if problem.work in ("constrained", "pursuit") else []


def _numpyro(problem: Problem) -> list[str]:
    return ["dense-mass", "diagonal-mass"] if problem.work == "posterior" else []


ENTRANTS = {
    entrant.name: entrant
    for entrant in (
        Entrant("soslasso", lambda problem: ["default"], range(6, 7), compiles=True),  # its default alone
        Entrant("glmstar", _glmstar, range(4, 17), ("glmstar",)),
        Entrant("adelie", _adelie, range(4, 17), ("adelie", "numpy<2")),
        Entrant("glmnet", _glmnet, range(4, 17), ("r-glmnet>=5", "r-doparallel"), in_r=True),
        Entrant("sortedl1", _sortedl1, range(2, 11), ("sortedl1",)),
        Entrant("celer", _celer, range(1, 13), ("celer",)),
        Entrant("skglm", _skglm, range(1, 13), ("skglm",), compiles=True),
        Entrant("scikit-learn", _scikit_learn, range(1, 13), ("scikit-learn",)),
        Entrant("scikit-survival", _scikit_survival, range(4, 17), ("scikit-survival",)),
        Entrant("glum", _glum, range(1, 11), ("glum",)),
        Entrant("conquer", _conquer, range(2, 11), ("r-conquer",), in_r=True),
        Entrant("grpreg", _grpreg, range(1, 9), ("r-grpreg",), in_r=True),
        Entrant("spgl1", _spgl1, range(2, 13), ("spgl1",)),
        Entrant("numpyro", _numpyro, range(0), ("numpyro",), compiles=True),
    )
}
