"""The rule for repeated measurements: a subject is a value whose rows are more alike than other rows are."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from soslasso.formats.tables import Factor, Table
from soslasso.resampling.likeness import Likeness, likeness
from soslasso.tabular.groupings import Grouping, group_sizes, possible_groupings
from soslasso.tabular.roles import Roles
from soslasso.tabular.settings import Settings

_MOST_COMPARED = 200  # features
# A sample of rows is compared. With this many times the root of their number, it holds 200 pairs of duplicates.
_FEWEST_SAMPLED, _SAMPLED_BY_ROOT = 5000, 20
_MANY_SUBJECTS, _MANY_ROWS = 10, 20
_HEAPED = 6  # times the mean size of a group, as with the round values of a measurement
_SLIGHT, _CLEAR, _STRONG, _TOTAL = 0.1, 0.2, 0.5, 0.999  # likeness
# The fewer the values, the likelier a factor, so the likeness that is needed is these over their number.
_SURE_IDENTIFIER, _SURE_FEATURE = 2, 6
_SURELY, _PERHAPS = 1e-3, 1e-2  # p-values, for all the groupings together
_USUAL_AMOUNTS = (2, 100, 200)  # ages and scores start between the first two, and end below the last


class _Suspect(NamedTuple):
    """Groups that may be subjects. The likelier of two is the greater."""

    is_sure: bool
    is_no_amount: bool
    likeness: float
    grouping: Grouping


def _as_numbers(table: Table, name: str) -> np.ndarray:
    if table.is_numeric(name):
        return table.values([name])[:, 0]
    codes = Grouping(name).codes(table)
    return np.where(codes < 0, np.nan, codes)


def _ranks(table: Table, names: list[str], task: str | None) -> np.ndarray:
    """Standardised ranks, with mean 0 in each task, since a task has its own intercept. A gap gets the mean."""
    ranks = pd.DataFrame(np.column_stack([_as_numbers(table, name) for name in names])).rank()
    means = ranks.groupby(_as_numbers(table, task)).transform("mean") if task else ranks.mean()
    centred = np.nan_to_num(ranks.to_numpy() - means.to_numpy())
    spread = centred.std(axis=0)
    return centred / np.where(spread > 0, spread, 1)


def _could_be_amounts(table: Table, name: str) -> bool:
    lowest_start, highest_start, end = _USUAL_AMOUNTS
    values = table.values([name])
    return bool(lowest_start <= np.nanmin(values) < highest_start and np.nanmax(values) < end)


def _names_subjects(grouping: Grouping, sizes: np.ndarray, features: Likeness, target: Likeness) -> bool:
    """For a column that gives no feature, so that little is lost by a mistake."""
    is_repeated = not grouping.is_part and 2 <= sizes.mean() <= _MANY_ROWS
    most = max(features.beyond_trend(_SURELY), target.beyond_trend(_SURELY))
    return bool(is_repeated or most >= max(_SLIGHT, _SURE_IDENTIFIER / len(sizes)))


def _is_no_factor(sizes: np.ndarray, features: Likeness, target: Likeness) -> bool:
    """Whether there are many values that fix the target, or small groups with like features."""
    own = features.beyond_trend(_SURELY)
    if len(sizes) >= _MANY_SUBJECTS and target.overall > _TOTAL and (own or target.beyond_trend(_SURELY) > _STRONG):
        return True  # whereas a cut-off on a measurement changes the target at only one step
    needed = max(_SLIGHT if target.overall >= _SLIGHT else _STRONG, _SURE_FEATURE / len(sizes))
    return bool(sizes.mean() <= _MANY_ROWS and own >= needed)


def _would_leak(sizes: np.ndarray, features: Likeness, target: Likeness, is_amount: bool) -> bool:
    """Whether a model could tell the groups, by their features or their names, and so their targets."""
    level = _SURELY if is_amount else _PERHAPS
    by_features = features.beyond_trend(level) >= _CLEAR and target.overall >= _SLIGHT
    by_name = len(sizes) >= 2 * sizes.mean() and target.beyond_trend(level) >= _STRONG
    return bool(by_features or by_name or (target.overall > _TOTAL and not is_amount))


def _suspects(table: Table, settings: Settings, roles: Roles) -> Iterator[_Suspect]:
    n_sampled = min(len(table), max(_FEWEST_SAMPLED, int(_SAMPLED_BY_ROOT * len(table) ** 0.5)))
    sample = table.take(np.sort(np.random.default_rng(0).choice(len(table), n_sampled, replace=False)))
    target = _ranks(sample, [settings.target], settings.task)
    searched = [name for name in table.distinct_names if name == settings.groups or name not in settings.required]
    groupings, n_tests = possible_groupings(sample, searched, target[:, 0])
    if not groupings:
        return
    compared = sorted(roles.features)[:: 1 + len(roles.features) // _MOST_COMPARED]
    features, n_values = _ranks(sample, compared, settings.task), len(np.unique(_as_numbers(sample, settings.target)))
    has_classes = settings.kind == "classification" or not table.is_numeric(settings.target) or n_values == 2
    for grouping, codes in groupings.items():
        name = grouping.column
        is_name = name in roles.identifiers and not sample.is_date(name)
        is_number = table.is_numeric(name) and not is_name
        others = features[:, [own != name for own in compared]]
        in_features, in_target = (likeness(ranks, codes, is_number, n_tests) for ranks in (others, target))
        if min(in_features.p_value, in_target.p_value) > _PERHAPS and (grouping.is_part or not is_name):
            continue
        sizes = group_sizes(grouping.codes(table))
        is_amount = is_number and not grouping.is_part and np.ptp(sizes) > 0 and _could_be_amounts(table, name)
        is_heaped = is_number and sizes.max() > _HEAPED * sizes.mean()
        if is_name:
            is_sure, is_suspect = _names_subjects(grouping, sizes, in_features, in_target), False
        else:
            is_sure = _is_no_factor(sizes, in_features, in_target)
            is_suspect = is_sure or _would_leak(sizes, in_features, in_target, is_amount)
        if is_heaped and not in_target.beyond_trend(_PERHAPS) and in_target.overall < _TOTAL:
            continue
        # Ages are alike when each is that of a few subjects, and samples may be named after their classes.
        names_classes = has_classes and in_target.overall > _TOTAL and len(sizes) < 2 * n_values
        is_sure = is_sure and not (is_amount or is_heaped or names_classes)
        if is_sure or is_suspect:
            yield _Suspect(is_sure, not is_amount, in_features.overall + in_target.overall, grouping)


def _lies_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether each of some groups is all in one of some others."""
    return bool(pd.Series(outer).groupby(inner).nunique().drop(-1, errors="ignore").max() == 1)


def _widest(table: Table, best: _Suspect, suspects: list[_Suspect]) -> Grouping:
    """Go from samples to the subjects that they came from, if those are alike in their turn."""
    inner, scores = best.grouping.codes(table), {}
    for suspect in sorted(suspects, reverse=True):
        if suspect.is_sure and _lies_within(inner, outer := suspect.grouping.codes(table)):
            # Samples that share a wider group by chance dilute its likeness in proportion to its size.
            scores[suspect.grouping] = suspect.likeness * np.sqrt(len(table) / (outer.max() + 1) - 1)
    return max(scores, key=scores.__getitem__)


def settle_subjects(table: Table, settings: Settings, roles: Roles, dropped: set[str]) -> Grouping | None:
    """Find the subjects, and take their column out of the features, unless the user has spoken of it."""
    table = table.take(np.flatnonzero(~table.missing([settings.target])))
    if not (roles.features and len(table) and (suspects := list(_suspects(table, settings, roles)))):
        return None
    best = max(suspects)
    name, settled = best.grouping.column, {*settings.kept, *dropped, settings.groups}
    alike = f"Rows with the same {'part of ' * best.grouping.is_part}{name!r} are alike"
    if name in dropped and best.is_sure and not settings.groups:
        advice = "If they are repeated measurements, the score is too high: give it to --groups, not --drop."
        warnings.warn(f"{alike}. {advice}", stacklevel=2)
    if name in settled or (settings.groups and not best.is_sure):
        return best.grouping if name == settings.groups else None
    if not best.is_sure and not table.is_date(name):
        raise ValueError(
            f"{alike}, so they may be repeated measurements, which must not be split between training and testing. "
            f"If so, give --groups {name!r}, or another column that names the subjects. "
            f"If not, give {'--keep' if name in roles.features else '--drop'} {name!r}."
        )
    unsettled = [suspect for suspect in suspects if suspect.grouping.column not in settled]
    subjects = _widest(table, best, unsettled) if best.is_sure else best.grouping
    # A subject's name, beside its number, is no feature either.
    names = {own.column for *_, own in unsettled if not own.is_part and not table.is_numeric(own.column)}
    twins = {own for own in names if _lies_within(Grouping(own).codes(table), subjects.codes(table))}
    for own in sorted({subjects.column, *twins}.intersection(roles.features)):
        roles.features.remove(own)
        roles.identifiers.append(own)
    return subjects


def group_rows(table: Table, settings: Settings, subjects: Grouping | None, notes: list[str]) -> Factor | None:
    """The user's groups, or else the subjects. Rows with a blank may be anyone's, so they stay together too."""
    groups = table.factor(settings.groups) if settings.groups else None
    # Ids such as P01_a differ in every row, so as --groups they can only mean their stems.
    if subjects is None or (groups and len(groups.levels) < len(table)):
        return groups
    name = subjects.column
    if settings.debias:
        raise ValueError(f"--debias needs independent rows, but {name!r} repeats. If they are, --drop it.")
    if not settings.folds:
        shared = f"stem in {name!r}" if subjects.is_part else repr(name)
        notes.append(f"Rows with the same {shared} are kept together in the folds (--drop undoes that).")
    _, first_rows, codes = np.unique(subjects.codes(table), return_index=True, return_inverse=True)
    return Factor(name, tuple(table.take(first_rows).texts(name)), codes)
