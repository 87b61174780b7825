"""Standard errors of an unpenalised fit, for any loss."""

from dataclasses import dataclass

import numpy as np

from soslasso.inference.information import Information, Span
from soslasso.losses import Loss
from soslasso.losses.base import Variance
from soslasso.losses.evaluate import Derivatives, Response, evaluate
from soslasso.resampling.problem import Problem
from soslasso.runtime.arrays import Bools, Floats
from soslasso.solvers import PathResult

# Beyond this many coefficients in one model, their Hessian could cost more than the fit.
MOST_TERMS = 1000
_LEAST_USUAL = 1e-20  # far above the curvature that a loss gives a row with none
_MOST_STEPS = 100
_MOST_HALVINGS = 30
_SETTLED = 1e-4  # the largest change of a margin that is not worth a step
# A row whose leverage is this close to 1 is fitted exactly, so its residual says nothing about its variance.
_FITTED_EXACTLY = 1e-6


@dataclass(eq=False)
class TermErrors:
    """What a fit keeps for the summary of one task's one response.

    The arrays have an entry for the intercept and for each feature, in a block for each class but the first.
    An error is NaN where there can be no test.
    """

    loss: Loss
    has_intercept: bool
    estimates: Floats
    model_errors: Floats
    trusts_model: bool  # whether the loss and the weights give y's variance, as `model_errors` assume
    sandwich_errors: Floats
    sandwich_df: Floats
    aliased: Bools
    separated: Bools
    n_rows: int
    residual_df: float
    deviance: float
    dispersion: float


def term_errors(problem: Problem, fit: PathResult) -> list[list[TermErrors]] | None:
    """For each task and response of a path's only fit. None if any task has too many columns."""
    loss = fit.fitted_loss
    width = problem.n_outputs if loss.couples_outputs else 1
    data = problem.training()
    for n_features, weights in zip(data.n_features, data.sample_weight, strict=True):
        if n_features >= np.count_nonzero(weights) or n_features * max(width - 1, 1) > MOST_TERMS:
            return None
    has_intercept = loss.has_intercept and bool(problem.options.get("fit_intercept", True))
    intercepts = fit.intercept.reshape(len(data.storages), -1)
    used = [weights.nonzero()[0] for weights in data.sample_weight]
    results = []
    for task, (rows, margins) in enumerate(zip(used, data.margins(fit, used), strict=True)):
        X = data.storages[task].take(rows if len(rows) < data.n_rows[task] else None)
        span = Span(X, has_intercept, width, centre=not loss.has_intercept)
        weight, y, margins = data.sample_weight[task][rows], data.targets[task][rows], margins[:, 0].T
        counted = problem.class_weight is None and loss.variance != Variance.SCALED and not (weight % 1).any()
        estimates = np.column_stack([intercepts[task], np.atleast_2d(fit.task_coef(0)[task])])
        if width > 1:
            models = [(y, margins.ravel(), (estimates[1:] - estimates[0]).ravel())]
        else:
            models = list(zip(y.T if y.ndim == 2 else [y], margins, estimates, strict=True))
        results.append([_Fit(loss, span, weight, counted, *model).errors(has_intercept) for model in models])
    return results


class _Fit:
    """One response at its fit. If the weights are `counted`, each is a number of copies of its row."""

    def __init__(
        self, loss: Loss, span: Span, weight: Floats, counted: bool, y: np.ndarray, margin: Floats, estimates: Floats
    ) -> None:
        self.loss, self.span, self.y, self.estimates = loss, span, y, estimates
        self.margin = np.ascontiguousarray(margin)
        self.unit = 1.0 if counted else float(weight.mean())
        self.weight = weight / self.unit
        self.copies = weight if counted else np.ones(len(weight))
        self.trusts_model = loss.variance == Variance.SCALED or (loss.variance != Variance.UNKNOWN and counted)
        self.response: Response = loss.on_rows(y, self.weight, len(margin) // len(weight))
        self.neutral = evaluate(self.response, np.zeros(len(margin)))[1]
        # Under a log or logit link every direction can go flat at once. Margins of 0 separate nothing.
        self.usual = np.clip(self.neutral.diagonal.mean(), _LEAST_USUAL, 1.0) if loss.ratio else 0.0

    def _information(self, local: Derivatives) -> Information:
        return Information(self.span, self.response.curvature(local), self.usual)

    def _settle(self) -> Information:
        """Go on by Newton's method until each direction has settled or, where the optimum is infinite, gone flat."""
        for _ in range(_MOST_STEPS):
            value, local = evaluate(self.response, self.margin)
            information, gradient = self._information(local), self.span.products(local.residual[None])
            if np.abs(self.span.margins(information.solve(gradient))).max() < _SETTLED:
                break
            step = information.step(gradient)
            for _ in range(_MOST_HALVINGS):
                change = self.span.margins(step)[0]
                new_value, new_local = evaluate(self.response, self.margin + change)
                if new_value < value or new_local.residual @ change > 0:  # rounding can hide a fall, but not a slope
                    break
                step /= 2
            else:
                break
            self.margin, self.estimates = self.margin + change, self.estimates + self.span.terms @ step[0]
        return information

    def errors(self, has_intercept: bool) -> TermErrors:
        span, loss = self.span, self.loss
        settled = self._settle() if loss.ratio else None
        value, local = evaluate(self.response, self.margin)
        expected = loss.expected_curvature(self.y, self.weight, self.margin)
        if expected is not None:
            local = local._replace(diagonal=self.weight * expected)
        information = settled if settled and expected is None else self._information(local)

        flat = (settled or information).flat_terms()
        # Such as a column that is constant within each stratum.
        idle = flat & self._information(self.neutral).flat_terms() if flat.any() and loss.couples_rows else False
        aliased = np.isin(np.arange(len(flat)), span.aliased + 1) | (idle & span.identified)
        tested = np.where(span.identified & ~flat, 1.0, np.nan)

        df = float(self.copies.sum() * max(self.response.width - 1, 1) - len(information.root))
        dispersion = np.nan
        if loss.variance in (Variance.SCALED, Variance.LEAST) and df > 0:
            dispersion = float(np.sum(local.residual**2 / local.diagonal) / df)
        model_errors = tested * np.linalg.norm(span.terms @ information.root.T, axis=1)
        if loss.variance == Variance.SCALED:
            model_errors *= np.sqrt(dispersion)
        sandwich_errors, sandwich_df = self._sandwich(information, local, df)
        return TermErrors(
            loss=loss,
            has_intercept=has_intercept,
            estimates=self.estimates,
            model_errors=model_errors,
            trusts_model=self.trusts_model,
            sandwich_errors=tested * sandwich_errors,
            sandwich_df=sandwich_df,
            aliased=aliased,
            separated=flat & span.identified & ~aliased,
            n_rows=len(self.y),
            residual_df=df,
            deviance=2 * value * self.unit,
            dispersion=dispersion * self.unit,
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def _sandwich(self, information: Information, local: Derivatives, most_df: float) -> tuple[Floats, Floats]:
        """The errors that the rows' own residuals give, and their degrees of freedom.

        Where each row has one margin and a loss of its own, these are the HC3 errors. A term that rests on few rows
        then has few degrees of freedom, by Satterthwaite's rule.
        """
        span, copies = self.span, self.copies
        separable = not self.response.coupling_depth
        leverage = np.zeros(len(copies))
        if separable:
            for _, margins in span.in_blocks(information.root):
                leverage += np.einsum("ki,ki->i", margins, margins) * local.diagonal / copies
        exact = leverage > 1 - _FITTED_EXACTLY
        inflation = np.where(exact, 0.0, 1 / (copies * (1 - leverage) ** 2))

        variance, df = np.empty(len(span.terms)), np.full(len(span.terms), np.inf)
        for some, influence in span.in_blocks(information.solve(span.terms)):
            variance[some] = self.loss.row_scores(self.response, self.margin, influence) ** 2 @ inflation
            if separable:
                shares = influence**2 * local.diagonal
                shares /= shares.sum(axis=1, keepdims=True)
                df[some] = np.minimum(1 / (shares**2 @ (1 / copies)), most_df)
                variance[some][shares @ exact > _FITTED_EXACTLY] = np.nan
        return np.sqrt(variance), df
