"""What is predicted: its kind, its values and the order of its classes."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from soslasso.formats.labels import label_key, listing, name_key
from soslasso.formats.tables import Factor, Table
from soslasso.tabular.columns import level_codes
from soslasso.tabular.settings import PATH_METHODS, Settings

MAX_CLASSES = 200
_CLASS_NAME = re.compile(r"(.* )?(class|label|category|type|subtype|species|group|cluster|target)")
_FEW_CODES = 10


def choose_kind(table: Table, settings: Settings) -> tuple[str, str]:
    """Return "regression", "classification" or "counts", and the reason."""
    name = settings.target
    if settings.kind != "auto":
        return settings.kind, "as asked"
    as_labels = name in settings.categorical or name in settings.reference
    if table.is_date(name) and not as_labels:
        raise ValueError(f"{name!r} holds dates. Give a count of days in its place, or --kind classification.")
    if as_labels or not table.is_numeric(name):
        return "classification", f"since {name!r} holds labels"
    values = np.unique(table.numbers(name))
    if len(values) == 2:
        return "classification", f"since {name!r} has two values"
    if 2 < len(values) <= min(_FEW_CODES, len(table) / 3) and not (values % 1).any():
        if _CLASS_NAME.fullmatch(name_key(name)):
            return "classification", f"since {name!r} holds {len(values)} class codes"
        warnings.warn(
            f"{name!r} takes only {len(values)} whole values, which are treated as amounts. "
            "If they stand for classes, give --kind classification.",
            stacklevel=2,
        )
    return "regression", f"since {name!r} holds numbers"


def _find_level(levels: Sequence[str], wanted: str, option: str, column: str) -> str:
    """The label that an option means."""
    found = [wanted] if wanted in levels else [level for level in levels if label_key(level) == label_key(wanted)]
    if len(found) != 1:
        raise ValueError(f"{option} names {wanted!r}, but the labels of {column!r} are {listing(levels)}.")
    return found[0]


def ordered_levels(table: Table, name: str, settings: Settings) -> tuple[str, ...]:
    """A column's labels, starting with any reference that the user chose."""
    levels = table.factor(name).levels
    if name not in settings.reference:
        return levels
    return tuple(dict.fromkeys([_find_level(levels, settings.reference[name], "--reference", name), *levels]))


def _classes(table: Table, settings: Settings) -> tuple[str, ...]:
    name = settings.target
    classes = ordered_levels(table, name, settings)
    if len(classes) < 2:
        raise ValueError(f"{table.source}: {name!r} has only one class, {classes[0]!r}.")
    if settings.positive is None:
        return classes
    if len(classes) > 2:
        raise ValueError(f"--positive is for two classes, and {name!r} has {len(classes)}: {listing(classes)}.")
    if _find_level(classes, settings.positive, "--positive", name) == classes[1]:
        return classes
    if name in settings.reference:
        raise ValueError(f"{classes[0]!r} cannot be both the --positive class and the --reference.")
    return classes[::-1]


def _check_classes(table: Table, codes: np.ndarray, settings: Settings, task: Factor | None) -> None:
    name, counts, fewest = settings.target, np.bincount(codes), 3 if settings.tuned else 2
    problem = f"cross-validation needs {fewest} rows of each class, and there are fewer of the one"
    table.refuse(counts[codes] < fewest, [name], problem, "Correct or remove those rows.")
    if len(counts) > MAX_CLASSES:
        raise ValueError(f"{name!r} has {len(counts):,} classes, and the limit is {MAX_CLASSES}.")
    if task and (lone := [level for k, level in enumerate(task.levels) if not np.ptp(codes[task.codes == k])]):
        raise ValueError(f"{table.source}: task {lone[0]!r} has only one class of {name!r}.")


def read_target(table: Table, settings: Settings, kind: str, task: Factor | None) -> tuple[np.ndarray, Any]:
    """The amounts and None, or else each row's class by number and the classes."""
    name = settings.target
    if kind != "regression" and settings.penalty not in PATH_METHODS:
        advice = "To treat the target as amounts, give --kind regression."
        raise ValueError(f"--penalty {settings.penalty} is for regression, not {kind}. {advice}")
    if kind == "classification":
        codes = level_codes(table, name, classes := _classes(table, settings))
        _check_classes(table, codes, settings, task)
        return codes, classes
    if settings.balance or settings.positive is not None:
        raise ValueError(f"--{'balance' if settings.balance else 'positive'} is for classification, not {kind}.")
    y = table.numbers(name)
    if kind == "counts":
        table.refuse(y < 0, [name], "a count is negative")
    if y.min() == y.max():
        raise ValueError(f"{table.source}: {name!r} is {y[0]:g} in every row, so there is nothing to predict.")
    return y, None
