"""What `path` returns."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
from scipy import sparse

from soslasso.data import Coding, Predictor, is_task_list
from soslasso.data.inputs import as_fitted, per_task, read_offset
from soslasso.data.labelled import labelled, names_or_numbers
from soslasso.losses import Loss, get_loss
from soslasso.penalties import Penalty
from soslasso.runtime.arrays import Bools, Floats, Ints, number_in
from soslasso.solvers.grid import read_alphas
from soslasso.solvers.interpolation import neighbour_shares

# The fields with an entry for each alpha, other than `alphas` and the sparse ones.
PER_ALPHA = ("intercept", "objective", "gap", "error", "converged", "n_iter", "training_loss", "deviance_explained")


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
    deviance_explained : array
        The share of the training rows' deviance, about a model of intercepts and offsets alone, that the fit
        removes. For the squared loss it is R².
    size : array
        The number of nonzero coefficients, over all the tasks, classes and responses.
    stopped_early : bool
        Whether `max_size` left out some of the alphas.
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
    feature_names, codings, spreads : list or None
        For each task: its features' names, how they came from categorical columns, and their standard
        deviations (about zero, if there is no intercept).
    fills : list or None
        For each task of `Genotypes`: what a missing call counts as, which is each variant's training mean.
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
    deviance_explained: Floats = None  # type: ignore[assignment]
    stopped_early: bool = False
    codings: list[Coding | None] | None = None
    spreads: list[Floats] | None = None
    fills: list[Floats | None] | None = None

    def __post_init__(self) -> None:
        self.fitted_loss = self.fitted_loss or get_loss(self.loss)
        if self.deviance_explained is None:  # in a saved fit that did not record it
            self.deviance_explained = np.full(len(self.alphas), np.nan)

    @property
    def size(self) -> Ints:
        return np.diff(self.coef.indptr)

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
            f"{self.converged.sum()} of {len(self.alphas)} alphas converged"
            f"{', stopped early by max_size' * self.stopped_early}>"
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
        return self._by_task(self._row(self.coef, index))

    def _by_task(self, coef: Floats) -> list[Floats]:
        tasks, end = [], 0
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

    def part(self, part: slice) -> Self:
        """The fits at a slice of the alphas."""
        if len(self.alphas[part]) == len(self.alphas) and part.step is None:
            return self
        names = ("alphas", "coef", "set_norms", "history", *PER_ALPHA)
        return replace(self, **{name: own[part] for name in names if (own := getattr(self, name)) is not None})

    def _names(self, task: int) -> list[str] | None:
        return self.feature_names[task] if self.feature_names else None

    def _at(self, alphas: Floats) -> tuple[sparse.csr_array, Floats]:
        """`coef` and `intercept` at other alphas."""
        # A nonconvex fit that was given a start need not be empty, even above alpha_max.
        stays_empty = (
            self.penalty.convex or (self.training_loss == self.null_objective)[self.alphas >= self.alpha_max].all()
        )
        shares = neighbour_shares(self.alphas, alphas, self.alpha_max if stays_empty else np.inf, self.penalty)
        intercept = shares @ self.intercept.reshape(len(self.alphas), -1)
        return shares @ self.coef, intercept.reshape(-1, *self.intercept.shape[1:])

    def table(self) -> Any:
        """A data frame with a row for each fit: alpha, size, deviance_explained and converged."""
        import pandas as pd

        columns = {name: getattr(self, name) for name in ("size", "deviance_explained", "converged")}
        return pd.DataFrame({"alpha": self.alphas} | columns)

    def coefficients(self, alpha: float) -> Any:
        """The intercept and coefficients as a pandas Series, by feature name. A list of them for tasks.

        With several responses, or more than two classes, it is a data frame with a column for each.

        Parameters
        ----------
        alpha : float
            Between two of the path's alphas, the result is interpolated linearly, and so is approximate. That
            is refused for a nonconvex penalty, whose fits can jump. Beyond the path's ends it is an error, except
            above a path that starts at `alpha_max`, where the fit no longer changes.
        """
        coef, intercept = self._at(np.array([number_in(alpha, "alpha", 0)]))
        tasks = zip(self._by_task(coef.toarray()[0]), intercept.reshape(len(self.n_features), -1), strict=True)
        named = [
            labelled(own, constant if self.fitted_loss.has_intercept else None, self._names(task), self.classes)
            for task, (own, constant) in enumerate(tasks)
        ]
        return named if self.multi_task else named[0]

    def predict(self, X: Any, offset: Any = None, *, alpha: Any = None) -> Any:
        """Linear predictors, rows x alphas, with a last axis for classes or responses. A list for tasks.

        Parameters
        ----------
        X : array, sparse matrix or data frame, or a list of them
        offset : array, or a list of them, optional
        alpha : float or array, optional
            In place of the path's own alphas, as for `coefficients`. For one number there is no axis of alphas.
        """
        n_tasks = len(self.n_features)
        if is_task_list(X) != self.multi_task or (self.multi_task and len(X) != n_tasks):
            raise ValueError(f"X must be a list of {n_tasks} tasks." if self.multi_task else "X must be one task.")
        Xs, offsets = (X, per_task(offset, "offset", n_tasks)) if self.multi_task else ([X], [offset])
        coef, intercept = (self.coef, self.intercept) if alpha is None else self._at(read_alphas(alpha, "alpha"))
        predictor, margins = Predictor(coef, intercept, self.n_features), []
        for task, p in enumerate(self.n_features):
            suffix = f" of task {task}" if self.multi_task else ""
            coding = self.codings[task] if self.codings else None
            storage = as_fitted(Xs[task], f"X{suffix}", p, self._names(task), coding, least_rows=0)
            storage = storage.filled_with(self.fills[task] if self.fills else None)
            storage.refuse_non_finite(f"X{suffix}")
            shift = read_offset(offsets[task], f"offset{suffix}", storage.shape[0], self.n_outputs)
            margin = predictor.margins(task, storage, shift)
            margin = margin if self._multi_output else margin[:, :, 0]
            margins.append(margin if alpha is None or np.ndim(alpha) else margin[:, 0])
        return margins if self.multi_task else margins[0]

    def plot(self, ax: Any = None, *, standardize: bool = True) -> Any:
        """Draw each coefficient against alpha, with the models' sizes above, and return the matplotlib axes.

        The features with the largest coefficients per standard deviation are named. With `standardize=False`
        they are drawn in the units of X.
        """
        from soslasso.plots import plot_path

        outputs = range(self.n_outputs) if self.classes is None else self.classes[: self.n_outputs]
        names = [
            f"{name}" + f" ({output})" * self._multi_output + f", task {task}" * self.multi_task
            for task, p in enumerate(self.n_features)
            for output in outputs
            for name in names_or_numbers(self._names(task), p)
        ]
        spreads = self.spreads and np.concatenate([np.tile(own, self.n_outputs) for own in self.spreads])
        ax = plot_path(self.alphas, self.coef, names, ax, spreads=spreads, standardize=standardize, sizes=self.size)
        ax.set_title(f"{type(self.penalty).__name__} penalty, {self.loss} loss", loc="left", fontsize="medium")
        return ax
