"""ISTA and FISTA: plain proximal gradient steps on all the columns."""

from dataclasses import dataclass

import numpy as np

from soslasso.linalg.columns import dots
from soslasso.losses.evaluate import evaluate
from soslasso.penalties import latent
from soslasso.runtime.arrays import NO_IDS, Floats, Ints, number_in
from soslasso.solvers.certificate import distance, dual_points
from soslasso.solvers.problem import Problem
from soslasso.solvers.set_term import SetTerm
from soslasso.solvers.solution import Goal, Point, Run, Solutions, Working
from soslasso.solvers.spectrum import largest_eigenvalue
from soslasso.solvers.terms import SeparableTerm

_CHECK_EVERY = 10


@dataclass(frozen=True)
class Proximal:
    """Settings for proximal gradient descent, to pass as `solver`. The fit keeps the objective's history.

    Parameters
    ----------
    accelerated : bool
        FISTA if true, ISTA if not.
    backtracking : bool
        Adapt the step to the loss's curvature. Otherwise it is constant.
    restart : bool
        Drop FISTA's momentum whenever it points uphill. With a nonconvex penalty, a step that would raise
        the objective is always taken again without momentum.
    step : float, optional
        The constant step, or the first. The default is 1 / L, for the gradient's Lipschitz constant L.
    """

    accelerated: bool = True
    backtracking: bool = True
    restart: bool = True
    step: float | None = None


class ProximalGradient:
    column_share, all_below = 1.0, np.inf

    def __init__(self, problem: Problem, settings: Proximal) -> None:
        if problem.loss.curvature_bound is None and not settings.backtracking and settings.step is None:
            raise ValueError(
                f"loss={problem.loss.name!r} has no Lipschitz constant, so a constant step must be given: "
                "use Proximal(step=...) or Proximal(backtracking=True)."
            )
        self._problem, self._settings = problem, settings
        self._step = None if settings.step is None else number_in(settings.step, "step", 0, ends=False)

    def retained(self) -> Ints:
        return NO_IDS

    def solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions:
        self._working, term = working, working.term
        # An intercept's column is given the features' typical length, so that neither holds the other back.
        self._metric = np.ones(len(working.ids))
        intercepts = working.ids.searchsorted(self._problem.stack.intercepts)
        features = np.delete(term.norm, intercepts)
        self._metric[intercepts] = np.mean(features**2) if features.any() else 1.0
        self._step = self._step or 1 / self._lipschitz()
        out = Solutions.blank(len(run.alphas), self._problem, working)
        for row, alpha in enumerate(run.alphas.tolist()):
            self._alpha = alpha
            self._descend(*start.on(working), run.budget[row], goal, out, row)
            start = out.point(row) if run.anchors[row] else start
        return out

    def _lipschitz(self) -> float:
        working, weight = self._working, self._problem.response.weight
        top = largest_eigenvalue(working.columns, working.all, np.sqrt(self._metric), weight)
        return self._problem.curvature * top * (1 + 1e-7) or 1.0

    def _penalty(self, coef: Floats, norms: Floats) -> float:
        term = self._working.term
        if isinstance(term, SetTerm):
            return term.value(coef, norms, self._alpha)
        assert isinstance(term, SeparableTerm)
        return float(term.value(coef, self._alpha))

    def _prox(self, point: Floats, z: Floats, step: Floats, norms: Floats) -> tuple[Floats, Floats]:
        """The proximal gradient step from `point`, and the norms of the sets' shares of it."""
        term, alpha = self._working.term, self._alpha
        if isinstance(term, SetTerm):
            v, tau = (point + step * z).clip(term.lower, term.upper), alpha * (1 - term.ratio)
            start = norms / (tau * term.sets.weight)
            coef, eta = latent.shrink(term.sets, v, alpha * term.ratio * term.weights, tau, step, start)
            return coef, latent.split_norms(term.sets, coef, eta)
        assert isinstance(term, SeparableTerm)
        return term.thresholded(point[None], z[None], np.array([alpha]), step)[0], norms

    def _loss(self, coef: Floats) -> tuple[float, Floats, Floats]:
        margin = self._working.margin(coef)
        loss, local = evaluate(self._problem.response, margin)
        return loss, local.residual, margin

    def _step_from(self, point: Floats, norms: Floats) -> tuple[Floats, Floats, float, Floats]:
        assert self._step is not None
        loss, residual, margin = self._loss(point)
        z = dots(self._working.columns, self._working.all, residual)
        for _ in range(200):
            step = self._step * self._metric
            coef, new_norms = self._prox(point, z, step, norms)
            new_loss, new_residual, new_margin = self._loss(coef)
            move = coef - point
            allowed, curved = 0.5 * (move @ (move / step)), new_loss - loss + z @ move
            if curved < 1e-10 * loss:  # the losses have cancelled; the gradients still tell
                curved = 0.5 * (residual - new_residual) @ (new_margin - margin)
            if not self._settings.backtracking or curved <= allowed or not allowed > 0:
                break
            self._step /= 2
        if self._settings.backtracking and not self._problem.quadratic and 0 < 4 * curved < allowed:
            self._step *= 1.1
        if not np.isfinite(new_loss):
            raise ValueError(f"The iterates diverged: step={self._step:g} is too long for these data.")
        return coef, new_norms, new_loss, new_residual

    def _descend(self, coef: Floats, norms: Floats, budget: int, goal: Goal, out: Solutions, row: int) -> None:
        problem, working, term, settings = self._problem, self._working, self._working.term, self._settings
        loss, residual, _ = self._loss(coef)
        history, point, momentum = [loss + self._penalty(coef, norms)], coef, 1.0
        for n_iter in range(budget + 1):
            if n_iter % _CHECK_EVERY == 0 or n_iter == budget:
                dual = dual_points(problem, working, coef[None], np.array([residual]))[0] if term.has_gap else residual
                z = dots(working.columns, working.all, dual)
                if distance(problem, term, goal, self._alpha, coef, history[-1], dual, z) <= 1 or n_iter == budget:
                    break
                if not term.convex and (jumped := self._jump(coef, z)) is not None:
                    point, momentum = jumped, 1.0
            new, norms, loss, residual = self._step_from(point, norms)
            if not term.convex and momentum > 1 and loss + self._penalty(new, norms) > history[-1]:
                point, momentum = coef, 1.0
                new, norms, loss, residual = self._step_from(point, norms)
            if not settings.accelerated or (settings.restart and (point - new) @ (new - coef) > 0):
                momentum = 1.0
            following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            point, coef, momentum = new + (momentum - 1) / following * (new - coef), new, following
            history.append(loss + self._penalty(coef, norms))
        out.coef[row], out.set_norms[row], out.dual[row] = coef, norms, dual
        out.loss[row], out.penalty[row], out.n_iter[row] = loss, history[-1] - loss, n_iter
        out.history.append(np.array(history))

    def _jump(self, coef: Floats, z: Floats) -> Floats | None:
        """Take the best one-coordinate jump that the short common step would never make."""
        term = self._working.term
        assert isinstance(term, SeparableTerm) and self._step is not None
        alone = self._prox(coef, z, term.step, coef[:0])[0]
        together = self._prox(coef, z, self._step * self._metric, coef[:0])[0]
        size = np.abs(alone - coef) * term.norm
        best = size.argmax()
        if size[best] * self._step <= 100 * term.step[best] * (np.abs(together - coef) * term.norm).max():
            return None
        jumped = coef.copy()
        jumped[best] = alone[best]
        return jumped
