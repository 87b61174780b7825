"""Linear predictors, through only the columns that have a coefficient."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from soslasso.data.storage import Storage
from soslasso.runtime.arrays import Floats, Ints


class Predictor:
    """Some models of the same tasks. `coef` and `intercept` have a row for each, laid out as in `PathResult`."""

    def __init__(self, coef: sparse.csr_array, intercept: Floats, n_features: Sequence[int]) -> None:
        self._coef, self._n_features = coef, n_features
        self._intercept = intercept.reshape(coef.shape[0], len(n_features), -1)
        self._model = np.arange(coef.shape[0]).repeat(np.diff(coef.indptr))
        self._weights: dict[int, tuple[Ints, Floats]] = {}

    def _task_weights(self, task: int) -> tuple[Ints, Floats]:
        """The features that any model uses, and their coefficients as features x (models x outputs)."""
        n_models, n_tasks, n_outputs = self._intercept.shape
        n_features = self._n_features[task]
        feature, column, values = self._coef.indices, self._model, self._coef.data
        if n_tasks > 1:
            feature = feature - n_outputs * sum(self._n_features[:task])
            own = ((feature >= 0) & (feature < n_outputs * n_features)).nonzero()[0]
            feature, column, values = feature[own], column[own], values[own]
        if n_outputs > 1:
            output, feature = np.divmod(feature, n_features)
            column = column * n_outputs + output
        in_use = np.zeros(n_features, bool)
        in_use[feature] = True
        used = in_use.nonzero()[0]
        weights = np.zeros((len(used), n_models * n_outputs))
        weights[(in_use.cumsum() - 1)[feature], column] = values
        return used, weights

    def margins(self, task: int, storage: Storage, offset: Floats | None, rows: Ints | None = None) -> Floats:
        """One task's linear predictors, as rows x models x outputs. `offset` covers all its rows."""
        if task not in self._weights:
            self._weights[task] = self._task_weights(task)
        intercept = self._intercept[:, task]
        margins = storage.product(*self._weights[task], rows).reshape(-1, *intercept.shape)
        margins += intercept
        if offset is not None:
            margins += (offset if rows is None else offset[rows])[:, None, :]
        return margins
