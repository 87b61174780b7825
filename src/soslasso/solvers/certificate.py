"""How far a solution can be from the optimum: a duality gap, or else a stationarity residual."""

import numpy as np

from soslasso.linalg.cholesky import DAMPING, append, backward, forward
from soslasso.linalg.columns import Columns, add_combination, dots, fill_dots
from soslasso.linalg.gram import Curvature, extend_gram, subtract_curved
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, variable
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import Goal, Working
from soslasso.solvers.terms import SeparableTerm, Term

ROUNDING = 1e-13  # of the null objective: a gap this small is as good as none
_PIECE = 12_000  # residuals at a time, so that temporaries stay in cache


@kernel
def _balance(columns: Columns, free: Ints, parts: Ints, edges: Ints, curvature: Curvature, dual: Floats) -> None:
    """Make `dual` orthogonal to the free columns, moving each row in proportion to its curvature."""
    change = np.zeros(len(dual))
    for part in range(len(edges) - 1):
        own, lo, hi = free[parts[part] : parts[part + 1]], edges[part], edges[part + 1]
        k = len(own)
        G, R, ridge, step = np.empty((k, k)), np.empty((k, k)), np.empty(k), np.empty(k)
        rest = np.empty((1, k))
        extend_gram(columns, own, variable(0), curvature, lo, G)
        for c in range(k):
            ridge[c] = DAMPING * G[c, c]
        append(R, G, ridge, np.arange(k), variable(0), k)
        for _ in range(3 if k > 1 else k):  # refinement, for dependent columns
            fill_dots(columns, own, dual, rest[0])
            forward(R, k, rest)
            backward(R, k, rest[0], step)
            add_combination(columns, own, step, change)
            subtract_curved(curvature, lo, hi, change, dual)
            for i in range(lo, hi):
                change[i] = 0.0


def dual_points(problem: Problem, working: Working, coef: Floats, guesses: Floats) -> Floats:
    """Points near `guesses` that lie in the dual loss's domain, and that no unpenalised column sees."""
    loss, term, (_, width, y, weight, _, edges) = problem.loss, working.term, problem.response
    duals = loss.feasible(y, weight, guesses, edges, width)
    free = term.unpenalised
    for row in range(len(duals) if len(free) else 0):
        own = free[((term.lower < coef[row]) & (coef[row] < term.upper))[free]] if term.bounded else free
        if (np.abs(dots(working.columns, own, duals[row])) > 0.5 * problem.slack * term.norm[own]).any():
            diagonal = weight * np.maximum(loss.variance(y - duals[row] / weight), 1e-100)
            curvature = Curvature(diagonal, diagonal / np.sqrt(weight) if width > 1 else np.empty(0), width)
            _balance(working.columns, own, own.searchsorted(working.parts), edges, curvature, duals[row])
            duals[row] = loss.feasible(y, weight, duals[row : row + 1], edges, width)
    return duals


def gaps(problem: Problem, term: Term, alphas: Floats, objective: Floats, duals: Floats, Z: Floats) -> Floats:
    """Each objective's distance above a value of the dual. Z holds the duals' products with term's columns."""
    _, _, y, weight, offset, _ = problem.response
    divisor, conjugate = term.conjugate(Z, alphas, problem.slack)
    bound, height = -conjugate, 1 + _PIECE // len(y)
    for top in range(0, len(duals), height):
        piece = duals[top : top + height] / divisor[top : top + height, None]
        bound[top : top + height] += problem.loss.dual(y, weight, piece) - piece @ offset
    return np.maximum(objective - np.fmax(bound, 0.0), 0.0)


def stationarity(problem: Problem, term: Term, alphas: Floats, coef: Floats, Z: Floats) -> Floats:
    """The largest change in the margins that thresholding one coordinate makes, beside their natural size."""
    assert isinstance(term, SeparableTerm)
    moves = (np.abs(term.thresholded(coef, Z, alphas, term.step) - coef) * term.norm).max(axis=1, initial=0.0)
    return moves * np.sqrt(problem.curvature / (2 * max(problem.null_loss, 1e-300)))


def distance(
    problem: Problem, term: Term, goal: Goal, alpha: float, coef: Floats, objective: float, dual: Floats, z: Floats
) -> float:
    """One solution's error on term's columns, as a multiple of what the goal allows."""
    if not term.has_gap:
        return stationarity(problem, term, np.array([alpha]), coef[None], z[None])[0] / goal.residual
    gap = gaps(problem, term, np.array([alpha]), np.array([objective]), dual[None], z[None])[0]
    return gap and float(gap / (goal.relative * objective + goal.absolute))
