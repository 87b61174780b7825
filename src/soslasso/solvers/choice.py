"""The one table that chooses an inner solver."""

from typing import Any

from soslasso.penalties import Penalty
from soslasso.solvers.descent.solver import CoordinateDescent, RankDescent, SetDescent
from soslasso.solvers.inner import InnerSolver
from soslasso.solvers.prox_newton.solver import ProxNewton
from soslasso.solvers.proximal import Proximal, ProximalGradient
from soslasso.solvers.regression import Regression

# The fastest comes first. Each takes any loss.
_SOLVERS: tuple[type[InnerSolver], ...] = (ProxNewton, CoordinateDescent, SetDescent, RankDescent, ProximalGradient)
_NAMED = {"auto": None, "ista": Proximal(accelerated=False), "fista": Proximal()}


def read_solver(solver: Any) -> Proximal | None:
    """The settings for proximal gradient descent, if that is asked for."""
    if isinstance(solver, Proximal):
        return solver
    if isinstance(solver, str) and solver in _NAMED:
        return _NAMED[solver]
    raise ValueError(f"solver must be 'auto', 'ista', 'fista' or a Proximal, not {solver!r}.")


def new_solver(regression: Regression, penalty: Penalty, proximal: Proximal | None = None) -> InnerSolver:
    """The first solver whose needs the penalty meets."""
    if proximal is None:
        for kind in _SOLVERS:
            if kind.needs in penalty.offers:
                return kind(regression)
    elif ProximalGradient.needs in penalty.offers:
        return ProximalGradient(regression, proximal)
    raise ValueError(f"solver={proximal or 'auto'!r} cannot fit {type(penalty).__name__}, which offers it no prox.")
