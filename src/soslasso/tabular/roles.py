"""What the columns are for: which are features, which only name the rows, and what the target is."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from soslasso.formats.labels import listing, name_key
from soslasso.formats.tables import ROW_NAMES, Table
from soslasso.tabular.columns import Column, levels_of
from soslasso.tabular.settings import Settings
from soslasso.tabular.source import Source

_NUMBER = r"[ .-]?(id|no\.?|nr\.?|num|number|code|#)"
_UNIT = re.compile(
    rf"[er]?id|(sample|subject|subj|patient|participant|person|individual|animal|mouse|donor)({_NUMBER})?"
    rf"|(usubj|sub|pat|pt|case|record|rat){_NUMBER}"
)
_ID = re.compile(r".*[ .-](id|identifier)|id[ .-]\D+|identifier")
_SERIAL = re.compile(r"index|rownames|row|no\.?|#|unnamed: \d+|\.\.\.1")
_DATE = re.compile(r"(.* )?date( of .*)?")
_CLASS_NAME = re.compile(r"(.* )?(class|label|category|type|subtype|species|group|cluster|target)")
_FEW_CODES = 10
_FEW_UNITS = 5
_BY_CHANCE = 1e-4


@dataclass
class Roles:
    """The features' columns, the others by the reason they are left out, and a column that groups rows."""

    columns: list[Column] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)
    uninformative: list[str] = field(default_factory=list)
    repeated_unit: str | None = None


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _count_distinct(table: Table, name: str) -> tuple[int, int]:
    """How many different values a column has, and how many in all."""
    filled = ~table.missing([name])[:, 0]
    values = [text for text, present in zip(table.texts(name), filled, strict=True) if present]
    return len(set(values)), len(values)


def _is_identifier(table: Table, name: str) -> bool:
    key = name_key(name)
    unit, named, serial = (pattern.fullmatch(key) for pattern in (_UNIT, _ID, _SERIAL))
    numeric = table.is_numeric(name)
    if name == ROW_NAMES:
        return True
    if numeric and _DATE.fullmatch(key):  # a spreadsheet's count of days is a date, as text would be
        numeric = False
    if numeric and not (unit or named or serial):
        return False
    if numeric and not _is_whole(np.nan_to_num(table.values([name]))):
        return False
    distinct, count = _count_distinct(table, name)
    if (unit or named) and distinct >= _FEW_UNITS:
        return True
    # Text that seldom repeats, such as names, dates and remarks, cannot predict a new row.
    return distinct == count or (not numeric and distinct > max(count / 2, _FEW_CODES))


def _shares_target(source: Source, name: str, target: str) -> bool:
    """Whether a column's many values repeat, each always with one target, as a subject's rows would."""
    own, other = source.owner(name), source.owner(target)
    present = np.flatnonzero(~own.missing([name])[:, 0] & ~other.missing([target])[:, 0])
    units = np.array(own.texts(name), object)[present]
    if not _FEW_CODES <= (n_units := len(set(units))) < len(units):
        return False
    targets = np.array(other.texts(target), object)[present]
    if len(set(zip(units, targets, strict=True))) > n_units:
        return False
    shares = np.array(list(Counter(targets).values())) / len(present)
    return bool((shares @ shares) ** (len(present) - n_units) < _BY_CHANCE)


def _row_counters(table: Table, names: list[str]) -> set[str]:
    """The columns that go 1, 2, 3 or 0, 1, 2 all the way down."""
    if len(table) < _FEW_CODES:
        return set()
    top = table.values(names, rows=slice(3))
    likely = [names[place] for place in np.flatnonzero(np.isin(top[0], (0, 1)) & (top[2] - top[0] == 2))]
    return {name for name in likely if (np.diff(table.values([name])[:, 0]) == 1).all()}


def assign_roles(source: Source, settings: Settings, drop: list[str]) -> Roles:
    """Sort the columns. Those of a samples file are features only if an option names them."""

    def resolved(*names: str | None) -> list[str]:
        return [source.owner(name).resolve(name) for name in names if name is not None]

    special = resolved(settings.target, settings.task, settings.folds, settings.groups, settings.weights)
    if special[0] in special[1:]:
        raise ValueError(f"Column {special[0]!r} is the target, so it cannot have another role too.")
    taken = {*special, *resolved(*drop)}
    categorical, unpenalized = resolved(*settings.categorical), resolved(*settings.unpenalized)
    asked = dict.fromkeys([*resolved(*settings.keep), *unpenalized, *categorical])
    if clash := sorted(taken.intersection(resolved(*settings.keep, *settings.unpenalized))):
        raise ValueError(f"Column {clash[0]!r} is dropped or has another role, so it cannot be a feature.")
    roles, table = Roles(), source.features
    twin = table.resolve(special[0]) if special[0] in table else special[0]
    if twin not in taken and twin not in asked:
        raise ValueError(f"{table.source} has a column {twin!r}, named like the target. Give it to --drop or --keep.")
    names = [name for name in dict.fromkeys([*table.names, *asked]) if name not in taken]
    own = [name for name in names if name in table]
    empty = {own[place] for place in np.flatnonzero(table.missing(own).all(axis=0))}
    counters = _row_counters(table, own)
    for name in names:
        owner = source.owner(name)
        if name in empty:
            roles.uninformative.append(name)
        elif name not in asked and (name in counters or _is_identifier(owner, name)):
            roles.identifiers.append(name)
        elif owner.is_numeric(name) and name not in categorical:
            roles.columns.append(Column(name))
        elif len(levels := levels_of(owner, name)) < 2:
            roles.uninformative.append(name)
        elif name not in asked and len(levels) >= _FEW_CODES and _shares_target(source, name, special[0]):
            roles.identifiers.append(name)
        else:
            # A penalty treats all the labels alike. Without one, their features sum to the intercept's.
            unique_fit = settings.penalty == "least-squares" or settings.debias or name in unpenalized
            roles.columns.append(Column(name, levels, reference=unique_fit or len(levels) == 2))
    # The likeliest name for a row comes first.
    roles.identifiers.sort(key=lambda name: not (name == ROW_NAMES or _UNIT.fullmatch(name_key(name))))
    described = [] if source.samples is None else [name for name in source.samples.names if name not in taken]
    for name in (*roles.identifiers, *described):
        if _UNIT.fullmatch(name_key(name)) and roles.repeated_unit is None:
            distinct, count = _count_distinct(source.owner(name), name)
            roles.repeated_unit = name if _FEW_UNITS <= distinct < count else None
    if roles.repeated_unit is None:
        roles.repeated_unit = next((n for n in roles.identifiers if _shares_target(source, n, special[0])), None)
    if not roles.columns:
        left_out = f" Left out: {listing(names)}." if names else ""
        raise ValueError(f"{table.source} has no columns to predict {special[0]!r} from.{left_out}")
    return roles


def choose_kind(table: Table, settings: Settings) -> tuple[str, str]:
    """Return "regression", "classification" or "counts", and the reason."""
    name = table.resolve(settings.target)
    if settings.kind != "auto":
        return settings.kind, "as asked"
    if not table.is_numeric(name) or name in [table.resolve(n) for n in settings.categorical if n in table]:
        return "classification", f"since {name!r} holds labels"
    values = np.unique(table.numbers(name))
    if len(values) == 2:
        return "classification", f"since {name!r} has two values"
    if 2 < len(values) <= min(_FEW_CODES, len(table) / 3) and _is_whole(values):
        if _CLASS_NAME.fullmatch(name_key(name)):
            return "classification", f"since {name!r} holds {len(values)} class codes"
        warnings.warn(
            f"{name!r} takes only {len(values)} whole values, which are treated as amounts. "
            "If they stand for classes, give --kind classification.",
            stacklevel=2,
        )
    return "regression", f"since {name!r} holds numbers"
