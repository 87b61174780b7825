"""Cox regression with any penalty."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from soslasso.estimators.base import NamedCoefficients
from soslasso.estimators.path_model import TaskModel
from soslasso.estimators.sparse import AnyPenalty
from soslasso.estimators.tuned import CrossValidated
from soslasso.inference.survival_curves import Baseline
from soslasso.losses import Cox
from soslasso.resampling.concordance import concordance
from soslasso.resampling.problem import Problem


@dataclass(repr=False, eq=False, kw_only=True)
class TaskCox(TaskModel, NamedCoefficients):
    """Base of the Cox estimators. `fit_intercept` has no effect on them."""

    ties: str = "efron"

    _has_intercept = Cox.has_intercept

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        return self._read(X, y, Cox(self.ties), sample_weight=sample_weight, offset=offset)

    def _finish(self, problem: Problem) -> Self:
        margins = self._margins(problem.as_given(problem.storages), problem.as_given(problem.offset))
        tasks = zip(problem.y, problem.sample_weight, margins, strict=True)
        self.baseline_ = self._as_fitted([Baseline.estimate(Cox(self.ties), *task) for task in tasks])
        return self

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Each row's log hazard ratio, against a row of zeros. A list of them for tasks."""
        return self._as_fitted(self._margins(X, offset))

    def predict_cumulative_hazard(self, X: Any, times: Any, strata: Any = None, offset: Any = None) -> Any:
        """Each row's cumulative hazard at `times`, as rows x times. It stays level after the last event.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        times : array
        strata : label or array, optional
            The rows' strata, if the model was fitted with any.
        offset : array, optional
        """
        margins = self._margins(X, offset)
        tasks = zip(self._per_task("baseline_", self.baseline_), margins, self._per_task("strata", strata), strict=True)
        return self._as_fitted([baseline.cumulative_hazard(margin, times, own) for baseline, margin, own in tasks])

    def predict_survival(self, X: Any, times: Any, strata: Any = None, offset: Any = None) -> Any:
        """Each row's chance of having no event by each of `times`. See `predict_cumulative_hazard`."""
        hazards = self._per_task("hazards", self.predict_cumulative_hazard(X, times, strata, offset))
        return self._as_fitted([np.exp(-own) for own in hazards])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Harrell's concordance. For tasks, the mean of theirs."""
        return self._mean_score(concordance, y, self.predict(X, offset), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@dataclass(repr=False, eq=False)
class SparseCox(TaskCox, AnyPenalty):
    """Cox's proportional hazards model with any penalty, on one cohort or a list of them.

    y is a `Survival`, or scikit-survival's structured array. The other parameters and attributes are those of
    `SparseRegressor`, but there is no intercept.

    Parameters
    ----------
    penalty : Penalty or str
    alpha : float
    ties : {"efron", "breslow"}

    Attributes
    ----------
    coef_ : ndarray of shape (features,), or a list of them for tasks
        Log hazard ratios.
    baseline_ : Baseline, or a list of them for tasks
        The cumulative hazard of a row of zeros.
    """

    alpha: float = 0.01


@dataclass(repr=False, eq=False)
class SparseCoxCV(TaskCox, CrossValidated):
    """`SparseCox`, tuned as in `SparseRegressorCV`. A number of folds shares the events out evenly.

    A fold's loss is what its rows add to the training rows' partial likelihood, as in glmnet's grouped
    cross-validation. Where a subject has several rows, give `groups`.
    """
