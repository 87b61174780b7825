"""The lasso's other two forms: a bound on the L1 norm, or on the residual sum of squares.

Between changes of support the lasso's solution is a line, along which the norm is linear in alpha and
the RSS is linear in its square. So the piece that holds the answer gives it in closed form.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from soslasso.data import Dataset, is_task_list
from soslasso.linalg.gram import Curvature
from soslasso.losses.evaluate import evaluate
from soslasso.runtime.arrays import number_in
from soslasso.solvers.assembly import assemble
from soslasso.solvers.certificate import ROUNDING
from soslasso.solvers.fitter import Fitter
from soslasso.solvers.heuristics import LONGEST_FALL
from soslasso.solvers.inner import Coefficients, Working
from soslasso.solvers.newton_system import Factored, diagonal_of
from soslasso.solvers.regularisation_path import warn_if_unconverged
from soslasso.solvers.result import PathResult
from soslasso.solvers.walk import CertifiedFit

_LEAST_FRACTION = 1e-14


class _Line:
    """The piece of the path through one fit. The norm grows at `rate` as alpha falls."""

    def __init__(self, fitter: Fitter, fit: CertifiedFit, alpha: float) -> None:
        self._fitter, self.fit, self.alpha = fitter, fit, alpha
        ids, values = fit.coefficients.ids, fit.coefficients.values
        used = (values != 0) | (fitter.term.weights[ids] == 0)
        ids = ids[used]
        self._working = working = Working(fitter.regression, fitter.term.restrict(ids), ids)
        self._w = values[used]
        self._signs = np.sign(self._w) * working.term.weights
        self.pattern = ((working.ids + 1) * self._signs).tobytes()
        self.norm, self.rate = float(self._signs @ self._w), 0.0
        if self.norm:
            response = fitter.regression.response
            ridge = 1e-13 * diagonal_of(working.columns, working.all, response.weight)
            self._system = Factored(working, working.all, Curvature(response.weight, np.empty(0), 1), ridge)
            self._direction = self._system.solve(self._signs)
            self.rate = float(self._signs @ self._direction)

    def end(self) -> CertifiedFit | None:
        """The fit at alpha 0, if this piece reaches it: the least-squares fit of least norm."""
        regression, working = self._fitter.regression, self._working
        fall = self.alpha * self._direction
        w = self._w + fall
        if (w * self._signs < -1e-7 * np.abs(fall)).any():
            return None
        for _ in range(2):
            w += self._system.solve(working.correlate(working.residual(w)))
        w[np.abs(w * working.term.norm) < 1e-13 * np.sqrt(regression.null_loss)] = 0.0
        loss, local = evaluate(regression.response, working.margin(w))
        noise = 100 * regression.slack + 1e-14 * np.abs(w) @ working.term.norm
        if (np.abs(regression.stack.correlate(local.residual[None])[0]) > noise * regression.stack.norm).any():
            return None
        return self.fit._replace(coefficients=Coefficients(working.ids, w), loss=loss, objective=loss, gap=np.nan)


def _search(fitter: Fitter, answer: Callable[[_Line], float]) -> tuple[float, CertifiedFit]:
    """The alpha and fit where `answer`, the alpha that meets the bound on a line, is its own line's."""
    low, high, alpha = 0.0, fitter.alpha_max, fitter.alpha_max * 0.5
    promised, n_iter = None, 0
    while True:
        line = _Line(fitter, fitter.solve(np.array([alpha]))[0], alpha)
        n_iter += line.fit.n_iter
        fit, target = line.fit._replace(n_iter=n_iter), answer(line) if line.rate else 0.0
        if not fit.converged or line.pattern == promised or abs(target - alpha) <= 1e-13 * alpha:
            return alpha, fit
        low, high = (alpha, high) if target > alpha else (low, alpha)
        if high - low <= 1e-15 * high:
            return alpha, fit
        if target <= 1e-5 * alpha and low == 0 and line.rate and (end := line.end()) is not None:
            if target <= 0:
                return 0.0, end._replace(n_iter=n_iter)
            alpha, promised = target, line.pattern
        elif alpha < _LEAST_FRACTION * fitter.alpha_max:
            return alpha, fit._replace(converged=False, error=1.0)
        elif max(low, LONGEST_FALL * alpha) < target < high:
            alpha, promised = target, line.pattern
        else:
            alpha, promised = np.sqrt(low * high) if low else LONGEST_FALL * alpha, None


def _prepare(X: Any, y: Any, options: dict[str, Any]) -> Fitter:
    if is_task_list(X) or np.shape(y)[1:] not in ((), (1,)):
        raise ValueError("A lasso with a bound on its norm or its RSS takes one task and one response.")
    data = Dataset(X, y, sample_weight=options.pop("sample_weight", None))
    return Fitter(data.training(), None, 10, **options)


def _finish(fitter: Fitter, alpha: float, fit: CertifiedFit) -> PathResult:
    result = assemble(fitter, np.array([alpha]), [fit])
    warn_if_unconverged(result, fitter.tol)
    return result


def _empty(fitter: Fitter) -> tuple[float, CertifiedFit]:
    return fitter.alpha_max, fitter.solve(np.array([fitter.alpha_max]))[0]


def constrained_lasso(X: Any, y: Any, radius: float, **options: Any) -> PathResult:
    """The least RSS with ||w||_1 <= radius. `alphas[0]` is the lasso penalty that gives the same fit.

    The options are `path`'s fit_intercept, standardize, sample_weight, max_iter and tol.
    """
    radius = np.inf if radius == np.inf else number_in(radius, "radius", 0)
    fitter = _prepare(X, y, options)
    if radius == 0 or fitter.alpha_max == 0:
        return _finish(fitter, *_empty(fitter))
    return _finish(fitter, *_search(fitter, lambda line: line.alpha - (radius - line.norm) / line.rate))


def basis_pursuit(X: Any, y: Any, max_rss: float = 0.0, **options: Any) -> PathResult:
    """The least ||w||_1 with RSS <= max_rss, where RSS is the sum of sample_weight * residual^2.

    The bound is met to 1e-9 of itself plus 1e-13 of the empty model's RSS. Otherwise as `constrained_lasso`.
    """
    max_rss = np.inf if max_rss == np.inf else number_in(max_rss, "max_rss", 0)
    fitter = _prepare(X, y, options)
    regression = fitter.regression
    rss_per_loss = 2 * float(regression.data.sample_weight[0].sum())
    allowed = max_rss / rss_per_loss

    def answer(line: _Line) -> float:
        square = line.alpha**2 - 2 * (line.fit.loss - allowed) / line.rate
        above_rounding = allowed > 1e6 * ROUNDING**2 * regression.null_loss and square > 1e-12 * line.alpha**2
        return np.sqrt(square) if above_rounding else 0.0

    alpha, fit = (
        _empty(fitter) if allowed >= regression.start_loss or fitter.alpha_max == 0 else _search(fitter, answer)
    )
    if alpha == 0 and fit.loss > allowed * (1 + 1e-9) + ROUNDING * regression.null_loss:
        raise ValueError(
            f"max_rss={max_rss:g} cannot be met: the least attainable RSS is {fit.loss * rss_per_loss:.12g}."
        )
    return _finish(fitter, alpha, fit)
