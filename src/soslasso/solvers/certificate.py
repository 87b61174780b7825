"""How far a solution can be from the optimum: a duality gap, or else a stationarity residual."""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.gram import Curvature
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.free_columns import balance, settle
from soslasso.solvers.gradients import exact_products
from soslasso.solvers.inner import Goal, Working
from soslasso.solvers.regression import Regression
from soslasso.solvers.terms import Term

ROUNDING = 1e-13  # of the null objective: a gap this small is as good as none
_BEYOND_ROUNDING = 1e4  # times what rounding can explain: a gap so far below zero is a fault


class DualPoints(NamedTuple):
    """Residuals that no unpenalised column sees, a row for each alpha.

    Where the loss has no conjugate, they are its own at some margins, and `tangents` holds its tangent
    planes there, at the offset. Those are the dual's values.
    """

    residuals: Floats
    tangents: Floats | None = None


def _free(term: Term, coef: Floats) -> Ints:
    """The unpenalised columns that are at no bound."""
    free = term.unpenalised
    return free[((term.lower < coef) & (coef < term.upper))[free]] if term.bounded else free


def dual_points(working: Working, coef: Floats, guesses: Floats) -> DualPoints:
    """Points near `guesses`, which may be overwritten, that the certificate can use."""
    if not working.term.has_gap:
        return DualPoints(guesses)
    if working.regression.loss.has_conjugate:
        return DualPoints(_feasible_points(working, coef, guesses))
    regression, tangents = working.regression, np.empty(len(coef))
    for row, own in enumerate(coef):
        free = _free(working.term, own)
        margin, loss, guesses[row] = settle(regression, working.columns, free, working.parts, working.margin(own))
        tangents[row] = loss + guesses[row] @ (margin - regression.response.offset)
    return DualPoints(guesses, tangents)


def _feasible_points(working: Working, coef: Floats, guesses: Floats) -> Floats:
    regression, term = working.regression, working.term
    loss, response = regression.loss, regression.response
    duals = loss.feasible(response, guesses)
    if not len(term.unpenalised):
        return duals
    allowed, doubtful = 0.5 * regression.slack * term.norm, np.ones(len(duals), bool)
    if len(duals) > heuristics.SHORTEST_RUN:  # one product clears most of them
        pulls = exact_products(regression.stack, working.ids[term.unpenalised], duals)
        doubtful = (np.abs(pulls) > allowed[term.unpenalised]).any(axis=1)
    for row in doubtful.nonzero()[0].tolist():
        dual, free = duals[row], _free(term, coef[row])
        if (np.abs(working.correlate(dual, free)) > allowed[free]).any():
            diagonal = response.weight * np.maximum(loss.curvature_at(response.y, dual / response.weight), 1e-100)
            coupling = diagonal / np.sqrt(response.weight) if response.width > 1 else np.empty(0)
            curvature = Curvature(diagonal, coupling, response.width)
            balance(working.columns, free, free.searchsorted(working.parts), response.edges, curvature, dual)
            dual[:] = loss.feasible(response, dual[None])
    return duals


def lower_bounds(regression: Regression, term: Term, alphas: Floats, duals: DualPoints, Z: Floats) -> Floats:
    """A value of the dual at each alpha. Z holds the residuals' products with term's columns."""
    response, residuals = regression.response, duals.residuals
    divisor, conjugate = term.conjugate(Z, alphas, regression.slack)
    if duals.tangents is not None:  # the dual is concave, and at zero it is the loss's least value, which is 0
        bound = np.fmax(duals.tangents / divisor - conjugate, 0.0)
        if len(alphas) > 1:
            bound[:-1] = np.fmax(bound[:-1], _toward_the_next(regression, term, alphas, duals.tangents, Z, divisor))
        return bound
    bound, height = -conjugate, 1 + heuristics.CACHED_VALUES // len(response.weight)
    for top in range(0, len(residuals), height):
        rows = slice(top, top + height)
        scaled = residuals[rows] / divisor[rows, None]
        bound[rows] += regression.loss.dual(response.y, response.weight, scaled) - scaled @ response.offset
    return np.fmax(bound, 0.0)


@np.errstate(all="ignore")
def _toward_the_next(
    regression: Regression, term: Term, alphas: Floats, tangents: Floats, Z: Floats, divisor: Floats
) -> Floats:
    """Bounds from making each point feasible with a little of the next alpha's, which loses far less than zero does."""
    room = divisor[:-1] - divisor[1:] * alphas[1:] / alphas[:-1]
    share = np.nan_to_num((divisor[:-1] - 1) / room).clip(0, 1)
    mixed = Z[:-1] + share[:, None] * (Z[1:] - Z[:-1])
    divisor, conjugate = term.conjugate(mixed, alphas[:-1], regression.slack)
    return (tangents[:-1] + share * np.diff(tangents)) / divisor - conjugate


def checked_gaps(working: Working, alphas: Floats, coef: Floats, objective: Floats, bound: Floats) -> Floats:
    """Each objective's distance above its bound. Only rounding may put it below."""
    regression, gap = working.regression, objective - bound
    if np.count_nonzero(gap < -_BEYOND_ROUNDING * ROUNDING * regression.null_loss):
        # Margins carry rounding in proportion to their terms, however well those cancel.
        terms = np.abs(coef) @ working.term.norm + np.abs(regression.response.offset).max()
        rounding = ROUNDING * np.maximum(regression.null_loss, objective) + regression.slack * terms
        for row in (gap < -_BEYOND_ROUNDING * rounding).nonzero()[0][:1]:
            raise ValueError(
                f"The duality gap is negative at alpha={alphas[row]:.4g}: the objective is {objective[row]:.6g}, "
                f"but its lower bound is {bound[row]:.6g}. So {type(working.term.penalty).__name__} or the "
                f"{regression.loss.name} loss is not convex, or has formulas that disagree with one another."
            )
    return np.maximum(gap, 0.0)


def stationarity(regression: Regression, term: Term, alphas: Floats, coef: Floats, Z: Floats) -> Floats:
    """The largest change in the margins that thresholding one coordinate makes, beside their natural size."""
    moves = (np.abs(term.coordinate_moves(coef, Z, alphas)) * term.norm).max(axis=1, initial=0.0)
    return moves * np.sqrt(regression.curvature / (2 * max(regression.null_loss, 1e-300)))


def distance(
    working: Working, goal: Goal, alpha: float, coef: Floats, objective: float, guess: Floats
) -> tuple[float, Floats, Floats]:
    """One solution's error on the working set, as a multiple of the goal, with its dual point and gradients."""
    regression, term, alphas = working.regression, working.term, np.array([alpha])
    duals = dual_points(working, coef[None], np.array([guess]))
    dual = duals.residuals[0]
    z = working.correlate(dual)
    if not term.has_gap:
        return stationarity(regression, term, alphas, coef[None], z[None])[0] / goal.residual, dual, z
    gap = objective - lower_bounds(regression, term, alphas, duals, z[None])[0]
    return 0.0 if gap <= 0 else float(gap / (goal.relative * objective + goal.absolute)), dual, z
