"""What is predicted: its kind, its values and the order of its classes."""

import copy
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from soslasso.formats.labels import label_key, listing, name_key
from soslasso.formats.tables import Factor, Table
from soslasso.losses import Cox, Loss, Poisson, Squared, class_loss, get_loss
from soslasso.losses.likelihood import CountLoss
from soslasso.tabular.columns import level_codes
from soslasso.tabular.settings import PATH_METHODS, Settings

MAX_CLASSES = 200
_USUAL_LOSSES = {"regression": Squared(), "counts": Poisson(), "survival": Cox()}
_CLASS_NAME = re.compile(r"(.* )?(class|label|category|type|subtype|species|group|cluster|target)")
_FEW_CODES = 10


def _kind_of(loss: Loss) -> str:
    if loss.classifies:
        return "classification"
    return "survival" if loss.couples_rows else "counts" if isinstance(loss, CountLoss) else "regression"


def choose_kind(table: Table, settings: Settings) -> tuple[str, str]:
    """Return a `Kind` other than "auto", and the reason."""
    asked = {f"--kind {settings.kind}": str(settings.kind)} if settings.kind != "auto" else {}
    asked |= {f"--loss {settings.loss}": _kind_of(get_loss(settings.loss))} if settings.loss else {}
    asked |= {"--event": "survival"} if settings.event else {}
    if len(set(asked.values())) > 1:
        raise ValueError(f"{' and '.join(asked)} do not go together.")
    if "survival" in asked.values() and not settings.event:
        raise ValueError(f"{next(iter(asked))} needs --event: the column that tells events from censored rows.")
    if asked:
        return next(iter(asked.values())), "as asked"
    if settings.exposure and not (table.numbers(settings.target) % 1).any():
        return "counts", f"since {settings.target!r} holds whole numbers with an exposure"
    return _apparent_kind(table, settings)


def choose_loss(settings: Settings, kind: str, classes: Sequence[str] | None) -> Loss:
    """The loss that was asked for, or else the kind's own."""
    loss = class_loss(len(classes)) if classes else get_loss(settings.loss or _USUAL_LOSSES[kind])
    if settings.loss not in (None, loss.name):
        raise ValueError(f"{settings.target!r} has {len(classes or ())} classes, so its loss is {loss.name}.")
    if not loss.quadratic and settings.penalty not in PATH_METHODS:
        raise ValueError(f"--penalty {settings.penalty} needs the squared loss. For no penalty, give --alpha 0.")
    if settings.exposure and (loss.classifies or loss.couples_rows or loss.has_units):
        raise ValueError(
            "--exposure multiplies a mean, so it needs --loss poisson, negative-binomial, gamma or tweedie."
        )
    if settings.offset and loss.couples_outputs:
        raise ValueError("--offset is one number for each row, so it does not go with more than two classes.")
    given = {"q": settings.quantile, "power": settings.power}
    return copy.copy(loss).set_params(**{name: value for name, value in given.items() if value is not None})


def _apparent_kind(table: Table, settings: Settings) -> tuple[str, str]:
    name = settings.target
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
            f"{name!r} takes only {len(values)} whole values, which are treated as continuous. "
            "If they stand for classes, give --kind classification.",
            stacklevel=2,
        )
    return "regression", f"since {name!r} holds numbers"


def find_level(levels: Sequence[str], wanted: str, option: str, column: str) -> str:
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
    return tuple(dict.fromkeys([find_level(levels, settings.reference[name], "--reference", name), *levels]))


def _classes(table: Table, settings: Settings) -> tuple[str, ...]:
    name = settings.target
    classes = ordered_levels(table, name, settings)
    if len(classes) < 2:
        raise ValueError(f"{table.source}: {name!r} has only one class, {classes[0]!r}.")
    if settings.positive is None:
        return classes
    if len(classes) > 2:
        raise ValueError(f"--positive is for two classes, and {name!r} has {len(classes)}: {listing(classes)}.")
    if find_level(classes, settings.positive, "--positive", name) == classes[1]:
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
        advice = "For no penalty give --alpha 0, and to treat the target as continuous give --kind regression."
        raise ValueError(f"--penalty {settings.penalty} is for regression, not {kind}. {advice}")
    if kind == "classification":
        codes = level_codes(table, name, classes := _classes(table, settings))
        _check_classes(table, codes, settings, task)
        return codes, classes
    if settings.balance or (settings.positive is not None and not settings.event):
        raise ValueError(f"--{'balance' if settings.balance else 'positive'} is for classification, not {kind}.")
    y = table.numbers(name)
    if kind == "counts":
        table.refuse(y < 0, [name], "a count is negative")
    if y.min() == y.max() and not settings.event:
        raise ValueError(f"{table.source}: {name!r} is {y[0]:g} in every row, so there is nothing to predict.")
    return y, None
