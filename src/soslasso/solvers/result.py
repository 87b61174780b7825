"""What `path` returns."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data import Predictor, as_storage, is_task_list
from soslasso.data.inputs import check_as_fitted, per_task, read_offset
from soslasso.losses import Loss, get_loss
from soslasso.penalties import Penalty
from soslasso.runtime.arrays import Bools, Floats, Ints


class Status(StrEnum):
    """Why a fit stopped."""

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    STALLED = "stalled"  # rounding allowed no more progress
    UNCONVERGED = "unconverged"  # in a saved fit that does not say why


@dataclass(eq=False, repr=False)
class PathResult:
    """Fits at a series of alphas. The first axis of every array follows `alphas`.

    Attributes
    ----------
    alphas : array
    coef : scipy.sparse.csr_array
        All the tasks' coefficients end to end, in the caller's units. Within a task there is one block of
        features for each class or response.
    intercept : array
        It has an axis for tasks if lists were given, and then one for classes or responses.
    objective, training_loss : array
        The loss with and without the penalty.
    gap : array
        The optimum is at least `objective - gap`. NaN for a nonconvex penalty, or where there is no penalty.
    error : array
        What was compared with `tol`: the gap over the objective (0 at rounding level), or else the
        stationarity residual.
    converged, n_iter : array
    status : array of str
        Why each fit stopped: "converged", "max_iter", or "stalled" by rounding.
    penalty, fitted_loss : Penalty, Loss
        Those used, with their defaults filled in. `loss` is the loss's name.
    null_objective : float
        The loss with every penalised coefficient at zero.
    alpha_max : float
        The least alpha that gives that fit. Infinite for ridge.
    classes : array or None
        The labels, in the order of their codes.
    set_norms : scipy.sparse.csr_array or None
        The norm of each set's share of the (standardised and weighted) coefficients.
    history : list of arrays or None
        For ISTA and FISTA, the objective at the start and after each step.
    """

    alphas: Floats
    coef: sparse.csr_array
    intercept: Floats
    objective: Floats
    gap: Floats
    error: Floats
    converged: Bools
    n_iter: Ints
    training_loss: Floats
    null_objective: float
    alpha_max: float
    penalty: Penalty
    loss: str
    n_features: tuple[int, ...]
    n_outputs: int
    multi_task: bool
    classes: np.ndarray | None
    feature_names: list[list[str] | None] | None
    set_norms: sparse.csr_array | None
    history: list[Floats] | None
    fitted_loss: Loss = None  # type: ignore[assignment]
    max_iter: int | None = None

    def __post_init__(self) -> None:
        self.fitted_loss = self.fitted_loss or get_loss(self.loss)

    @property
    def status(self) -> np.ndarray:
        if self.max_iter is None:
            return np.where(self.converged, Status.CONVERGED, Status.UNCONVERGED)
        return np.select(
            [self.converged, self.n_iter >= self.max_iter], [Status.CONVERGED, Status.MAX_ITER], Status.STALLED
        )

    def __repr__(self) -> str:
        return (
            f"<PathResult: {type(self.penalty).__name__}, {self.loss} loss, {len(self.n_features)} task(s), "
            f"{self.converged.sum()} of {len(self.alphas)} alphas converged>"
        )

    @property
    def _multi_output(self) -> bool:
        return self.intercept.ndim > 1 + self.multi_task

    def _row(self, matrix: sparse.csr_array, index: int) -> Floats:
        row, dense = range(len(self.alphas))[index], np.zeros(matrix.shape[1])
        stored = slice(matrix.indptr[row], matrix.indptr[row + 1])
        dense[matrix.indices[stored]] = matrix.data[stored]
        return dense

    def task_coef(self, index: int = -1) -> list[Floats]:
        """Each task's coefficients at one alpha, dense: (features,), or (outputs, features)."""
        coef, tasks, end = self._row(self.coef, index), [], 0
        for p in self.n_features:
            own = coef[end : end + p * self.n_outputs]
            end += len(own)
            tasks.append(own.reshape(self.n_outputs, p) if self._multi_output else own)
        return tasks

    def active_sets(self, index: int = -1) -> Ints:
        """The sets in use at one alpha, by their numbers.

        Where sets overlap, one can hold a nonzero coefficient and yet be unused. At `l1_ratio=1` or
        alpha 0 sets play no part, and these are all that hold one.
        """
        sets = self.penalty.resolve_sets(self.n_features, self.n_outputs)
        holding = np.add.reduceat(self._row(self.coef, index)[sets.indices] != 0, sets.indptr[:-1]) > 0
        if self.set_norms is None or self.alphas[index] == 0:
            return holding.nonzero()[0]
        free = np.asarray(getattr(self.penalty, "set_weights", None)) == 0
        used = self._row(self.set_norms, index).nonzero()[0]
        return np.union1d(used[used < len(sets)], (holding & free).nonzero()[0])

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Linear predictors, rows x alphas, with a last axis for classes or responses. A list for tasks."""
        n_tasks = len(self.n_features)
        if is_task_list(X) != self.multi_task or (self.multi_task and len(X) != n_tasks):
            raise ValueError(f"X must be a list of {n_tasks} tasks." if self.multi_task else "X must be one task.")
        Xs, offsets = (X, per_task(offset, "offset", n_tasks)) if self.multi_task else ([X], [offset])
        predictor, margins = Predictor(self.coef, self.intercept, self.n_features), []
        for task in range(n_tasks):
            suffix = f" of task {task}" if self.multi_task else ""
            names = self.feature_names[task] if self.feature_names else None
            storage = as_storage(Xs[task], f"X{suffix}", least_rows=0)
            check_as_fitted(storage, f"X{suffix}", self.n_features[task], names)
            storage.refuse_non_finite(f"X{suffix}")
            shift = read_offset(offsets[task], f"offset{suffix}", storage.shape[0], self.n_outputs)
            margin = predictor.margins(task, storage, shift)
            margins.append(margin if self._multi_output else margin[:, :, 0])
        return margins if self.multi_task else margins[0]

    def plot(self, ax: Any = None) -> Any:
        """Draw each coefficient against alpha, and return the matplotlib axes."""
        from soslasso.plots import plot_path

        outputs = range(self.n_outputs) if self.classes is None else self.classes[: self.n_outputs]
        names = [
            f"{name}" + f" ({output})" * self._multi_output + f", task {task}" * self.multi_task
            for task, p in enumerate(self.n_features)
            for output in outputs
            for name in (self.feature_names and self.feature_names[task]) or (f"x{j}" for j in range(p))
        ]
        return plot_path(self.alphas, self.coef, names, ax)
