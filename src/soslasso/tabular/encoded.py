"""The arrays that a fit needs, taken from the user's tables."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.tables import NotANumber, ReadOptions, Table
from soslasso.tabular.columns import Column, encode, find_level, level_codes
from soslasso.tabular.likeness import Candidate
from soslasso.tabular.roles import Roles, assign_roles, choose_kind
from soslasso.tabular.settings import PATH_METHODS, Settings
from soslasso.tabular.slips import warn_of_slips
from soslasso.tabular.source import Source, open_source

MAX_CLASSES = 200
_FEWEST_ROWS = 3


@dataclass(frozen=True)
class Labelled:
    """A column of labels, as positions among its levels."""

    name: str
    levels: tuple[str, ...]
    codes: np.ndarray

    @classmethod
    def read(cls, source: Source, name: str, levels: tuple[str, ...] | None = None) -> "Labelled":
        table = source.owner(name)
        levels = levels or table.levels(name)
        return cls(table.resolve(name), levels, level_codes(table, name, levels))


@dataclass(frozen=True)
class EncodedTable:
    """The rows in use. X has NaN where a value is to be imputed, and y holds class codes or numbers."""

    name: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    columns: list[Column]
    target: str
    kind: str
    reason: str
    classes: tuple[str, ...] | None
    task: Labelled | None
    folds: Labelled | None
    groups: Labelled | None
    unpenalized: set[str]
    left_out: list[str]
    identifier: str | None
    row_labels: dict[str, Any]
    notes: list[str]

    @property
    def loss(self) -> str:
        if self.classes is not None:
            return "logistic" if len(self.classes) == 2 else "multinomial"
        return "poisson" if self.kind == "counts" else "squared"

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
        return np.concatenate(parts)[np.argsort(np.concatenate(self.task_rows))]


def _complete_rows(
    source: Source, roles: Roles, required: list[str], settings: Settings, notes: list[str]
) -> np.ndarray:
    features = [column.name for column in roles.columns]
    if settings.missing == "refuse":
        source.incomplete(required + features, "Fill it in, or give --missing drop or --missing impute.")
    dropped = source.incomplete(required + features if settings.missing == "drop" else required)
    if dropped.all():
        raise ValueError(f"Every row of {source.features.source} has a missing value, so none is left.")
    if dropped.any():
        notes.append(f"Rows left out for a missing value: {dropped.sum():,} of {len(dropped):,}.")
    return ~dropped


def _read_weights(source: Source, name: str | None) -> np.ndarray:
    if name is None:
        return np.ones(len(source))
    table = source.owner(name)
    weights = table.numbers(name)
    if (negative := weights < 0).any():
        raise ValueError(f"{table.source}: a weight is negative at {table.locate(negative[:, None], [name])}.")
    return weights


def _check_classes(table: Table, target: Labelled, task: Labelled | None, fewest: int) -> None:
    counts = np.bincount(target.codes)
    if len(counts) < 2:
        raise ValueError(f"{table.source}: {target.name!r} has only one class, {target.levels[0]!r}.")
    if (rare := counts[target.codes] < fewest).any():
        raise ValueError(
            f"{table.source}: cross-validation needs {fewest} rows of each class, and there are fewer of the "
            f"one at {table.locate(rare[:, None], [target.name])}. Correct or remove those rows."
        )
    if len(counts) > MAX_CLASSES:
        raise ValueError(f"{target.name!r} has {len(counts):,} classes, and the limit is {MAX_CLASSES}.")
    for code, level in enumerate(() if task is None else task.levels):
        if task is not None and len(np.unique(target.codes[task.codes == code])) < 2:
            raise ValueError(f"{table.source}: task {level!r} has only one class of {target.name!r}.")


def _ordered_levels(source: Source, name: str, settings: Settings) -> tuple[tuple[str, ...], bool]:
    """A column's labels, and whether the first is a reference that the user chose."""
    levels = source.owner(name).levels(name)
    chosen = [label for column, label in settings.references.items() if source.resolve(column) == name]
    if not chosen:
        return levels, False
    first = find_level(levels, chosen[-1], "--reference", name)
    return (first, *(level for level in levels if level != first)), True


def _read_classes(source: Source, settings: Settings) -> Labelled:
    name = source.resolve(settings.target)
    classes, has_reference = _ordered_levels(source, name, settings)
    if settings.positive is not None and len(classes) > 1:
        if len(classes) > 2:
            raise ValueError(f"--positive is for two classes, and {name!r} has {len(classes)}: {listing(classes)}.")
        if find_level(classes, settings.positive, "--positive", name) == classes[0]:
            if has_reference:
                raise ValueError(f"{classes[0]!r} cannot be both the --positive class and the --reference.")
            classes = classes[::-1]
    return Labelled.read(source, name, classes)


def _final_columns(source: Source, columns: list[Column], settings: Settings) -> list[Column]:
    """Put the labels in order. Rows that were left out may have taken some with them."""
    final = []
    for column in columns:
        if column.levels:
            levels, has_reference = _ordered_levels(source, column.name, settings)
            column = Column(column.name, levels, (column.reference or has_reference) and len(levels) > 1)
        final.append(column)
    return [column for column in final if column.features]


def _read_target(source: Source, settings: Settings, kind: str, task: Labelled | None) -> tuple[np.ndarray, Any]:
    table = source.owner(settings.target)
    if kind != "regression" and settings.penalty not in PATH_METHODS:
        raise ValueError(
            f"--penalty {settings.penalty} is for regression, not {kind}. "
            "To treat the target as amounts, give --kind regression."
        )
    if kind == "classification":
        target = _read_classes(source, settings)
        _check_classes(table, target, task, _FEWEST_ROWS if settings.tuned else 2)
        return target.codes, target.levels
    if settings.balance:
        raise ValueError(f"--balance is for classification, not {kind}.")
    if settings.positive is not None:
        raise ValueError(f"--positive is for classification, not {kind}.")
    y = table.numbers(settings.target)
    if kind == "counts" and (negative := y < 0).any():
        raise ValueError(
            f"{table.source}: a count is negative at {table.locate(negative[:, None], [settings.target])}."
        )
    if y.min() == y.max():
        raise ValueError(
            f"{table.source}: {settings.target!r} is {y[0]:g} in every row, so there is nothing to predict."
        )
    return y, None


def _note_roles(roles: Roles, notes: list[str]) -> None:
    if roles.identifiers and roles.identifiers != ["row names"]:
        notes.append(f"Left out as identifiers (--keep uses one): {listing(roles.identifiers)}.")
    elif roles.identifiers:
        notes.append("Left out as identifiers: the row names.")
    if roles.dates:
        notes.append(f"Left out as dates (--keep uses one, as a count of days): {listing(roles.dates)}.")
    if roles.uninformative:
        notes.append(f"Left out for being empty or one label throughout: {listing(roles.uninformative)}.")
    if text := [column.name for column in roles.columns if column.levels]:
        notes.append(f"Read as labels: {listing(text)}.")


def _group_subjects(
    source: Source, subjects: Candidate, rows: np.ndarray, settings: Settings, notes: list[str]
) -> Labelled:
    """Each subject goes by its first row's cell. Rows with a blank may be anyone's, so they stay together too."""
    name = subjects.column
    if settings.debias:
        raise ValueError(f"--debias needs independent rows, but {name!r} repeats. If they are, --drop it.")
    if not settings.folds:
        shared = f"stem in {name!r}" if subjects.is_part else repr(name)
        notes.append(f"Rows with the same {shared} are kept together in the folds (--drop undoes that).")
    _, first_rows, codes = np.unique(subjects.codes[rows], return_index=True, return_inverse=True)
    return Labelled(name, tuple(source.owner(name).take(first_rows).texts(name)), codes)


def encode_table(table: Any, samples: Any, reading: ReadOptions | None, settings: Settings) -> EncodedTable:
    notes: list[str] = []
    source, drop = open_source(
        table,
        samples,
        reading,
        notes,
        features_in_rows=settings.features_in_rows,
        drop=settings.drop,
        drop_unmatched=settings.missing != "refuse",
    )
    roles = assign_roles(source, settings, drop)
    required = list(filter(None, (settings.target, settings.task, settings.folds, settings.groups, settings.weights)))
    positions = np.flatnonzero(_complete_rows(source, roles, required, settings, notes))
    source = source.take(positions)
    weights = _read_weights(source, settings.weights)
    if not weights.all():
        notes.append(f"Rows left out for a weight of 0: {np.count_nonzero(weights == 0):,}.")
        source, positions, weights = (
            source.take(np.flatnonzero(weights)),
            positions[weights > 0],
            weights[weights > 0],
        )
    if len(source) < _FEWEST_ROWS:
        raise ValueError(f"{source.features.source} has {len(source)} usable rows, and a fit needs {_FEWEST_ROWS}.")
    _note_roles(roles, notes)
    columns = _final_columns(source, roles.columns, settings)
    task, folds, groups = (
        Labelled.read(source, name) if name else None for name in (settings.task, settings.folds, settings.groups)
    )
    # Ids such as P01_a differ in every row, so as --groups they can only mean their stems.
    groups_nothing = groups is None or len(groups.levels) == len(source)
    if groups_nothing and roles.subjects is not None:
        groups = _group_subjects(source, roles.subjects, positions, settings, notes)
    kind, reason = choose_kind(source.owner(settings.target), settings)
    y, classes = _read_target(source, settings, kind, task)
    try:
        X = encode(source, columns)
    except NotANumber as error:
        raise ValueError(f"{error} Correct it, or give --drop or --categorical for its column.") from None
    warn_of_slips(source, columns, None if classes else settings.target)
    if gaps := np.count_nonzero(np.isnan(X).any(axis=1)):
        notes.append(f"Rows with gaps, filled with each training set's own column means: {gaps:,}.")
    identifier = roles.identifiers[0] if roles.identifiers else None
    return EncodedTable(
        name=source.features.source,
        X=X,
        y=y,
        weights=weights,
        columns=columns,
        target=source.resolve(settings.target),
        kind=kind,
        reason=reason,
        classes=classes,
        task=task,
        folds=folds,
        groups=groups,
        unpenalized={source.resolve(name) for name in settings.unpenalized},
        left_out=roles.identifiers + roles.dates + roles.uninformative,
        identifier=identifier,
        row_labels=source.row_labels(positions, identifier),
        notes=notes,
    )
