"""What every linear estimator shares: reading its inputs, and predicting from `coef_` and `intercept_`."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.validation import validate_data

from soslasso import data
from soslasso.data.inputs import as_fitted, read_offset, read_weights
from soslasso.data.labelled import labelled
from soslasso.runtime.arrays import as_floats


def as_target(y: Any, *, numeric: bool = True, multi_output: bool = False, name: str = "y") -> np.ndarray:
    """A vector of numbers or labels, or with `multi_output` a matrix too. It does not scan the values."""
    if np.ma.is_masked(y) or sparse.issparse(y):
        raise ValueError(f"{name} must be a dense array with no masked entries.")
    y = np.asarray(y)
    if y.dtype.kind == "c" or (numeric and y.dtype.kind not in "fiub"):
        y = as_floats(y, name)
    return y if y.ndim == 1 or (multi_output and y.ndim == 2) else column_or_1d(y, warn=True)


def linear_predictor(X: Any, coef: np.ndarray, intercept: Any, offset: Any = None, name: str = "X") -> np.ndarray:
    """`X @ coef.T + intercept + offset`, refusing NaN and infinity."""
    storage, rows = data.as_storage(X, name), np.atleast_2d(coef)
    if not get_config()["assume_finite"]:  # a scorer predicts the same checked rows at every alpha
        storage.refuse_non_finite(name)
    used = np.flatnonzero(rows.any(axis=0))
    margin = storage.product(used, rows[:, used].T) + intercept
    if (shift := read_offset(offset, "offset", *margin.shape)) is not None:
        margin += shift
    return margin if coef.ndim == 2 else margin[:, 0]


class LinearModel(BaseEstimator):
    """Base of estimators that set `coef_`, of shape (features,) or (outputs, features), and `intercept_`."""

    coef_: Any
    intercept_: Any
    n_features_in_: int
    codings_: list[data.Coding | None] | None = None  # for each task, if any had categorical columns
    fills_: list[Any] | None = None  # for each task of genotypes, what a missing call counts as

    @property
    def _is_penalised(self) -> bool:
        """If not, each factor needs a reference level for its coefficients to be determined."""
        alpha = getattr(self, "alpha", None)
        return not (isinstance(alpha, int | float) and alpha == 0)

    def _read_features(self, X: Any, intercept: bool) -> data.Storage:
        """Convert one task's X, and record its columns."""
        if data.is_task_list(X):
            raise ValueError(f"X is a list of tasks, but {type(self).__name__} takes one. See SparseRegressor.")
        self._record_names(X)
        storage = data.as_storage(X, penalised=self._is_penalised, intercept=intercept)
        self._record_columns([storage])
        return storage

    def _read_task(self, X: Any, y: Any, *, multi_output: bool = False) -> tuple[data.Storage, np.ndarray]:
        return self._read_features(X, self.fit_intercept), as_target(self._required(y), multi_output=multi_output)

    def _check_fit_data(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        multi_output: bool = False,
        finite: bool = False,
    ) -> tuple[Any, np.ndarray, Any]:
        """`_read_task`, with X as an array or a CSR or CSC matrix.

        `soslasso.path` checks values and lengths itself. Estimators that do not call it ask for `finite`.
        """
        storage, y = self._read_task(X, y, multi_output=multi_output)
        X = storage.take()
        if finite:
            assert_all_finite(X, input_name="X")
            assert_all_finite(y, input_name="y")
            if len(y) != X.shape[0]:
                raise ValueError(f"y has {len(y)} rows, but X has {X.shape[0]}.")
            if sample_weight is not None:
                sample_weight = read_weights(sample_weight, "sample_weight", len(y))
        return X, y, sample_weight

    def _required(self, y: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return y

    def _record_names(self, X: Any) -> None:
        # The usual inputs go round scikit-learn's check, which takes as long as a small fit.
        if type(X) is np.ndarray or isinstance(X, data.Storage):
            names = data.column_names(X)
        elif {type(name) for name in np.asarray(getattr(X, "columns", ()), dtype=object)} == {str}:
            names = X.columns
        else:
            validate_data(self, X, skip_check_array=True, ensure_2d=False)
            return
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _record_columns(self, storages: list[data.Storage]) -> None:
        self.n_features_in_ = sum(storage.n_columns for storage in storages)
        self.__dict__.pop("codings_", None)
        if any(storage.coding for storage in storages):
            self.codings_ = [storage.coding for storage in storages]

    def _coding(self, task: int = 0) -> data.Coding | None:
        return self.codings_[task] if self.codings_ else None

    def _filled(self, storage: data.Storage, task: int = 0) -> data.Storage:
        return storage.filled_with(self.fills_[task]) if self.fills_ else storage

    def _feature_names(self, task: int = 0) -> Any:
        """The names that go with a task's coefficients, or None."""
        if coding := self._coding(task):
            return coding.feature_names
        if hasattr(self, "task_feature_names_"):
            return self.task_feature_names_[task]
        return getattr(self, "feature_names_in_", None)

    def _check_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def _check_predict_data(self, X: Any) -> Any:
        """Convert X, which must have the columns seen in `fit`."""
        self._check_fitted()
        if isinstance(X, data.Storage) or self.codings_:
            storage = as_fitted(X, "X", self.coef_.shape[-1], self._feature_names(), self._coding())
            return self._filled(X) if storage is X else storage.take()
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        X = data.as_matrix(X)
        X = X.tocsr() if sparse.issparse(X) and X.format != "csc" else X
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class NamedCoefficients(LinearModel):
    """Base of estimators whose coefficients can be read by name."""

    _has_intercept = True

    def coefficients(self) -> Any:
        """The intercept and coefficients as a pandas Series, by feature name. A list of them for tasks.

        With several responses, or more than two classes, it is a data frame with a column for each.
        """
        self._check_fitted()
        has_tasks = isinstance(self.coef_, list)
        tasks = zip(self.coef_, self.intercept_, strict=True) if has_tasks else [(self.coef_, self.intercept_)]
        classes = getattr(self, "classes_", None)
        named = [
            labelled(coef, intercept if self._has_intercept else None, self._feature_names(task), classes)
            for task, (coef, intercept) in enumerate(tasks)
        ]
        return named if has_tasks else named[0]


class LinearRegressor(RegressorMixin, NamedCoefficients):
    """Base of least-squares regressors on one task."""

    def _match_scikit_learn(self, X: Any) -> None:
        """Its coefficients are float32 if X is, and with no intercept `intercept_` is a plain 0."""
        if X.dtype == np.float32:
            self.coef_, self.intercept_ = self.coef_.astype(np.float32), np.float32(self.intercept_)
        if not self.fit_intercept:
            self.intercept_ = 0.0

    def predict(self, X: Any) -> np.ndarray:
        """Return `X @ coef_.T + intercept_`."""
        X = self._check_predict_data(X)
        single = getattr(X, "dtype", None) == self.coef_.dtype == np.float32
        return linear_predictor(X, self.coef_, self.intercept_).astype(np.float32 if single else float, copy=False)
