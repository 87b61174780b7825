"""ISTA and FISTA: plain proximal gradient steps on all the columns."""

from dataclasses import dataclass

import numpy as np

from soslasso.losses.evaluate import evaluate
from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import Floats, number_in
from soslasso.solvers import heuristics
from soslasso.solvers.certificate import distance
from soslasso.solvers.inner import Attempt, Coefficients, Goal, InnerSolver, Run, Working
from soslasso.solvers.regression import Regression
from soslasso.solvers.spectrum import largest_eigenvalue

_MOST_HALVINGS = 200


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


_FISTA = Proximal()


class ProximalGradient(InnerSolver):
    needs = Offer.PROX
    all_below = np.inf
    first_order, max_iter = True, 100_000

    def __init__(self, regression: Regression, settings: Proximal = _FISTA) -> None:
        if regression.loss.curvature_bound is None and not settings.backtracking and settings.step is None:
            raise ValueError(
                f"loss={regression.loss.name!r} has no Lipschitz constant, so a constant step must be given: "
                "use Proximal(step=...) or Proximal(backtracking=True)."
            )
        super().__init__(regression)
        self._settings = settings
        self._step = 0.0 if settings.step is None else number_in(settings.step, "step", 0, ends=False)

    def solve(self, working: Working, run: Run, start: Coefficients, goal: Goal) -> Attempt:
        self._working, self._term = working, working.term
        # An intercept's column is given the features' typical length, so that neither holds the other back.
        self._metric = np.ones(len(working.ids))
        intercepts = working.ids.searchsorted(self.regression.stack.intercepts)
        features = np.delete(working.term.norm, intercepts)
        self._metric[intercepts] = np.mean(features**2) if features.any() else 1.0
        self._step = self._step or 1 / self._lipschitz()
        attempt = Attempt.blank(working, len(run.alphas))
        for row, alpha in enumerate(run.alphas.tolist()):
            self._alpha = alpha
            self._descend(start, run.budget[row], goal, attempt, row)
            if run.anchors[row]:
                start = attempt.coefficients(row)
        return attempt

    def _lipschitz(self) -> float:
        working, weight = self._working, self.regression.response.weight
        top = largest_eigenvalue(working.columns, working.all, np.sqrt(self._metric), weight)
        return self.regression.curvature * top * (1 + 1e-7) or 1.0

    def _loss(self, coef: Floats) -> tuple[float, Floats, Floats]:
        margin = self._working.margin(coef)
        loss, local = evaluate(self.regression.response, margin)
        return loss, local.residual, margin

    def _step_from(self, point: Floats, norms: Floats) -> tuple[Floats, Floats, float, Floats]:
        """One step's coefficients, set norms, loss and residual."""
        loss, residual, margin = self._loss(point)
        z = self._working.correlate(residual)
        for _ in range(_MOST_HALVINGS):
            step = self._step * self._metric
            coef, new_norms = self._term.prox(point + step * z, norms, self._alpha, step)
            new_loss, new_residual, new_margin = self._loss(coef)
            move = coef - point
            allowed = 0.5 * (move @ (move / step))
            curved = new_loss - loss + z @ move
            if curved < 1e-10 * loss:  # the losses have cancelled; the gradients still tell
                curved = 0.5 * (residual - new_residual) @ (new_margin - margin)
            if not self._settings.backtracking or curved <= allowed or not allowed > 0:
                break
            self._step /= 2
        if self._settings.backtracking and not self.regression.loss.quadratic and 0 < 4 * curved < allowed:
            self._step *= heuristics.STEP_GROWTH
        if not np.isfinite(new_loss):
            raise ValueError(f"The iterates diverged: step={self._step:g} is too long for these data.")
        return coef, new_norms, new_loss, new_residual

    def _descend(self, start: Coefficients, budget: int, goal: Goal, attempt: Attempt, row: int) -> None:
        working, term, alpha, settings = self._working, self._term, self._alpha, self._settings
        coef, norms = start.on(working)
        loss, residual, _ = self._loss(coef)
        history = [loss + term.value(coef, norms, alpha)]
        point, momentum = coef, 1.0
        for n_iter in range(budget + 1):
            if n_iter % heuristics.CHECK_EVERY == 0 or n_iter == budget:
                error, dual, z = distance(working, goal, alpha, coef, history[-1], residual)
                if error <= 1 or n_iter == budget:
                    break
                if not term.convex and (jumped := self._jump(coef, z)) is not None:
                    point, momentum = jumped, 1.0
            new, norms, loss, residual = self._step_from(point, norms)
            if not term.convex and momentum > 1 and loss + term.value(new, norms, alpha) > history[-1]:
                point, momentum = coef, 1.0
                new, norms, loss, residual = self._step_from(point, norms)
            if not settings.accelerated or (settings.restart and (point - new) @ (new - coef) > 0):
                momentum = 1.0
            following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            point = new + (momentum - 1) / following * (new - coef)
            coef, momentum = new, following
            history.append(loss + term.value(coef, norms, alpha))
        attempt.coef[row], attempt.set_norms[row], attempt.dual[row] = coef, norms, dual
        attempt.loss[row], attempt.penalty[row], attempt.n_iter[row] = loss, history[-1] - loss, n_iter
        attempt.history.append(np.array(history))

    def _jump(self, coef: Floats, z: Floats) -> Floats | None:
        """Take the best one-coordinate jump that the short common step would never make."""
        term, step = self._term, self._step * self._metric
        alone = term.coordinate_moves(coef[None], z[None], np.array([self._alpha]))[0]
        together = term.prox(coef + step * z, coef[:0], self._alpha, step)[0] - coef
        size = np.abs(alone) * term.norm
        best = size.argmax()
        common_size = (np.abs(together) * term.norm).max()
        if size[best] * self._step <= heuristics.JUMP_ADVANTAGE * term.step[best] * common_size:
            return None
        jumped = coef.copy()
        jumped[best] += alone[best]
        return jumped
