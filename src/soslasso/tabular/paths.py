"""Fitting a path: tuned on some folds, tested on others, and then fitted to all the rows."""

from collections import defaultdict
from typing import Any

import numpy as np

from soslasso.penalties import L1
from soslasso.resampling.condense import condense
from soslasso.resampling.splits import LabelledFolds
from soslasso.tabular.balance import risk_shift
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.fitted import Curve, Fitted
from soslasso.tabular.folds import check_training_rows, inner_folds
from soslasso.tabular.penalty import forced_features
from soslasso.tabular.settings import Settings
from soslasso.tuning import Fold, Problem, choose, fit_fold, held_out_loss, parallel_map

_N_ALPHAS = 100
_N_ALPHAS_RIDGE = 36  # its curve is smooth, and each of its fits is dense
_N_ALPHAS_TO_GIVEN = 20
# At a given alpha the order of the columns must not show in the digits that are printed.
_TOL_AT_GIVEN, _TOL = 1e-13, 1e-6
# A repeat, and the folds that one fit holds out.
Piece = tuple[int, tuple[int, ...]]


def make_problem(data: EncodedTable, settings: Settings, train: np.ndarray) -> Problem:
    """All the rows, with any gaps filled from those in the mask `train`."""
    X, y, weights = (
        per_task if data.task else per_task[0]
        for per_task in (data.filled(train), data.split(data.y), data.split(data.weights))
    )
    balance = "balanced" if settings.balance else None
    return Problem(X, y, data.loss, sample_weight=weights, class_weight=balance, standardize=settings.standardize)


def alphas_down_to(alpha: float, top: float) -> np.ndarray:
    """A short path that ends at a given alpha."""
    if alpha >= top:
        return np.array([2 * alpha or 1, alpha])
    above = np.geomspace(top, max(alpha, 1e-4 * top), _N_ALPHAS_TO_GIVEN)[:-1]
    return np.append(above, alpha)


def _grid(data: EncodedTable, settings: Settings, problem: Problem, penalty: Any) -> dict[str, Any]:
    if settings.alpha is not None:
        return {"alphas": alphas_down_to(settings.alpha, problem.alpha_grid(penalty, n_alphas=2)[0])}
    # Fractions of each fit's own largest alpha, so that held-out rows have no say in the grid.
    if settings.penalty == "ridge" or (settings.penalty == "elastic-net" and set(settings.l1_ratio) == {0}):
        return {"fractions": np.geomspace(10.0, 1e-6, _N_ALPHAS_RIDGE)}
    wide = data.X.shape[1] > min(map(len, data.task_rows))
    return {"fractions": np.geomspace(1, 0.01 if wide else 1e-4, _N_ALPHAS)}


class _Validation:
    """Nested cross-validation. Tuning for fold i on fold j, and for j on i, share one fit."""

    def __init__(
        self, data: EncodedTable, settings: Settings, repeats: list[np.ndarray], penalties: list[Any], grid: dict
    ) -> None:
        self.data, self.settings, self.repeats = data, settings, repeats
        self.penalties, self.grid = penalties, grid
        self.outer: list[Piece] = [(r, (fold,)) for r, labels in enumerate(repeats) for fold in range(labels.max() + 1)]
        # For each inner fit: the outer folds that it tunes for, and the folds that it is scored on.
        self.inner: dict[Piece, list[tuple[Piece, tuple[int, ...]]]] = defaultdict(list)
        for repeat, (fold,) in self.outer if settings.tuned else ():
            for scored in inner_folds(repeats[repeat].max() + 1, fold):
                self.inner[repeat, tuple(sorted((fold, *scored)))].append(((repeat, (fold,)), scored))
        for repeat, labels in enumerate(repeats):
            check_training_rows(data, labels, {folds for r, folds in (*self.outer, *self.inner) if r == repeat})

        # Tuning needs only losses, which fewer rows can give, unless each fit fills the gaps in its own way.
        shared = self.inner and not data.has_gaps
        self.condensed = [self._condense(labels) for labels in repeats] if shared else None

    def _condense(self, labels: np.ndarray) -> tuple[Problem, list[np.ndarray]]:
        problem = make_problem(self.data, self.settings, np.ones(len(labels), bool))
        splits = LabelledFolds(self.data.split(labels), nested=False)
        problem, splits = condense(problem, splits, self.settings.jobs) or (problem, splits)
        return problem, splits.labels

    def _rows(self, piece: Piece) -> tuple[Problem, list[np.ndarray]]:
        """The problem as this fit sees it, and each task's fold labels."""
        labels = self.repeats[piece[0]]
        return make_problem(self.data, self.settings, ~np.isin(labels, piece[1])), self.data.split(labels)

    def _fit(self, problem: Problem, labels: list[np.ndarray], piece: Piece) -> tuple[Fold, list[Any]]:
        fold = Fold.holding_out(labels, piece[1])
        return fold, [fit_fold(problem, fold, penalty, **self.grid) for penalty in self.penalties]

    def _tune(self, piece: Piece) -> list[tuple[Piece, list, list]]:
        problem, labels = self.condensed[piece[0]] if self.condensed else self._rows(piece)
        fold, fits = self._fit(problem, labels, piece)
        results = []
        for outer, scored in self.inner[piece]:
            masks = [np.isin(task[test], scored) for task, test in zip(labels, fold.test, strict=True)]
            rows = [test[mask] for test, mask in zip(fold.test, masks, strict=True)]
            margins = ([m[mask] for m, mask in zip(fit.margins, masks, strict=True)] for fit in fits)
            losses = [held_out_loss(problem, rows, margin) for margin in margins]
            results.append((outer, losses, [fit.support for fit in fits]))
        return results

    def choose(self, losses: Any, support: Any) -> tuple[int, int]:
        """The indices of a penalty and an alpha. A given alpha is the last."""
        if self.settings.alpha is None:
            return choose(np.asarray(losses), np.asarray(support), self.settings.rule)
        return choose(np.asarray(losses)[..., -1:], np.asarray(support)[..., -1:], self.settings.rule)[0], -1

    def _refine(self, piece: Piece, problem: Problem, fold: Fold, which: int, index: int) -> None:
        data, train = self.data, ~np.isin(self.repeats[piece[0]], piece[1])
        if self.settings.balance:
            path = problem.path(self.penalties[which], fold.train, warn=False, **self.grid)
            shift = risk_shift(data, *_coefficients(data, path, index), train)
            for rows, held, own in zip(data.task_rows, fold.test, shift, strict=True):
                self.shifts[piece[0], rows[held]] = own
        if data.unpenalized:
            alone = fit_fold(problem, fold, L1(weights=1.0 * ~forced_features(data)), fractions=[1.0])
            for rows, held, margin in zip(data.task_rows, fold.test, alone.margins, strict=True):
                self.covariates[piece[0], rows[held]] = margin.reshape(len(held), self.covariates.shape[2])

    def run(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Return the held-out margins, the outer folds' losses and supports, and how many fell short."""
        tables: dict[Piece, list] = defaultdict(list)
        for results in parallel_map(self._tune, self.inner, self.settings.jobs, description="Tuning"):
            for outer, *table in results:
                tables[outer].append(table)
        n_outputs = len(self.data.classes or ()) if self.data.loss == "multinomial" else 1
        margins = np.empty((len(self.repeats), len(self.data.y), n_outputs))
        self.shifts, self.covariates = np.zeros_like(margins), np.empty_like(margins)

        def test(piece: Piece) -> tuple[list, list, bool]:
            which, index = self.choose(*zip(*tables[piece], strict=True)) if self.inner else (0, -1)
            problem, labels = self._rows(piece)
            fold, fits = self._fit(problem, labels, piece)
            for rows, held, margin in zip(self.data.task_rows, fold.test, fits[which].margins, strict=True):
                margins[piece[0], rows[held]] = margin[:, index].reshape(len(held), n_outputs)
            self._refine(piece, problem, fold, which, index)
            losses = [held_out_loss(problem, fold.test, fit.margins) for fit in fits]
            return losses, [fit.support for fit in fits], not fits[which].converged[index]

        tested = parallel_map(test, self.outer, self.settings.jobs, description="Testing")
        losses, support, short = zip(*tested, strict=True)
        return margins, np.array(losses), np.array(support), sum(short)


def _coefficients(data: EncodedTable, path: Any, index: int) -> tuple[np.ndarray, np.ndarray]:
    intercept = np.reshape(path.intercept[index], (len(data.task_rows), -1))
    return np.reshape(path.task_coef(index), (*intercept.shape, -1)), intercept


def fit_path(data: EncodedTable, settings: Settings, repeats: list[np.ndarray], penalties: list[Any]) -> Fitted:
    problem = make_problem(data, settings, np.ones(len(data.y), bool))
    grid = _grid(data, settings, problem, penalties[0])
    validation = _Validation(data, settings, repeats, penalties, grid)
    margins, losses, support, short = validation.run()
    # Repeats reuse the rows, so they steady the curve but must not shrink its standard error.
    if len(repeats) > 1:
        with np.errstate(invalid="ignore"):
            losses = losses.mean(axis=0) + (losses - losses.mean(axis=0)) * np.sqrt(len(repeats))
    which, index = validation.choose(losses, support)
    path = problem.path(penalties[which], warn=False, tol=_TOL if settings.alpha is None else _TOL_AT_GIVEN, **grid)
    coef, intercept = _coefficients(data, path, index)
    shift = (
        risk_shift(data, coef, intercept, np.ones(len(data.y), bool)) if settings.balance else np.zeros_like(intercept)
    )
    return Fitted(
        coef=coef,
        intercept=intercept + shift,
        margins=margins + validation.shifts,
        decision_shift=-shift if settings.balance else None,
        margin_shifts=-validation.shifts,
        covariate_margins=validation.covariates if data.unpenalized else None,
        converged=bool(path.error[index] <= _TOL),
        unconverged_folds=short,
        alpha=float(path.alphas[index]),
        penalty=penalties[which],
        path=path,
        index=index,
        curve=Curve(path.alphas, losses),
    )
