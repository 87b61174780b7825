"""The data and settings that every fold of one analysis shares."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from soslasso.data import Dataset, Predictor, Rows
from soslasso.data.classes import ClassWeight
from soslasso.data.names import bounds_by_name, penalty_by_name
from soslasso.losses import Loss
from soslasso.penalties import Penalty, get_penalty
from soslasso.runtime.arrays import Floats
from soslasso.solvers import PathResult
from soslasso.solvers.regularisation_path import grid_of, path_of


class Problem(Dataset):
    """One task or several, checked once, and ready to be fitted on any subset of rows without copying X.

    Parameters
    ----------
    X, y, loss, sample_weight, offset
        As for `soslasso.path`.
    class_weight : "balanced" or dict, optional
        Balanced weights are worked out within each task, from the rows in use alone.
    task_names : list of str, optional
        What messages call the tasks.
    **options
        Passed to `soslasso.path` in every fit: `standardize`, `bounds`, `tol` and so on.

    Attributes
    ----------
    X, y, sample_weight, offset : list
        One entry per task, also when there is one task.
    classes : ndarray or None
        The sorted labels of all the tasks, for the logistic and multinomial losses.
    """

    _counts_unweighted_labels = True
    _pinned: tuple[Rows | None, Self] | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: str | Loss | None = "squared",
        *,
        sample_weight: Any = None,
        offset: Any = None,
        class_weight: ClassWeight = None,
        task_names: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            X,
            y,
            loss,
            sample_weight=sample_weight,
            offset=offset,
            class_weight=class_weight,
            classes=options.pop("classes", None),
            task_names=task_names,
            fit_intercept=options.get("fit_intercept", True),
            penalised=options.pop("penalised", True),
        )
        self.class_weight, self.options = class_weight, options
        if "bounds" in options:
            options["bounds"] = bounds_by_name(options["bounds"], self)

    def __getstate__(self) -> dict[str, Any]:
        # A copy is about to be changed, so what was pinned no longer holds for it.
        return {name: value for name, value in vars(self).items() if name != "_pinned"}

    @property
    def X(self) -> list[Any]:
        """Each task's matrix."""
        return [storage.take() for storage in self.storages]

    def pinned(self, rows: Rows | None = None) -> Self:
        """A copy, for one thread, whose fits on these very `rows` share their moments and copied columns."""
        problem, view = copy.copy(self), self.training(rows)
        view.prepared = {}
        problem._pinned = rows, view
        return problem

    def training(self, rows: Rows | None = None) -> Self:
        if self._pinned is not None and self._pinned[0] is rows:
            return self._pinned[1]
        return super().training(rows)

    def resolve(self, penalty: Any) -> Penalty:
        """The penalty that a fit would use, with any named arrays in the order of the columns."""
        return penalty_by_name(get_penalty(penalty), self)

    def path(self, penalty: Any, rows: Rows | None = None, **options: Any) -> PathResult:
        """Fit on `rows` (by default all). The options, such as `fractions`, go to `soslasso.path`."""
        return path_of(self.training(rows), penalty, **self.options | options)

    def alpha_grid(self, penalty: Any, **options: Any) -> Floats:
        """The default grid for all the rows."""
        return grid_of(self.training(), penalty, **self.options | options)

    def margins(self, fit: Any, rows: Rows) -> list[np.ndarray]:
        """For each task, the linear predictors of its `rows` along a path: rows x alphas x outputs."""
        predictor = Predictor(fit.coef, fit.intercept, self.n_features)
        return [predictor.margins(task, self.storages[task], self.offset[task], own) for task, own in enumerate(rows)]

    def all_rows(self) -> list[np.ndarray]:
        """Every row of each task."""
        return [np.arange(count) for count in self.n_rows]
