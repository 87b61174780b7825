"""What the shells over `path` share: lists of tasks, fitted attributes, links and class labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from soslasso.data import column_names, is_task_list
from soslasso.estimators.base import LinearModel, as_matrix, as_target, linear_predictor
from soslasso.losses import get_loss
from soslasso.penalties import SetPenalty
from soslasso.penalties.base import flatten
from soslasso.solvers import PathResult
from soslasso.solvers.arguments import per_task, read_data
from soslasso.tuning.problem import ClassWeight, Problem


def with_positive(bounds: Any, positive: bool) -> Any:
    """`bounds`, with the lower one raised to zero if `positive`."""
    if not positive:
        return bounds
    if bounds is None:
        return (0.0, None)
    if not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != 2:
        return bounds  # for `path` to refuse
    return (0.0 if bounds[0] is None else np.maximum(flatten(bounds[0]), 0.0), bounds[1])


class FittedPath(LinearModel):
    """Base of estimators that keep one entry of a path."""

    def _keep(self, fit: PathResult, index: int = -1) -> None:
        coef, intercept = fit.task_coef(index), fit.intercept[index]
        if fit.loss == "logistic":
            coef, intercept = [task[None, :] for task in coef], intercept[..., None]
        self.coef_ = coef if fit.multi_task else coef[0]
        self.intercept_ = intercept.copy() if intercept.ndim else float(intercept)
        self.objective_ = float(fit.objective[index])
        self.dual_gap_ = float(fit.gap[index])
        self.converged_ = bool(fit.converged[index])
        # scikit-learn counts the pass that finds the starting point optimal.
        self.n_iter_ = max(int(fit.n_iter[index]), 1)

    def _warm_start(self, size: int) -> np.ndarray | None:
        """The last fit's coefficients end to end, if they suit a problem of this size."""
        if not getattr(self, "warm_start", False) or not hasattr(self, "coef_"):
            return None
        start = np.concatenate(self.coef_ if isinstance(self.coef_, list) else [self.coef_], axis=None)
        return start if start.size == size else None


@dataclass(repr=False, eq=False, kw_only=True)
class TaskModel(FittedPath):
    """Base of estimators that take any penalty, on one task or a list of them."""

    fit_intercept: bool = True
    standardize: bool = False
    max_iter: int | None = None
    tol: float = 1e-6
    solver: Any = "auto"

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        raise NotImplementedError

    def _path_options(self) -> dict[str, Any]:
        names = ("fit_intercept", "standardize", "max_iter", "tol", "solver")
        return {name: getattr(self, name) for name in names}

    def _check_tasks(self, X: Any, y: Any, sample_weight: Any, *, numeric: bool) -> tuple[Any, Any, Any]:
        self.__dict__.pop("task_feature_names_", None)
        if not is_task_list(X):
            return self._check_fit_data(X, y, sample_weight, numeric=numeric, multi_output=numeric)
        y = per_task(y, "y", len(X))
        self.__dict__.pop("feature_names_in_", None)
        self.task_feature_names_ = [column_names(x) for x in X]
        X = [as_matrix(x, f"X of task {task}") for task, x in enumerate(X)]
        self.n_features_in_ = sum(x.shape[1] for x in X)
        return X, [as_target(task, numeric=numeric, multi_output=numeric) for task in y], sample_weight

    def _keep(self, fit: PathResult, index: int = -1) -> None:
        super()._keep(fit, index)
        self.__dict__.pop("active_sets_", None)
        if isinstance(fit.penalty, SetPenalty):
            self.active_sets_ = fit.active_sets(index)

    def _feature_names(self) -> list[Any] | None:
        """The names in the form that `PathResult` holds them."""
        names = getattr(self, "task_feature_names_", None) or [list(getattr(self, "feature_names_in_", ()))]
        return names if all(names) else None

    def _margins(self, X: Any, offset: Any) -> list[np.ndarray]:
        self._check_fitted()
        if not isinstance(self.coef_, list):
            if is_task_list(X):
                raise ValueError("X is a list of tasks, but the model was fitted on one task.")
            return [linear_predictor(self._check_predict_data(X), self.coef_, self.intercept_, offset)]
        n_tasks = len(self.coef_)
        if not is_task_list(X) or len(X) != n_tasks:
            raise ValueError(f"The model was fitted on {n_tasks} tasks, so X must be a list of {n_tasks}.")
        offsets = self._per_task("offset", offset)
        return [self._task_margin(task, x, offsets[task]) for task, x in enumerate(X)]

    def _task_margin(self, task: int, X: Any, offset: Any) -> np.ndarray:
        name, coef = f"X of task {task}", self.coef_[task]
        fitted, given = self.task_feature_names_[task], column_names(X)
        if fitted and given and list(fitted) != given:
            raise ValueError(f"{name} must have the columns that it had in fit, in the same order.")
        X = as_matrix(X, name)
        if X.shape[1] != coef.shape[-1]:
            raise ValueError(f"{name} has {X.shape[1]} features, but it had {coef.shape[-1]} in fit.")
        return linear_predictor(X, coef, self.intercept_[task], offset, name)

    def _per_task(self, name: str, values: Any) -> list[Any]:
        return per_task(values, name, len(self.coef_)) if isinstance(self.coef_, list) else [values]

    def _as_fitted(self, results: list[Any]) -> Any:
        return results if isinstance(self.coef_, list) else results[0]

    def _mean_score(self, metric: Any, y: Any, predicted: Any, sample_weight: Any) -> float:
        columns = {"y": y, "predictions": predicted, "sample_weight": sample_weight}
        tasks = zip(*(self._per_task(name, values) for name, values in columns.items()), strict=True)
        return float(np.mean([metric(truth, guess, sample_weight=weights) for truth, guess, weights in tasks]))


@dataclass(repr=False, eq=False, kw_only=True)
class TaskRegressor(RegressorMixin, TaskModel):
    """Squared or Poisson loss, with one response or several."""

    loss: str = "squared"

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        if self.loss not in ("squared", "poisson"):
            raise ValueError(f"loss must be 'squared' or 'poisson', not {self.loss!r}. For classes, use a classifier.")
        X, y, sample_weight = self._check_tasks(X, y, sample_weight, numeric=True)
        if self.loss == "poisson" and isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = as_target(y)
        return Problem(X, y, self.loss, sample_weight=sample_weight, offset=offset, **self._path_options())

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The mean of y, or a list of them for tasks. Without `offset`, it is the mean at an offset of 0."""
        return self._as_fitted([get_loss(self.loss).mean(margin) for margin in self._margins(X, offset)])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², or for the Poisson loss the share of deviance explained. For tasks, the mean of theirs."""
        from sklearn.metrics import d2_tweedie_score, r2_score

        def deviance_explained(truth: Any, guess: np.ndarray, sample_weight: Any) -> Any:
            responses = zip(np.reshape(truth, (len(guess), -1)).T, np.atleast_2d(guess.T), strict=True)
            return np.mean([d2_tweedie_score(*pair, sample_weight=sample_weight, power=1) for pair in responses])

        metric = r2_score if self.loss == "squared" else deviance_explained
        return self._mean_score(metric, y, self.predict(X, offset), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Several responses of counts work too, but the tag would promise to take negative ones.
        tags.target_tags.multi_output = self.loss == "squared"
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class TaskClassifier(ClassifierMixin, TaskModel):
    """Logistic loss for two classes, and multinomial for more."""

    class_weight: ClassWeight = None

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        X, y, sample_weight = self._check_tasks(X, y, sample_weight, numeric=False)
        for labels in y if isinstance(y, list) else [y]:
            fractional = labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels % 1).any()
            if fractional and len(np.unique(labels)) > 2:
                raise ValueError("Unknown label type: y is continuous. For measurements, use a regressor.")
        self.classes_ = np.asarray(read_data(X, y, get_loss("multinomial"), None, None, None).classes)
        return Problem(
            X,
            y,
            "multinomial" if len(self.classes_) > 2 else "logistic",
            sample_weight=sample_weight,
            offset=offset,
            class_weight=self.class_weight,
            **self._path_options(),
        )

    def _class_margins(self, X: Any, offset: Any) -> list[np.ndarray]:
        """One column per class, also for two."""
        margins = self._margins(X, offset)
        return margins if len(self.classes_) > 2 else [np.hstack([np.zeros_like(m), m]) for m in margins]

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictor: the log odds of `classes_[1]`, or with more classes a column for each."""
        return self._as_fitted([m[:, 0] if m.shape[1] == 1 else m for m in self._margins(X, offset)])

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The most probable class of each row, or a list of them for tasks."""
        return self._as_fitted([self.classes_[m.argmax(axis=1)] for m in self._class_margins(X, offset)])

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """The probability of each class, in the order of `classes_`."""
        return self._as_fitted([get_loss("multinomial").mean(m) for m in self._class_margins(X, offset)])

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`, finite also where that rounds to zero."""
        from scipy.special import log_softmax

        return self._as_fitted([log_softmax(m, axis=1) for m in self._class_margins(X, offset)])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Accuracy. For tasks, the mean of theirs."""
        from sklearn.metrics import accuracy_score

        return self._mean_score(accuracy_score, y, self.predict(X, offset), sample_weight)
