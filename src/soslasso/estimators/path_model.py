"""What the shells over `path` share: lists of tasks, fitted attributes, links and class labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from soslasso.data import is_task_list
from soslasso.data.classes import ClassWeight
from soslasso.data.inputs import as_fitted, per_task, read_offset, read_weights
from soslasso.estimators.base import LinearModel, NamedCoefficients, as_target, linear_predictor
from soslasso.losses import Loss, get_loss
from soslasso.penalties.base import Offer, flatten
from soslasso.resampling.metrics import deviance_explained
from soslasso.resampling.problem import Problem
from soslasso.runtime.arrays import class_margins
from soslasso.solvers import PathResult


def with_positive(bounds: Any, positive: bool) -> Any:
    """`bounds`, with the lower one raised to zero if `positive`."""
    if not positive:
        return bounds
    if bounds is None:
        return (0.0, None)
    if not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != 2:
        return bounds  # for `path` to refuse
    return (0.0 if bounds[0] is None else np.maximum(flatten(bounds[0]), 0.0), bounds[1])


def _takes_any_numbers(loss: Loss) -> bool:
    """Only then does scikit-learn let an estimator claim several responses, though they work with any loss."""
    return loss.mean_range[0] < 0


def _as_target(y: Any, loss: Loss | None) -> np.ndarray:
    """y in the shape that scikit-learn's conventions give it."""
    if loss is not None and loss.couples_rows:  # such a y has a form of its own
        return y
    if loss is not None and not loss.classifies:
        y = as_target(y, multi_output=True)
        return as_target(y) if y.shape[1:] == (1,) and not _takes_any_numbers(loss) else y
    labels = as_target(y, numeric=False)
    fractional = labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels % 1).any()
    if fractional and len(np.unique(labels)) > 2:
        raise ValueError("Unknown label type: y is continuous. For measurements, use a regressor.")
    return labels


class FittedPath(LinearModel):
    """Base of estimators that keep one entry of a path."""

    def _keep(self, fit: PathResult, index: int = -1) -> None:
        coef, intercept = fit.task_coef(index), fit.intercept[index]
        if fit.classes is not None and fit.n_outputs == 1:  # scikit-learn gives two classes one row
            coef, intercept = [task[None, :] for task in coef], intercept[..., None]
        self.coef_ = coef if fit.multi_task else coef[0]
        self.intercept_ = intercept.copy() if intercept.ndim else float(intercept)
        self.__dict__.pop("fills_", None)
        if fit.fills:
            self.fills_ = fit.fills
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

    def _read(self, X: Any, y: Any, loss: Loss | None, **per_row: Any) -> Problem:
        """Check the data, and record their columns. A `loss` of None takes y as classes."""
        y = self._required(y)
        self.__dict__.pop("task_feature_names_", None)
        if is_task_list(X):
            self.__dict__.pop("feature_names_in_", None)
            y = [_as_target(own, loss) for own in per_task(y, "y", len(X))]
        else:
            self._record_names(X)
            y = _as_target(y, loss)
        options = {name: getattr(self, name) for name in ("fit_intercept", "standardize", "max_iter", "tol", "solver")}
        problem = Problem(
            X, y, loss, **per_row, **options, bounds=getattr(self, "bounds", None), penalised=self._is_penalised
        )
        problem.options["bounds"] = with_positive(problem.options["bounds"], getattr(self, "positive", False))
        self._record_columns(problem.storages)
        if problem.multi_task:
            self.task_feature_names_ = problem.feature_names
        return problem

    def _keep(self, fit: PathResult, index: int = -1) -> None:
        super()._keep(fit, index)
        self.__dict__.pop("active_sets_", None)
        if Offer.SETS in fit.penalty.offers:
            self.active_sets_ = fit.active_sets(index)

    def _finish(self, problem: Problem) -> Self:
        """Learn whatever else needs the data, once the coefficients are kept."""
        return self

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
        storage = as_fitted(X, name, coef.shape[-1], self._feature_names(task), self._coding(task))
        return linear_predictor(self._filled(storage, task), coef, self.intercept_[task], offset, name)

    def _per_task(self, name: str, values: Any) -> list[Any]:
        return per_task(values, name, len(self.coef_)) if isinstance(self.coef_, list) else [values]

    def _as_fitted(self, results: list[Any]) -> Any:
        return results if isinstance(self.coef_, list) else results[0]

    def _mean_score(self, metric: Any, y: Any, predicted: Any, sample_weight: Any) -> float:
        columns = {"y": y, "predictions": predicted, "sample_weight": sample_weight}
        tasks = zip(*(self._per_task(name, values) for name, values in columns.items()), strict=True)
        return float(np.mean([metric(truth, guess, sample_weight=weights) for truth, guess, weights in tasks]))


@dataclass(repr=False, eq=False, kw_only=True)
class TaskRegressor(RegressorMixin, TaskModel, NamedCoefficients):
    """Any loss for numbers, with one response or several."""

    loss: str | Loss = "squared"

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        loss = get_loss(self.loss)
        if loss.classifies:
            raise ValueError(f"loss must be one for numbers, not {self.loss!r}. For classes, use a classifier.")
        if not loss.has_intercept:
            raise ValueError(f"The {loss.name} loss predicts no mean of y. For survival times, use SparseCox.")
        return self._read(X, y, loss, sample_weight=sample_weight, offset=offset)

    def _keep(self, fit: PathResult, index: int = -1) -> None:
        super()._keep(fit, index)
        self.loss_ = fit.fitted_loss

    def _fitted_loss(self) -> Loss:
        return get_loss(getattr(self, "loss_", self.loss))  # version 1 of saved models has only the name

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The mean of y, or a list of them for tasks. Without `offset`, it is the mean at an offset of 0."""
        return self._as_fitted([self._fitted_loss().mean(margin) for margin in self._margins(X, offset)])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², or for other losses the share of deviance explained, beyond any offset. For tasks, the mean of theirs."""
        from sklearn.metrics import r2_score

        loss = self._fitted_loss()

        def explained(truth: Any, predicted: tuple[np.ndarray, Any], sample_weight: Any) -> Any:
            margins, known = predicted
            if loss.quadratic and known is None:
                return r2_score(truth, margins, sample_weight=sample_weight)
            truth = loss.read(truth, "y", len(margins)).reshape(len(margins), -1)
            weights = read_weights(sample_weight, "sample_weight", len(margins))
            known = read_offset(0.0 if known is None else known, "offset", *truth.shape)
            assert known is not None
            responses = zip(truth.T, margins.reshape(truth.shape).T, known.T, strict=True)
            return np.mean([deviance_explained(loss, y, m[:, None], weights, o[:, None]) for y, m, o in responses])

        tasks = zip(self._margins(X, offset), self._per_task("offset", offset), strict=True)
        return self._mean_score(explained, y, self._as_fitted(list(tasks)), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = _takes_any_numbers(get_loss(self.loss))
        tags.target_tags.positive_only = not tags.target_tags.multi_output
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class TaskClassifier(ClassifierMixin, TaskModel, NamedCoefficients):
    """Logistic loss for two classes, and multinomial for more."""

    class_weight: ClassWeight = None

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        problem = self._read(X, y, None, sample_weight=sample_weight, offset=offset, class_weight=self.class_weight)
        self.classes_: Any = problem.classes
        return problem

    def _class_margins(self, X: Any, offset: Any) -> list[np.ndarray]:
        return [class_margins(margins) for margins in self._margins(X, offset)]

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictor: the log odds of `classes_[1]`, or with more classes a column for each."""
        return self._as_fitted([m[:, 0] if m.shape[1] == 1 else m for m in self._margins(X, offset)])

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The most probable class of each row, or a list of them for tasks."""
        return self._as_fitted([self.classes_[m.argmax(axis=1)] for m in self._class_margins(X, offset)])

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """The probability of each class, in the order of `classes_`."""
        return self._as_fitted([softmax(m, axis=1) for m in self._class_margins(X, offset)])

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`, finite also where that rounds to zero."""
        return self._as_fitted([log_softmax(m, axis=1) for m in self._class_margins(X, offset)])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Accuracy. For tasks, the mean of theirs."""
        from sklearn.metrics import accuracy_score

        return self._mean_score(accuracy_score, y, self.predict(X, offset), sample_weight)
