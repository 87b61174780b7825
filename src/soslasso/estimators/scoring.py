"""scikit-learn's scorers as held-out losses along a path."""

import copy
from typing import Any

import numpy as np
import sklearn

from soslasso.data import Rows
from soslasso.estimators.path_model import TaskModel
from soslasso.resampling.problem import Problem
from soslasso.solvers import PathResult


class NegativeScore:
    """Minus a scorer's value at each alpha, averaged over the tasks."""

    def __init__(self, estimator: TaskModel, scoring: Any) -> None:
        from sklearn.metrics import check_scoring  # which is slow to import

        if not isinstance(scoring, str) and not callable(scoring):
            raise ValueError(f"scoring must be one scorer or its name, not {scoring!r}.")
        self.scorer = check_scoring(estimator, scoring)
        self.estimator = copy.copy(estimator)
        for name in ("feature_names_in_", "codings_"):  # it is given matrices
            self.estimator.__dict__.pop(name, None)

    def __call__(self, problem: Problem, rows: Rows, fit: PathResult) -> np.ndarray:
        held_out = {}
        for task, kept in enumerate(rows):
            if len(kept := kept[problem.sample_weight[task][kept] > 0]):
                storage = problem.storages[task].filled_with(fit.fills[task] if fit.fills else None)
                held_out[task] = (kept, storage.take(kept))
        scores = []
        with sklearn.config_context(assume_finite=True):
            for index in range(len(fit.alphas)):
                coef = fit.task_coef(index)
                intercept = np.reshape(fit.intercept[index], (len(coef), -1))
                scores.append(
                    [self._score(problem, task, *held, coef[task], intercept[task]) for task, held in held_out.items()]
                )
        return -np.mean(scores, axis=1)

    def _score(
        self, problem: Problem, task: int, rows: np.ndarray, X: Any, coef: np.ndarray, intercept: np.ndarray
    ) -> float:
        model = copy.copy(self.estimator)
        model.coef_ = np.atleast_2d(coef) if problem.classes is not None else coef
        model.intercept_, model.n_features_in_ = intercept, X.shape[1]
        if (offset := problem.offset[task]) is not None:
            # A scorer cannot pass an offset on, so each row gets an intercept of its own.
            model.intercept_ = intercept + offset[rows]
        weights = {"sample_weight": problem.sample_weight[task][rows]} if problem.weighted else {}
        return self.scorer(model, X, problem.y[task][rows], **weights)
