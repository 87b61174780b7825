"""Ridge regression with alpha chosen by exact leave-one-out, or on given folds."""

import numbers
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metadata_routing import get_routing_for_object

from soslasso.estimators.least_squares import DirectRegressor
from soslasso.estimators.ridge import Ridge, store_ridge
from soslasso.inference.arguments import check_flags
from soslasso.linalg.centred import CentredSystem, blocks
from soslasso.linalg.ridge import ridge_at_each, solve_ridge
from soslasso.linalg.ridge_spectrum import ridge_spectrum
from soslasso.resampling.executors.base import Arrays, Tick
from soslasso.runtime.arrays import one_of

# Leave-one-out residuals are held for this many cells at a time, however many alphas there are.
_RESIDUAL_CELLS = 2**23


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
    cv : int, splitter, array or iterable, optional
        Use these folds in place of leave-one-out. A number of folds keeps `groups` whole, and an array has
        each row's fold number.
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
        """Choose alpha and fit. `groups` marks rows that `cv` must keep together."""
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

    def get_metadata_routing(self) -> Any:
        """Unless `set_fit_request` says otherwise, `fit` asks for `groups` where `cv` can use them."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None:
            wanted = isinstance(self.cv, numbers.Integral) or _request(self.cv, "split", "groups") is True
            request.fit.add_request(param="groups", alias=wanted)
        return request

    def _leave_one_out(self, X: Any, y: np.ndarray, weights: Any, alphas: np.ndarray) -> None:
        if self.fit_intercept and (len(y) if weights is None else np.count_nonzero(weights)) < 2:
            raise ValueError("Leave-one-out with an intercept needs more than 1 sample.")
        system = CentredSystem(X, y, weights, self.fit_intercept)
        spectrum = ridge_spectrum(system, alphas.min())
        scores, kept = [], []
        for some in blocks(len(alphas), _RESIDUAL_CELLS // system.y.size):
            results = spectrum.left_out(alphas[some])
            if self.scoring is None:
                results **= 2
                scores.append(-results.mean(axis=2).T)
            else:
                results = system.raw_y.T - results / np.where(system.root, system.root, np.nan)
                scores.append(self._score_left_out(results, system, y.ndim))
            if self.store_cv_results:
                kept.append(results)
        self._choose(np.hstack(scores), alphas)
        if self.store_cv_results:
            self.cv_results_ = np.concatenate(kept).T.reshape(*y.shape, len(alphas))
        store_ridge(self, spectrum.coef(self.alpha_), system, X, y)

    def _score_left_out(self, predictions: np.ndarray, system: CentredSystem, y_ndim: int) -> np.ndarray:
        """Scores with one column per alpha, in one row, or in one per response if each is tuned apart."""
        rows = system.root > 0
        weights = None if system.weights is None else system.weights[rows]
        truth = system.raw_y[rows]
        by_alpha = predictions[:, :, rows].swapaxes(1, 2)
        apart = self.alpha_per_target or y_ndim == 1
        parts: list[Any] = list(range(truth.shape[1])) if apart else [slice(None)]
        return np.array(
            [
                [_score(self.scoring, _Predictions(), made[:, k], truth[:, k], weights) for made in by_alpha]
                for k in parts
            ]
        )

    def _search_folds(self, X: Any, y: np.ndarray, weights: Any, groups: Any, alphas: np.ndarray) -> None:
        from soslasso.resampling.driver import Driver
        from soslasso.resampling.executors.threads import Threads
        from soslasso.resampling.folds import make_folds
        from soslasso.resampling.pieces import Workload
        from soslasso.resampling.problem import Problem
        from soslasso.resampling.splits import GivenFolds

        if self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out, so cv=None.")
        problem = Problem(X, y, sample_weight=weights)
        folds = make_folds(problem, self.cv, groups)
        folds = [fold for fold in folds if problem.sample_weight[0][fold.test[0]].any()]
        if not folds:
            raise ValueError("No fold holds out a row with a positive weight.")
        by_rows = X.tocsr() if sparse.issparse(X) else X
        pieces = [_FoldScores(self, by_rows, y, weights, alphas, split) for split in range(len(folds))]
        with Threads(Workload(problem, [], GivenFolds(folds)), n_jobs=1) as executor:
            scores = [arrays["scores"] for arrays in Driver(executor).results(pieces)]
        self._choose(np.mean(scores, axis=0, keepdims=True), alphas)
        system = CentredSystem(X, y, weights, self.fit_intercept)
        store_ridge(self, solve_ridge(system, self.alpha_).coef, system, X, y)

    def _choose(self, scores: np.ndarray, alphas: np.ndarray) -> None:
        """From a row of scores, or one for each response."""
        if np.isnan(scores).all(axis=1).any():
            raise ValueError(f"scoring={self.scoring or 'r2'!r} gave NaN at every alpha. Are the folds too small?")
        if self.alpha_per_target and len(scores) > 1:
            self.alpha_ = alphas[np.nanargmax(scores, axis=1)]
            self.best_score_ = np.nanmax(scores, axis=1)
        else:
            best = np.nanargmax(scores.mean(axis=0))
            self.alpha_ = float(alphas[best])
            self.best_score_ = float(scores[:, best].mean())


@dataclass(frozen=True, eq=False)
class _FoldScores:
    """The resampler's piece of work that scores every alpha on one fold."""

    search: RidgeCV
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    alphas: np.ndarray
    split: int
    labelling = None
    n_fits = 1

    def _take(self, rows: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray | None]:
        return self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows]

    def compute(self, work: Any, tick: Tick) -> Arrays:
        (train,), (test,) = work.splits.fold(self.split)
        system = CentredSystem(*self._take(train), self.search.fit_intercept)
        held_out, scores = self._take(test), []
        for alpha, coef in zip(self.alphas, ridge_at_each(system, self.alphas), strict=True):
            # A scorer may look at the model, so it gets a whole one.
            model = Ridge(alpha, fit_intercept=self.search.fit_intercept)
            model.n_features_in_ = len(coef)
            store_ridge(model, coef, system, self.X, self.y)
            scores.append(_score(self.search.scoring or "r2", model, *held_out))
        tick()
        return {"scores": np.array(scores), "n_unconverged": np.array(0)}


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants a model, score predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


def _request(consumer: Any, method: str, name: str) -> Any:
    """What a splitter or scorer has said about some metadata: True, False, an alias, or None for nothing."""
    if not hasattr(consumer, "get_metadata_routing"):
        return None
    return getattr(get_routing_for_object(consumer), method).requests.get(name)


def _score(scoring: Any, model: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> float:
    """As in scikit-learn, the score is weighted unless the scorer declines weights or cannot take them."""
    from sklearn.metrics import get_scorer

    scorer = get_scorer(scoring)
    if weights is not None and _request(scoring, "score", "sample_weight") is not False:
        try:
            return scorer(model, X, y, sample_weight=weights)
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            warnings.warn(f"scoring={scoring!r} takes no sample_weight, so its scores are unweighted.", stacklevel=2)
    return scorer(model, X, y)
