"""The arrays that a fit needs, taken from the user's tables."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data import Preprocessed
from soslasso.formats.labels import listing
from soslasso.formats.tables import ReadOptions, Table
from soslasso.resampling.problem import Problem
from soslasso.tabular.columns import Column, encode, feature_names
from soslasso.tabular.copies import find_copies
from soslasso.tabular.events import event_labels, refuse_follow_up_features, refuse_ignored_censoring
from soslasso.tabular.outcome import Outcome, naming_cells
from soslasso.tabular.roles import assign_roles
from soslasso.tabular.settings import PATH_METHODS, Settings
from soslasso.tabular.slips import warn_of_slips
from soslasso.tabular.source import open_table, refuse_gaps, row_labels
from soslasso.tabular.subjects import group_rows, settle_subjects
from soslasso.tabular.target import choose_kind, choose_loss, ordered_levels, read_target

_FEWEST_ROWS = _FEWEST_EVENTS = 3
# Indicators are stored sparsely where there are this many features, and at most this share as many columns.
_SPARSE_FROM, _SPARSE_SHARE = 100, 0.1


def _fill_gaps(X: np.ndarray, weight: np.ndarray) -> np.ndarray:
    gaps = np.isnan(X)
    present = weight @ ~gaps
    # A column with no value to learn from becomes constant, and so gets no coefficient.
    means = weight @ np.where(gaps, 0, X) / np.where(present > 0, present, 1)
    return np.where(gaps, means, X)


def _usable_rows(table: Table, features: list[str], settings: Settings, notes: list[str]) -> np.ndarray:
    """The positions of the rows that have a weight, and the values that they need."""
    needed = settings.required if settings.missing == "impute" else settings.required + features
    if settings.missing == "refuse":
        refuse_gaps(table, needed)
    rows = np.flatnonzero(~table.missing(needed).any(axis=1))
    if len(rows) == 0:
        raise ValueError(f"Every row of {table.source} has a missing value, so none is left.")
    if len(rows) < len(table):
        notes.append(f"Rows left out for a missing value: {len(table) - len(rows):,} of {len(table):,}.")
    if settings.weights:
        complete = table.take(rows)
        weights = complete.numbers(settings.weights)
        complete.refuse(weights < 0, [settings.weights], "a weight is negative")
        if not weights.all():
            notes.append(f"Rows left out for a weight of 0: {np.count_nonzero(weights == 0):,}.")
        rows = rows[weights > 0]
    if len(rows) < _FEWEST_ROWS:
        raise ValueError(f"{table.source} has {len(rows)} usable rows, and a fit needs {_FEWEST_ROWS}.")
    return rows


def _usual_horizon(y: np.ndarray) -> float:
    """The median time of an event, at which some rows have had theirs and some are still followed."""
    return float(np.quantile(y["time"][y["event"]], 0.5, method="lower"))


def _column(table: Table, name: str, settings: Settings) -> Column:
    as_labels = name in settings.categorical or name in settings.reference
    if not as_labels and (table.is_numeric(name) or table.is_date(name)):
        return Column(name, date=table.is_date(name))
    levels = ordered_levels(table, name, settings)
    # A penalty treats all the labels alike. Without one, their features sum to the intercept's.
    unpenalised = settings.penalty == "least-squares" or settings.alpha == 0 or name in settings.unpenalized
    unique_fit = unpenalised or settings.debias
    return Column(name, levels, reference=unique_fit or name in settings.reference or len(levels) <= 2)


class EncodedTable:
    """The rows in use. X has NaN where a value is to be imputed, and y holds class codes, numbers or times."""

    large_from: int | None = None  # rows, from which one split takes the place of nested folds
    is_tally = False  # whether the groups are only the cells of a table of counts
    facts: Mapping[str, Any] = {}  # for the summary

    def __init__(self, source: Any, samples: Any, reading: ReadOptions, settings: Settings) -> None:
        self.notes: list[str] = []
        turned, strict = settings.features_in_rows, settings.missing == "refuse"
        table, dropped = open_table(source, samples, reading, self.notes, turned, settings.drop, strict=strict)
        self.name, self.reading = table.source, reading
        self.settings = settings = settings.respelt(table.resolve)
        self.roles = assign_roles(table, settings, dropped)
        refuse_ignored_censoring(table, settings, self.roles.features)
        refuse_follow_up_features(table, settings, self.roles.features)
        subjects = settle_subjects(table, settings, self.roles, dropped)
        positions = self._usable_rows(table)
        table = table.take(positions)
        self._encode(table, subjects)
        self.identifier = next(iter(self.roles.identifiers), None)
        self.row_labels = row_labels(table, positions, self.identifier)

    def _usable_rows(self, table: Table) -> np.ndarray:
        return _usable_rows(table, self.roles.features, self.settings, self.notes)

    def _encode(self, table: Table, subjects: Any) -> None:
        settings = self.settings
        self.columns = self._choose_columns(table)
        self.groups = group_rows(table, settings, subjects, self.notes)
        self.task, self.folds = (table.factor(name) if name else None for name in (settings.task, settings.folds))
        self.weights = table.numbers(settings.weights) if settings.weights else np.ones(len(table))
        self.kind, self.reason = choose_kind(table, settings)
        self._read_outcome(table)
        self.X = encode(table, self.columns, "Correct it, or give --drop or --categorical for its column.")
        self._group_copies()
        warn_of_slips(table, self.columns, None if self.classes else settings.target)
        if gaps := np.count_nonzero(np.isnan(self.X).any(axis=1)):
            self.notes.append(f"Rows with missing values, imputed by each training set's column means: {gaps:,}.")
        self.features = np.array(feature_names(self.columns), dtype=object)
        # Covariates are in every model, and so are never findings.
        self.forced = np.array([own.name in settings.unpenalized for own in self.columns for _ in own.features])

    def _group_copies(self) -> None:
        if (
            self.groups
            or self.folds
            or not (copies := find_copies(self.X, self.y, weighted=bool(self.settings.weights)))
        ):
            return
        self.groups, self.is_tally = copies
        found = f"{len(self.y) - len(self.groups.levels):,} rows repeat another's features"
        if self.settings.debias:
            raise ValueError(f"--debias needs independent rows, but {found} and outcome. Remove the copies.")
        self.notes.append(f"{found}, and are kept with it in the folds.")

    def _read_outcome(self, table: Table) -> None:
        settings = self.settings
        self.y, self.classes = read_target(table, settings, self.kind, self.task)
        self.loss = choose_loss(settings, self.kind, self.classes)
        labels = event_labels(table, settings) if settings.event else ()
        if len(labels) > 2:
            self.notes.append(f"Censored: the rows where {settings.event!r} is {listing(labels[1:])}.")
        self.outcome = Outcome(
            settings.event, labels, settings.start, settings.strata, settings.offset, settings.exposure
        )
        self.offsets = self.outcome.offsets(table) if self.outcome.offset_columns else None
        self.horizon = None
        if settings.event:
            self.y = self.outcome.survival(table, settings.target)
            if (count := self.y["event"].sum()) < _FEWEST_EVENTS:
                raise ValueError(f"{self.name} has {count} event(s), where {settings.event!r} is {labels[0]!r}.")
            if (settings.horizon or 0) > (last := self.y["time"].max()):
                raise ValueError(f"--horizon is {settings.horizon:g}, but no row was followed past {last:g}.")
            if not settings.start:
                self.horizon = _usual_horizon(self.y) if settings.horizon is None else settings.horizon
        elif not self.classes:
            with naming_cells(table, y=settings.target):
                self.loss.read(self.y, "y", len(table))

    def _choose_columns(self, table: Table) -> list[Column]:
        columns = [_column(table, name, self.settings) for name in self.roles.features]
        self.roles.uninformative += [column.name for column in columns if not column.features]  # in the rows left
        self.notes += self.roles.notes()
        if not (columns := [column for column in columns if column.features]):
            self._refuse_no_columns()
        if text := [column.name for column in columns if column.levels]:
            self.notes.append(f"Read as labels: {listing(text)}.")
        return columns

    def _refuse_no_columns(self) -> None:
        problem = f"{self.name} has no columns to predict {self.settings.target!r} from."
        raise ValueError(" ".join([problem, *self.notes]))

    @functools.cached_property
    def all_columns(self) -> list[Column]:
        """Those behind all the features."""
        return self.columns

    def _stored(self) -> list[Any]:
        """Each task's X. A fit fills the gaps with the means of its own training rows."""
        settings, width = self.settings, self.X.shape[1]
        only_paths = settings.penalty in PATH_METHODS and settings.alpha != 0 and not settings.debias
        is_sparse = only_paths and width >= _SPARSE_FROM and len(self.columns) <= _SPARSE_SHARE * width
        stored = sparse.csc_array if is_sparse else np.asarray
        return [Preprocessed(X, _fill_gaps) if np.isnan(X).any() else stored(X) for X in self.split(self.X)]

    @functools.cached_property
    def problem(self) -> Problem:
        tasks = self._stored()
        return Problem(
            tasks if self.task else tasks[0],
            self.split(self.y) if self.task else self.y,
            self.loss,
            offset=self.split(self.offsets) if self.task and self.offsets is not None else self.offsets,
            sample_weight=self.split(self.weights) if self.task else self.weights,
            class_weight="balanced" if self.settings.balance else None,
            task_names=[f"task {level!r}" for level in self.task.levels] if self.task else None,
            standardize=self.settings.standardize,
        )

    @functools.cached_property
    def task_rows(self) -> list[np.ndarray]:
        if self.task is None:
            return [np.arange(len(self.y))]
        order = np.argsort(self.task.codes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.task.codes))[:-1])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One array per task, from one with an entry per row."""
        return [values] if self.task is None else [values[rows] for rows in self.task_rows]

    def join(self, parts: list[np.ndarray]) -> np.ndarray:
        """The inverse of `split`."""
        return parts[0] if self.task is None else np.concatenate(parts)[np.argsort(np.concatenate(self.task_rows))]
