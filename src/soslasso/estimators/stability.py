"""Variable selection with a bound on the expected number of false selections."""

import functools
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from soslasso.data import Rows, as_storage, is_task_list
from soslasso.estimators.cross_validation import GroupAware
from soslasso.estimators.path_model import TaskModel
from soslasso.inference import stability_bound
from soslasso.inference.arguments import feature_names, generator
from soslasso.inference.entry_order import EntryOrder
from soslasso.losses import Cox, Loss, get_loss
from soslasso.resampling.executors.threads import parallel_map
from soslasso.resampling.halves import Halves
from soslasso.runtime.arrays import number_in, one_of, whole_number
from soslasso.runtime.threads import one_blas_thread
from soslasso.sets import as_sets


def _holds_classes(targets: Any) -> bool:
    if targets is None or any(np.asarray(y).ndim != 1 for y in targets):
        return False
    values = {value for y in targets for value in np.asarray(y).tolist()}
    return len(values) == 2 or any(isinstance(value, str) for value in values)


def _some_columns(X: Any, columns: np.ndarray) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[:, columns]
    return X[:, columns] if hasattr(X, "columns") else as_storage(X).take(features=columns)


@dataclass(repr=False, eq=False)
class StabilitySelection(SelectorMixin, TaskModel, GroupAware):
    """Keep the features that enter the path early on most halves of the rows.

    The rows are split in two, `n_pairs` times. Each half selects the first `n_selected` features to enter
    its path. The threshold on their frequencies comes from Shah and Samworth's bound, which counts as false
    any feature that a half selects no more often than it would a feature picked at random.

    Parameters
    ----------
    penalty : Penalty or str
        The lasso by default. Unpenalised features are always kept, and are outside the bound.
    loss : "auto", or a Loss or its name
        "auto" takes text, or any two values, as classes, a `Survival` as Cox's, and other numbers as continuous.
        Classes and events are shared equally between the halves. A feature counts once for all classes or responses.
    max_false : float
        The expected number of false selections to allow.
    n_selected : int, optional
        By default, as many as `max_false` allows at a threshold of 0.75 (0.9 with under 100 candidates).
    threshold : float, optional
        A frequency above 1/2. Given with `n_selected`, the two set the bound and `max_false` is not used.
    by : "feature" or "set"
        "set" selects the sets of an `SOS` or `Group` penalty, and the bound then counts sets.
    n_pairs : int
    assumption : "unimodal" or "none"
        The first bound is about half the second. It assumes that the share of pairs in which both halves
        select a given false feature has a unimodal distribution.
    class_weight : "balanced" or dict, optional
    fit_intercept, standardize, max_iter, tol, solver
        As for `soslasso.path`. Each half is standardised on its own rows.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        The result does not depend on it.

    Attributes
    ----------
    frequencies_ : ndarray of shape (features,), or a list with one per task
        The share of halves that selected each feature or, by set, the highest share among its sets.
    threshold_, n_selected_
        The values used.
    bound_ : float
        The bound on the expected number of false selections.
    set_frequencies_, selected_sets_ : ndarray
        By set only: each set's share, and the indices of those that reach the threshold.
    converged_ : bool
    n_iter_ : int
        The most iterations that any fit took at one alpha.
    """

    penalty: Any = "l1"
    loss: str | Loss = "auto"
    _: KW_ONLY
    max_false: float = 1.0
    n_selected: int | None = None
    threshold: float | None = None
    by: str = "feature"
    n_pairs: int = 50
    assumption: str = "unimodal"
    class_weight: Any = None
    standardize: bool = True
    random_state: Any = None
    n_jobs: int | None = None

    def _check_parameters(self) -> None:
        number_in(self.max_false, "max_false", 0, ends=False)
        whole_number(self.n_pairs, "n_pairs")
        one_of(self.by, "by", ("feature", "set"))
        one_of(self.assumption, "assumption", ("unimodal", "none"))
        if self.n_selected is not None:
            whole_number(self.n_selected, "n_selected")
        if self.threshold is not None and number_in(self.threshold, "threshold", 0.5, 1) == 0.5:
            raise ValueError("threshold must be above 0.5.")

    def _loss(self, targets: Any) -> Loss | None:
        """None stands for the loss that suits y's number of classes."""
        if self.loss != "auto":
            return get_loss(self.loss)
        if targets is not None and getattr(getattr(targets[0], "dtype", None), "names", None):
            return Cox()
        return None if _holds_classes(targets) else get_loss()

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Count selections. Rows with the same label in `groups` stay in the same half.

        For several tasks, each argument is a list.
        """
        self._check_parameters()
        loss = self._loss(y if is_task_list(X) else [y])
        problem = self._read(X, y, loss, sample_weight=sample_weight, offset=offset, class_weight=self.class_weight)
        order = EntryOrder(problem, problem.resolve(self.penalty), self.by == "set")
        tasks = zip(problem.sample_weight, problem.y, problem.per_task("groups", groups), strict=True)
        splitters = [
            Halves(weights, problem.loss.kinds_of_row(y), names, problem.of_task(task))
            for task, (weights, y, names) in enumerate(tasks)
        ]
        rng = generator(self.random_state)
        halves: list[Rows] = []
        for _ in range(self.n_pairs):
            halves += zip(*(splitter.draw(rng) for splitter in splitters), strict=True)

        self._set_bound(int(np.count_nonzero(~order.forced)), sum(len(each.rows) for each in splitters))
        with one_blas_thread():
            order.calibrate(self.n_selected_, halves[0])
        select = functools.partial(order.first, self.n_selected_)
        fits = parallel_map(select, halves, self.n_jobs, description="Subsampling", data=problem)
        chosen = np.concatenate([fit.candidates for fit in fits])
        frequencies = np.bincount(chosen, minlength=len(order.forced)) / len(halves)
        frequencies[order.forced] = 1
        self.frequencies_ = problem.as_given(np.split(order.feature_maxima(frequencies), np.cumsum(order.sizes)[:-1]))
        for name in ("set_frequencies_", "selected_sets_"):
            self.__dict__.pop(name, None)
        if self.by == "set":
            self.set_frequencies_ = frequencies
            self.selected_sets_ = np.flatnonzero(frequencies >= self.threshold_)
        failures = sum(not fit.converged for fit in fits)
        self.converged_, self.n_iter_ = not failures, max(1, *(fit.n_iter for fit in fits))
        if failures:
            warnings.warn(
                f"Fits on {failures} of {len(halves)} halves did not reach tol={self.tol:g}. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _set_bound(self, p: int, n_rows: int) -> None:
        if p == 0 or (self.n_selected or 1) > p:
            raise ValueError(f"Cannot select {self.n_selected or 1} of only {p} penalised {self.by}s.")
        rule = self.n_pairs, self.assumption
        q = self.n_selected
        if q is None:
            q = stability_bound.largest_selection(p, self.threshold, self.max_false, *rule)
            # A half cannot tell apart more features than about half its own rows.
            q = min(q, n_rows // 4)
        self.n_selected_ = int(q)
        self.threshold_ = self.threshold or stability_bound.lowest_threshold(q, p, self.max_false, *rule)
        self.bound_ = stability_bound.false_selection_bound(q, p, self.threshold_, *rule)
        if self.n_selected is None and self.bound_ > self.max_false:
            raise ValueError(
                f"At threshold={self.threshold:g} the bound is at least {self.bound_:.3g}, more than "
                f"max_false={self.max_false:g}. Raise one of them."
            )

    def get_support(self, indices: bool = False) -> Any:
        """A mask of the selected features, or their indices. For several tasks, a list of them."""
        check_is_fitted(self, "frequencies_")
        tasks = isinstance(self.frequencies_, list)
        masks = [each >= self.threshold_ for each in (self.frequencies_ if tasks else [self.frequencies_])]
        support = [np.flatnonzero(mask) for mask in masks] if indices else masks
        return support if tasks else support[0]

    def _get_support_mask(self) -> np.ndarray:
        """By column of X, where a factor is kept if any of its levels is."""
        return self._by_column(self.get_support(), 0)

    def _by_column(self, mask: np.ndarray, task: int) -> np.ndarray:
        coding = self._coding(task)
        return np.bincount(coding.column_of_feature, mask, len(coding.columns)) > 0 if coding else mask

    def transform(self, X: Any) -> Any:
        """The selected columns of X, or of each task."""
        support = self.get_support()
        if not isinstance(support, list):
            return _some_columns(X, self._get_support_mask().nonzero()[0]) if self.codings_ else super().transform(X)
        masks = [self._by_column(mask, task) for task, mask in enumerate(support)]
        widths = [len(mask) for mask in masks]
        if not is_task_list(X) or [np.shape(task)[1] for task in X] != widths:
            raise ValueError(f"X must be a list of tasks with {widths} columns, as it was in fit.")
        return [_some_columns(task, mask.nonzero()[0]) for task, mask in zip(X, masks, strict=True)]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` keeps."""
        if self.codings_:
            return self.feature_names_in_[self._get_support_mask()]
        return super().get_feature_names_out(input_features)

    def plot(self, ax: Any = None, max_features: int = 30) -> Any:
        """Draw the highest frequencies against the threshold, and return the axes."""
        from soslasso.plots.axes import GUIDE, axes_or_new, literal

        check_is_fitted(self, "frequencies_")
        frequencies, names = self._named_frequencies()
        shown = np.argsort(-frequencies, kind="stable")[:max_features]
        ax = axes_or_new(ax, figsize=(6.4, 1.2 + 0.25 * len(shown)))
        colours = np.where(frequencies[shown] >= self.threshold_, "C0", "0.55").tolist()
        labels = [literal(names[index]) for index in shown]
        ax.barh(np.arange(len(shown)), frequencies[shown], color=colours, tick_label=labels)
        ax.axvline(self.threshold_, **GUIDE | {"linestyle": "--", "zorder": 3})
        ax.set(xlim=(0, 1), xlabel="share of halves that selected it")
        ax.yaxis.set_inverted(True)
        return ax

    def _named_frequencies(self) -> tuple[np.ndarray, list[str]]:
        if hasattr(self, "set_frequencies_"):
            known = as_sets(self.penalty.sets).names or ()
            count = len(self.set_frequencies_)
            return self.set_frequencies_, [
                *map(str, known),
                *(f"set {index}" for index in range(len(known), count)),
            ]
        if not isinstance(self.frequencies_, list):
            return self.frequencies_, feature_names(self)
        names = [
            f"{name}, task {task}"
            for task, each in enumerate(self.frequencies_)
            for name in self.task_feature_names_[task] or (f"x{index}" for index in range(len(each)))
        ]
        return np.concatenate(self.frequencies_), names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
