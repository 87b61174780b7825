"""Rows that are not independent though the study takes them to be: copies, and groups that it does not name."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from soslasso.resampling.likeness import likeness
from soslasso.study.grouping import is_split
from soslasso.study.reading.subjects import ROLES, Subject
from soslasso.study.schema import StudyFile, listed
from soslasso.study.target import Target

_MOST_COMPARED = 200  # features
_FEWEST_VALUES = 12  # in a row. With fewer, as in a few counts or flags, two rows may agree by chance.
_LEVEL, _ALIKE = 1e-3, 0.1


def _some_features(subject: Subject) -> np.ndarray:
    return subject.X[:, :: 1 + subject.X.shape[1] // _MOST_COMPARED]


def refuse_copies(subjects: Sequence[Subject]) -> None:
    """A row's copy in another fold would be predicted from itself, and one in another subject would count twice."""
    originals: dict[bytes, tuple[Subject, int]] = {}
    for subject in subjects:
        for row, sample in enumerate(_some_features(subject)):
            first, place = originals.setdefault(sample.tobytes(), (subject, row))
            is_apart = first is not subject or first.fold[place] != subject.fold[row]
            if is_apart and len(np.unique(sample)) >= _FEWEST_VALUES and np.array_equal(first.X[place], subject.X[row]):
                raise ValueError(
                    f"Subject {subject.id}: the data of {subject.place(subject.rows[row])} are a copy of those of "
                    f"{first.place(first.rows[place])} (subject {first.id}), which would inflate the results. Remove "
                    "the run or subject that was copied, or leave its rows out with an 'include' column."
                )


def _unused_columns(subject: Subject, settings: StudyFile) -> Iterator[tuple[str, tuple[np.ndarray, bool]]]:
    """Those whose values repeat, each as codes with -1 for a blank, and whether those have an order."""
    (table, *_), named = subject.tables, [*(settings.covariates or ())]
    named += [name for role in ROLES for name in listed(getattr(settings, role) or [])]
    used = {table.resolve(name) for name in named if name in table}
    for name in table.distinct_names:
        if name not in used and all(name in own for own in subject.tables):
            read = [
                own.numbers(name, allow_missing=True) if own.is_numeric(name) else own.labels(name, allow_missing=True)
                for own in subject.tables
            ]
            values = pd.Series(np.concatenate(read)[subject.rows])
            groups = pd.factorize(values.mask(values == ""), sort=True)[0]
            if 2 <= groups.max() + 1 < np.count_nonzero(groups >= 0):
                yield name, (groups, table.is_numeric(name))


def _standardised(columns: np.ndarray) -> np.ndarray:
    return stats.zscore(columns[:, np.ptp(columns, axis=0) > 1e-9])


def _leaking(subject: Subject, labels: np.ndarray, groupings: dict[str, tuple[np.ndarray, bool]]) -> str | None:
    """The first grouping that the folds split, and whose rows have like labels, and like data beyond those labels."""
    split = {name: own for name, own in groupings.items() if is_split(own[0] + 1, subject.fold)[own[0] >= 0].any()}
    if not split:
        return None
    labels, features = _standardised(labels), stats.rankdata(_some_features(subject), axis=0)
    runs = subject.runs[:, None] == np.unique(subject.runs)
    explained = np.column_stack([runs, labels, *subject.covariates.values()])
    features = _standardised(features - explained @ np.linalg.lstsq(explained, features)[0])
    for name, grouping in split.items():
        in_labels, in_features = (likeness(own, *grouping, len(split)) for own in (labels, features))
        if in_labels.p_value <= _LEVEL and min(in_labels.overall, in_features.beyond_trend(_LEVEL)) >= _ALIKE:
            return name
    return None


def refuse_unnamed_groups(subject: Subject, target: Target, settings: StudyFile, has_blocks: bool) -> None:
    """For shuffled folds. Rows of one person or time are alike, so a model could tell their target by that alone."""
    place, or_else = f"Subject {subject.id}: {subject.table_file}", "If the rows are independent, set blocks = false."
    if name := _leaking(subject, target.as_columns(subject.y), dict(_unused_columns(subject, settings))):
        raise ValueError(
            f"{place}: rows with the same {name!r} have like data and like targets, so shuffled folds would inflate "
            f"the score. Name that column with 'runs', 'blocks' (for people), 'items' or 'covariates'. {or_else}"
        )
    # A sorted table looks just like a design whose conditions came one after the other.
    neighbours = {"neighbours": (np.argsort(subject.in_time) // 2, False)}
    labels = target.as_columns(subject.y) if target.classes else target.standardised(subject.y)
    if not has_blocks and _leaking(subject, labels, neighbours):
        raise ValueError(
            f"{place}: neighbouring rows have like data and like targets. If they are in order of time, shuffled folds "
            f"would take drift for signal, so name their 'runs', 'folds' or 'blocks'. {or_else}"
        )
