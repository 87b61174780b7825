"""What the columns are for: which are features, and which only name or date the rows."""

import re
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pyarrow.compute as pc

from soslasso.formats.labels import listing, name_key
from soslasso.formats.tables import ROW_NAMES, Table
from soslasso.tabular.settings import Settings

_NUMBER = r"[ .-]?(id|no\.?|nr\.?|num|number|code|#)"
# Nothing in a column of serial numbers shows that it is no measurement, so its header is taken at its word.
_NAMED_ID = re.compile(
    rf"(.*[ .-]|[er])?id|(.*[ .-])?identifier|id[ .-]\D+|(usubj|sub|pat|pt|case|record|rat){_NUMBER}"
    rf"|(sample|subject|subj|patient|participant|person|individual|animal|mouse|donor)({_NUMBER})?"
)
_NAMED_SERIAL = re.compile(r"index|rownames|row|no\.?|#|unnamed: \d+|\.\.\.1")
_NAMED_DATE = re.compile(r"(.* )?date( of .*)?")
_FEWEST_IDS, _FEW_LABELS = 5, 10
_TIES_OF_A_MEASUREMENT = 20  # expected, so that having none has a chance of 2e-9


@dataclass
class Roles:
    """The names of the features, and of the other columns by the reason that they are left out."""

    features: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    uninformative: list[str] = field(default_factory=list)

    @property
    def left_out(self) -> list[str]:
        return self.identifiers + self.dates + self.uninformative

    def notes(self) -> list[str]:
        reasons = {
            "as identifiers (--keep uses one)": self.identifiers,
            "as dates (--keep uses one, as a count of days)": self.dates,
            "for being empty or one label throughout": self.uninformative,
        }
        return [f"Left out {reason}: {listing(names)}." for reason, names in reasons.items() if names]


def _holds_whole_numbers(table: Table, name: str) -> bool:
    return table.is_numeric(name) and not (table.values([name]) % 1 > 0).any()


def _is_date(table: Table, name: str) -> bool:
    # A spreadsheet that loses a date's format leaves a count of days.
    return table.is_date(name) or (bool(_NAMED_DATE.fullmatch(name_key(name))) and _holds_whole_numbers(table, name))


def is_identifier(table: Table, name: str) -> bool:
    numeric, key = table.is_numeric(name), name_key(name)
    named = _NAMED_ID.fullmatch(key)
    if numeric and not ((named or _NAMED_SERIAL.fullmatch(key)) and _holds_whole_numbers(table, name)):
        return False
    labels = pc.utf8_lower(table.cells(name)).drop_null()
    distinct, count = len(labels.unique()), len(labels)
    if named and distinct >= _FEWEST_IDS:
        return True
    # Text that seldom repeats, such as names and remarks, cannot predict a new row.
    return distinct == count or (not numeric and distinct > max(count / 2, _FEW_LABELS))


def _row_counters(table: Table, names: list[str]) -> set[str]:
    """The columns that go 1, 2, 3 or 0, 1, 2 all the way down."""
    if len(table) < _FEW_LABELS:
        return set()
    top = table.values(names, rows=slice(3))
    likely = [names[place] for place in np.flatnonzero(np.isin(top[0], (0, 1)) & (top[2] - top[0] == 2))]
    return {name for name in likely if (np.diff(table.values([name])[:, 0]) == 1).all()}


def only_counts_rows(table: Table, name: str) -> bool:
    """Whether a column is the row numbers that R and pandas write."""
    is_unnamed = name == ROW_NAMES or _NAMED_SERIAL.fullmatch(name_key(name))
    return bool(is_unnamed and _row_counters(table, [name]))


def _serial_numbers(table: Table, names: list[str]) -> set[str]:
    """The columns of whole numbers that never repeat, in a range so narrow that a measurement would."""
    whole = list(compress(names, (table.values(names, rows=slice(_FEW_LABELS)) % 1 == 0).all(axis=0)))
    values = table.values(whole)
    steps, gaps = np.diff(values, axis=0), np.diff(np.sort(values, axis=0), axis=0)
    ties = len(table) * (len(table) - 1) / 2 / (gaps.sum(axis=0) + 1)  # at least, whatever the distribution
    is_scale = (steps == steps[:1]).all(axis=0)  # such as the years of a series
    is_serial = ((gaps > 0) & (gaps % 1 == 0)).all(axis=0) & (ties > _TIES_OF_A_MEASUREMENT) & ~is_scale
    return set(compress(whole, is_serial))


def _available(table: Table, settings: Settings, dropped: set[str]) -> list[str]:
    """The columns that have no other role. Those of a samples file count only if an option names them."""
    target, *others = settings.required
    if target in others:
        raise ValueError(f"Column {target!r} is the target, so it cannot have another role too.")
    taken = {target, *others, *dropped}
    if clash := sorted(taken & {*settings.keep, *settings.unpenalized, *(settings.reference.keys() - {target})}):
        raise ValueError(f"Column {clash[0]!r} is dropped or has another role, so it cannot be a feature.")
    names = [name for name in dict.fromkeys([*table.own_names, *settings.kept]) if name not in taken]
    twins = () if target in table.own_names else [name for name in names if name_key(name) == name_key(target)]
    if twin := next((name for name in twins if name not in settings.kept), None):
        raise ValueError(f"{table.source} has a column {twin!r}, named like the target. Give it to --drop or --keep.")
    return names


def assign_roles(table: Table, settings: Settings, dropped: set[str]) -> Roles:
    names, roles, kept = _available(table, settings, dropped), Roles(), settings.kept
    counters = _row_counters(table, names) | _serial_numbers(table, names)
    empty = {names[place] for place in np.flatnonzero(table.missing(names).all(axis=0))}
    for name in names:
        if name in empty:
            roles.uninformative.append(name)
        elif name not in kept and name != ROW_NAMES and _is_date(table, name):
            roles.dates.append(name)
        elif name not in kept and (name == ROW_NAMES or name in counters or is_identifier(table, name)):
            roles.identifiers.append(name)
        elif not table.is_numeric(name) and pc.count_distinct(table.cells(name)).as_py() < 2:
            roles.uninformative.append(name)
        else:
            roles.features.append(name)
    # The likeliest name for a row comes first.
    roles.identifiers.sort(key=lambda name: not (name == ROW_NAMES or _NAMED_ID.fullmatch(name_key(name))))
    return roles
