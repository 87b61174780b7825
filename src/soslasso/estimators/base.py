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
from soslasso.data.inputs import check_as_fitted, read_offset, read_weights
from soslasso.runtime.arrays import as_floats


def as_matrix(X: Any, name: str = "X") -> Any:
    """A 2-D real array or a CSR or CSC matrix. It copies only to convert, and does not scan the values."""
    X = data.as_matrix(X, name)
    return X.tocsr() if sparse.issparse(X) and X.format != "csc" else X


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

    def _check_fit_data(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        multi_output: bool = False,
        finite: bool = False,
    ) -> tuple[Any, np.ndarray, Any]:
        """Convert one task's data, and record `n_features_in_` and `feature_names_in_`.

        `soslasso.path` checks values and lengths itself. Estimators that do not call it ask for `finite`.
        """
        if data.is_task_list(X):
            raise ValueError(f"X is a list of tasks, but {type(self).__name__} takes one. See SparseRegressor.")
        self._record_names(X)
        X, y = as_matrix(X), as_target(self._required(y), multi_output=multi_output)
        self.n_features_in_ = X.shape[1]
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

    def _check_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def _check_predict_data(self, X: Any) -> Any:
        """Convert X, which must have the columns seen in `fit`."""
        self._check_fitted()
        if isinstance(X, data.Storage):
            check_as_fitted(X, "X", self.n_features_in_, getattr(self, "feature_names_in_", None))
            return X
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        X = as_matrix(X)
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


class LinearRegressor(RegressorMixin, LinearModel):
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
