"""What every linear estimator shares: reading its inputs, and predicting from `coef_` and `intercept_`."""

import numbers
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.validation import validate_data

from soslasso import data
from soslasso.data import predict
from soslasso.runtime.arrays import as_floats, finite_floats
from soslasso.solvers.arguments import read_offset

# Below this share of the columns, picking out those with a coefficient beats reading them all.
_FEW_COLUMNS = 0.05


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
    rows = np.atleast_2d(coef)
    if sparse.issparse(X) or X.dtype == np.float64:
        assert_all_finite(X, input_name=name)
        used = np.flatnonzero(rows.any(axis=0))
        few = not sparse.issparse(X) and len(used) < _FEW_COLUMNS * X.shape[1]
        margin = X[:, used] @ rows[:, used].T if few else X @ rows.T
    else:  # converted a band at a time
        margin = predict.linear_predictor(X, sparse.csr_array(rows), name)
    margin = margin + intercept
    if (shift := read_offset(offset, "offset", *margin.shape)) is not None:
        margin += shift.T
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
        numeric: bool = True,
        multi_output: bool = False,
        finite: bool = False,
    ) -> tuple[Any, np.ndarray, Any]:
        """Convert one task's data, and record `n_features_in_` and `feature_names_in_`.

        `soslasso.path` checks values and lengths itself. Estimators that do not call it ask for `finite`.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if data.is_task_list(X):
            raise ValueError(f"X is a list of tasks, but {type(self).__name__} takes one. See SparseRegressor.")
        self._record_names(X)
        X, y = as_matrix(X), as_target(y, numeric=numeric, multi_output=multi_output)
        self.n_features_in_ = X.shape[1]
        if isinstance(sample_weight, numbers.Real):
            sample_weight = np.full(len(y), sample_weight)
        elif sample_weight is not None:
            sample_weight = as_floats(sample_weight, "sample_weight")
        if finite:
            _check_values(X, y, sample_weight)
        return X, y, sample_weight

    def _record_names(self, X: Any) -> None:
        # The usual inputs go round scikit-learn's check, which takes as long as a small fit.
        if type(X) is np.ndarray:
            self.__dict__.pop("feature_names_in_", None)
        elif {type(name) for name in np.asarray(getattr(X, "columns", ()), dtype=object)} == {str}:
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        else:
            validate_data(self, X, skip_check_array=True, ensure_2d=False)

    def _check_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def _check_predict_data(self, X: Any) -> Any:
        """Convert X, which must have the columns seen in `fit`."""
        self._check_fitted()
        plain = type(X) is np.ndarray and not hasattr(self, "feature_names_in_")
        if not plain:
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


def _check_values(X: Any, y: np.ndarray, sample_weight: np.ndarray | None) -> None:
    assert_all_finite(X, input_name="X")
    assert_all_finite(y, input_name="y")
    if len(y) != X.shape[0]:
        raise ValueError(f"y has {len(y)} rows, but X has {X.shape[0]}.")
    if sample_weight is None:
        return
    if sample_weight.shape != (len(y),):
        raise ValueError(f"sample_weight has shape {sample_weight.shape}, but X has {len(y)} rows.")
    if not finite_floats(sample_weight, "sample_weight", non_negative=True).any():
        raise ValueError("sample_weight is zero in every row.")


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
        single = X.dtype == self.coef_.dtype == np.float32
        return linear_predictor(X, self.coef_, self.intercept_).astype(np.float32 if single else float, copy=False)
