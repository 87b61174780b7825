"""What the columns are for: which are features, which only name the rows, and what the target is."""

import re
import warnings
from dataclasses import dataclass, field

import numpy as np

from soslasso.formats.labels import listing, name_key
from soslasso.formats.tables import ROW_NAMES, Table
from soslasso.tabular.columns import Column
from soslasso.tabular.likeness import FEWEST_SUBJECTS, Candidate, same_groups
from soslasso.tabular.settings import Settings
from soslasso.tabular.source import Source
from soslasso.tabular.subjects import find_subjects

_NUMBER = r"[ .-]?(id|no\.?|nr\.?|num|number|code|#)"
# Nothing in a column of serial numbers shows that it is no measurement, so its header is taken at its word.
_NAMED_ID = re.compile(
    rf"(.*[ .-]|[er])?id|(.*[ .-])?identifier|id[ .-]\D+|(usubj|sub|pat|pt|case|record|rat){_NUMBER}"
    rf"|(sample|subject|subj|patient|participant|person|individual|animal|mouse|donor)({_NUMBER})?"
)
_NAMED_SERIAL = re.compile(r"index|rownames|row|no\.?|#|unnamed: \d+|\.\.\.1")
_NAMED_DATE = re.compile(r"(.* )?date( of .*)?")
_CLASS_NAME = re.compile(r"(.* )?(class|label|category|type|subtype|species|group|cluster|target)")
_FEW_CODES = 10


@dataclass
class Roles:
    """The features' columns, the others by the reason they are left out, and the subjects if rows repeat them."""

    columns: list[Column] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    uninformative: list[str] = field(default_factory=list)
    subjects: Candidate | None = None


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _holds_whole_numbers(table: Table, name: str) -> bool:
    return table.is_numeric(name) and _is_whole(np.nan_to_num(table.values([name])))


def _is_date(table: Table, name: str) -> bool:
    # A spreadsheet that loses a date's format leaves a count of days.
    return table.is_date(name) or (bool(_NAMED_DATE.fullmatch(name_key(name))) and _holds_whole_numbers(table, name))


def _is_identifier(table: Table, name: str) -> bool:
    if name == ROW_NAMES:
        return True
    numeric, key = table.is_numeric(name), name_key(name)
    named = _NAMED_ID.fullmatch(key)
    if numeric and not ((named or _NAMED_SERIAL.fullmatch(key)) and _holds_whole_numbers(table, name)):
        return False
    codes, labels = table.codes(name)
    distinct, count = len(labels), np.count_nonzero(codes >= 0)
    if named and distinct >= FEWEST_SUBJECTS:
        return True
    # Text that seldom repeats, such as names and remarks, cannot predict a new row.
    return distinct == count or (not numeric and distinct > max(count / 2, _FEW_CODES))


def _row_counters(table: Table, names: list[str]) -> set[str]:
    """The columns that go 1, 2, 3 or 0, 1, 2 all the way down."""
    if len(table) < _FEW_CODES:
        return set()
    top = table.values(names, rows=slice(3))
    likely = [names[place] for place in np.flatnonzero(np.isin(top[0], (0, 1)) & (top[2] - top[0] == 2))]
    return {name for name in likely if (np.diff(table.values([name])[:, 0]) == 1).all()}


def _settle_subjects(source: Source, settings: Settings, roles: Roles, asked: set[str], dropped: set[str]) -> None:
    """Leave out the column that names repeated subjects and keep their rows together, unless the user has spoken."""
    features = [column.name for column in roles.columns]
    described = source.samples.distinct_names if source.samples else ()
    identifiers = {*roles.identifiers, *(name for name in described if _is_identifier(source.samples, name))}
    identifiers -= asked | dropped | {name for name in identifiers if source.owner(name).is_date(name)}
    settled = asked | dropped | ({source.resolve(settings.groups)} if settings.groups else set())
    finding = find_subjects(source, settings, features, identifiers, settled)
    if finding is None:
        return
    name = finding.candidate.column
    alike = f"Rows with the same {'part of ' * finding.candidate.is_part}{name!r} are alike"
    if name in dropped and finding.is_sure and not settings.groups:
        advice = "If they are repeated measurements, the score is too high: give it to --groups, not --drop."
        warnings.warn(f"{alike}. {advice}", stacklevel=2)
    if finding.candidate.is_part and settings.groups and name == source.resolve(settings.groups):
        roles.subjects = finding.candidate
    if name in settled or (settings.groups and not finding.is_sure):
        return
    if not finding.is_sure and not source.owner(name).is_date(name):
        raise ValueError(
            f"{alike}, so they may be repeated measurements, which must not be split between training and testing. "
            f"If so, give --groups {name!r}, or another column that names the subjects. "
            f"If not, give {'--keep' if name in features else '--drop'} {name!r}."
        )
    roles.subjects = finding.candidate
    # A subject's name, beside its number, is no feature either.
    for column in roles.columns[:]:
        codes = source.owner(column.name).codes(column.name)[0] if column.levels else None
        if column.name == name or (codes is not None and same_groups(codes, finding.candidate.codes)):
            roles.columns.remove(column)
            roles.identifiers.append(column.name)


def assign_roles(source: Source, settings: Settings, drop: list[str]) -> Roles:
    """Sort the columns. Those of a samples file are features only if an option names them."""

    def resolved(*names: str | None) -> list[str]:
        return [source.resolve(name) for name in names if name is not None]

    special = resolved(settings.target, settings.task, settings.folds, settings.groups, settings.weights)
    if special[0] in special[1:]:
        raise ValueError(f"Column {special[0]!r} is the target, so it cannot have another role too.")
    dropped = {spelling for name in drop for spelling in source.owner(name).spellings(name)}
    taken = {*special, *dropped}
    categorical, unpenalized = resolved(*settings.categorical, *settings.reference), resolved(*settings.unpenalized)
    asked = dict.fromkeys([*resolved(*settings.keep), *unpenalized, *categorical])
    wanted = {*resolved(*settings.keep, *settings.unpenalized), *set(resolved(*settings.reference)) - {special[0]}}
    if clash := sorted(taken & wanted):
        raise ValueError(f"Column {clash[0]!r} is dropped or has another role, so it cannot be a feature.")
    roles, table = Roles(), source.features
    twins = table.spellings(special[0]) if special[0] in table else ()
    if twin := next((name for name in twins if name not in taken and name not in asked), None):
        raise ValueError(f"{table.source} has a column {twin!r}, named like the target. Give it to --drop or --keep.")
    names = [name for name in dict.fromkeys([*table.names, *asked]) if name not in taken]
    own = [name for name in names if name in table]
    empty = {own[place] for place in np.flatnonzero(table.missing(own).all(axis=0))}
    counters = _row_counters(table, own)
    for name in names:
        owner = source.owner(name)
        if name in empty:
            roles.uninformative.append(name)
        elif name not in asked and name != ROW_NAMES and _is_date(owner, name):
            roles.dates.append(name)
        elif name not in asked and (name in counters or _is_identifier(owner, name)):
            roles.identifiers.append(name)
        elif name not in categorical and (owner.is_numeric(name) or owner.is_date(name)):
            roles.columns.append(Column(name, date=owner.is_date(name)))
        elif len(levels := owner.levels(name)) < 2:
            roles.uninformative.append(name)
        else:
            # A penalty treats all the labels alike. Without one, their features sum to the intercept's.
            unique_fit = settings.penalty == "least-squares" or settings.debias or name in unpenalized
            roles.columns.append(Column(name, levels, reference=unique_fit or len(levels) == 2))
    _settle_subjects(source, settings, roles, set(asked), dropped)
    # The likeliest name for a row comes first.
    roles.identifiers.sort(key=lambda name: not (name == ROW_NAMES or _NAMED_ID.fullmatch(name_key(name))))
    if not roles.columns:
        left_out = f" Left out: {listing(names)}." if names else ""
        raise ValueError(f"{table.source} has no columns to predict {special[0]!r} from.{left_out}")
    return roles


def choose_kind(table: Table, settings: Settings) -> tuple[str, str]:
    """Return "regression", "classification" or "counts", and the reason."""
    name = table.resolve(settings.target)
    if settings.kind != "auto":
        return settings.kind, "as asked"
    as_labels = name in [table.resolve(own) for own in (*settings.categorical, *settings.reference) if own in table]
    if table.is_date(name) and not as_labels:
        raise ValueError(f"{name!r} holds dates. Give a count of days in its place, or --kind classification.")
    if as_labels or not table.is_numeric(name):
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
