"""Ridge regression with alpha chosen by exact leave-one-out."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from soslasso.estimators.least_squares import DirectRegressor
from soslasso.estimators.ridge import Ridge, store_ridge
from soslasso.inference.arguments import check_flags
from soslasso.linalg.centred import CentredSystem
from soslasso.linalg.ridge_spectrum import ridge_spectrum
from soslasso.runtime.arrays import one_of

# Leave-one-out residuals are held for this many cells at a time, however many alphas there are.
_RESIDUAL_CELLS = 2**23


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants a model, score predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


@dataclass(repr=False, eq=False)
class RidgeCV(DirectRegressor):
    """`Ridge` with alpha chosen by exact leave-one-out error, all from one decomposition of X.

    Parameters
    ----------
    alphas : array of positive numbers
        With `cv`, they may include 0.
    fit_intercept : bool
    scoring : str or callable, optional
        By default, minus the mean squared error; with `cv`, R^2.
    cv : int, splitter or iterable, optional
        Use these folds in place of leave-one-out.
    store_cv_results : bool
        Keep `cv_results_`. Only for leave-one-out.
    alpha_per_target : bool
        Choose an alpha for each column of y. Only for leave-one-out.
    gcv_mode
        Accepted for scikit-learn's sake. The method follows from X.

    Attributes
    ----------
    coef_, intercept_
        As for `Ridge`.
    alpha_ : float, or ndarray of shape (responses,)
    best_score_ : float, or ndarray of shape (responses,)
        The tuning score at `alpha_`. It was used to choose, so it is no test score.
    cv_results_ : ndarray of shape (rows, alphas) or (rows, responses, alphas)
        Weighted squared leave-one-out errors or, with `scoring`, the leave-one-out predictions.
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha and fit. `groups` goes to the splitter given as `cv`."""
        check_flags(self, "fit_intercept", "store_cv_results", "alpha_per_target")
        one_of(self.gcv_mode, "gcv_mode", (None, "auto", "svd", "eigen"))
        X, y, weights = self._check_fit_data(X, y, sample_weight, multi_output=True, finite=True)
        alphas = np.asarray(self.alphas, dtype=float).ravel()
        allowed = alphas > 0 if self.cv is None else alphas >= 0
        if not len(alphas) or not (allowed & np.isfinite(alphas)).all():
            raise ValueError(f"alphas must be positive and finite (0 needs cv), not {self.alphas!r}.")
        self.__dict__.pop("cv_results_", None)
        if self.cv is not None:
            self._search_folds(X, y, weights, groups, alphas)
        elif groups is not None:
            raise ValueError("Leave-one-out would split the groups. Pass a cv such as GroupKFold().")
        else:
            self._leave_one_out(X, y, weights, alphas)
        return self

    def _leave_one_out(self, X: Any, y: np.ndarray, weights: Any, alphas: np.ndarray) -> None:
        if self.fit_intercept and (len(y) if weights is None else np.count_nonzero(weights)) < 2:
            raise ValueError("Leave-one-out with an intercept needs more than 1 sample.")
        system = CentredSystem(X, y, weights, self.fit_intercept)
        decomposition = ridge_spectrum(system, alphas.min())
        step = max(_RESIDUAL_CELLS // system.y.size, 1)
        scores, kept = [], []
        for start in range(0, len(alphas), step):
            results = decomposition.left_out(alphas[start : start + step])
            if self.scoring is None:
                results **= 2
                scores.append(-results.mean(axis=2).T)
            else:
                results = system.raw_y.T - results / np.where(system.root, system.root, np.nan)
                scores.append(self._score(results, system, y.ndim))
            if self.store_cv_results:
                kept.append(results)
        table = np.hstack(scores)
        if np.isnan(table).all(axis=1).any():
            raise ValueError(f"scoring={self.scoring!r} gave NaN at every alpha.")
        if self.alpha_per_target and len(table) > 1:
            self.alpha_, self.best_score_ = alphas[np.nanargmax(table, axis=1)], np.nanmax(table, axis=1)
        else:
            best = np.nanargmax(table.mean(axis=0))
            self.alpha_, self.best_score_ = float(alphas[best]), float(table[:, best].mean())
        if self.store_cv_results:
            self.cv_results_ = np.concatenate(kept).T.reshape(*y.shape, len(alphas))
        store_ridge(self, decomposition.coef(self.alpha_), system, X, y)

    def _score(self, predictions: np.ndarray, system: CentredSystem, y_ndim: int) -> np.ndarray:
        """Scores with one column per alpha, in one row, or in one per response if each is tuned apart."""
        from sklearn.metrics import get_scorer

        scorer, rows = get_scorer(self.scoring), system.root > 0
        options = {} if system.weights is None else {"sample_weight": system.weights[rows]}
        apart = self.alpha_per_target or y_ndim == 1
        parts: list[Any] = list(range(system.y.shape[1])) if apart else [slice(None)]
        truth, by_alpha = system.raw_y[rows], predictions[:, :, rows].swapaxes(1, 2)
        return np.array(
            [[scorer(_Predictions(), made[:, k], truth[:, k], **options) for made in by_alpha] for k in parts]
        )

    def _search_folds(self, X: Any, y: np.ndarray, weights: Any, groups: Any, alphas: np.ndarray) -> None:
        from sklearn.model_selection import GridSearchCV

        if self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out, so cv=None.")
        model = Ridge(fit_intercept=self.fit_intercept)
        search = GridSearchCV(model, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, error_score="raise")
        given = {"sample_weight": weights, "groups": groups}
        search.fit(X, y, **{name: value for name, value in given.items() if value is not None})
        best = search.best_estimator_
        self.alpha_, self.best_score_ = float(best.alpha), float(search.best_score_)
        self.coef_, self.intercept_ = best.coef_, best.intercept_
