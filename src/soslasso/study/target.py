"""What is predicted: classes or numbers, and the contrasts that are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soslasso.study.grouping import Vocabulary
from soslasso.study.notes import Caution
from soslasso.study.reading.subjects import Subject
from soslasso.study.responses import Responses, column_responses, embedded_responses
from soslasso.study.schema import StudyFile

MAX_CLASSES = 100
_FEW_VALUES = 12


@dataclass(frozen=True)
class Target:
    """`positives` holds the class of each contrast. A numeric target has no classes, and one contrast.

    With several `responses`, a subject's y numbers their rows, as it does classes.
    """

    column: str
    classes: Vocabulary | None
    positives: tuple[int, ...] = ()
    responses: Responses | None = None

    @property
    def is_nominal(self) -> bool:
        """Whether a row's y says which class or item it is, and is no quantity."""
        return bool(self.classes or (self.responses and self.responses.matrix is not None))

    @property
    def contrasts(self) -> list[str]:
        return [self.classes.names[index] for index in self.positives] if self.classes else [self.column]

    @property
    def outputs(self) -> list[str]:
        """What the columns of its decisions are."""
        return self.responses.names if self.responses else self.contrasts

    @property
    def outcomes(self) -> list[str]:
        """The classes that predictions choose among."""
        assert self.classes
        if len(self.positives) > 1:
            return self.classes.names
        (positive,) = self.contrasts
        others = [name for name in self.classes.names if name != positive]
        return [others[0] if len(others) == 1 else f"not {positive}", positive]

    @property
    def metric(self) -> str:
        return "balanced_accuracy" if self.classes else "correlation" if self.responses else "r2"

    @property
    def chance(self) -> float:
        return 1 / len(self.outcomes) if self.classes else 0.0

    def describe(self) -> str:
        if self.responses and self.is_nominal:
            n_items, rank = self.responses.table.shape
            return f"the similarity of {n_items:,} items, in {rank} dimension{'s' * (rank > 1)}"
        if self.responses:
            return f"{self.column}, as numbers"
        if not self.classes:
            return f"{self.column}, as a number"
        if len(self.positives) > 1:
            return f"each of {', '.join(self.contrasts)} against the rest"
        return f"{self.contrasts[0]} against {self.outcomes[0] if len(self.classes.names) == 2 else 'the rest'}"

    def response(self, y: np.ndarray, contrast: int) -> np.ndarray:
        """What one contrast's model is fitted to."""
        if self.responses:
            return self.responses.table[y]
        return (y == self.positives[contrast]).astype(np.int64) if self.classes else y

    def as_columns(self, y: np.ndarray) -> np.ndarray:
        """An indicator for each class or item, or else the standardised numbers."""
        if self.is_nominal:
            return (y[:, None] == np.unique(y)).astype(float)
        return self.standardised(y)

    def standardised(self, y: np.ndarray) -> np.ndarray:
        """A column for each response, in units of its spread."""
        values = self.response(y, 0).reshape(len(y), -1)
        return values / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)

    def outcome_codes(self, y: np.ndarray) -> np.ndarray:
        """Each row's place in `outcomes`."""
        return y if len(self.positives) > 1 or self.responses else self.response(y, 0)

    def values(self, subject: Subject) -> np.ndarray:
        """The class index or number of each row of the tables, and NaN where it has neither."""
        if vocabulary := self.responses.labels if self.responses else self.classes:
            codes = vocabulary.codes(subject.labels["target"])
            return np.where(codes < 0, np.nan, codes)
        return np.concatenate([table.numbers(self.column, allow_missing=True) for table in subject.tables])


def _check_shared(classes: Vocabulary, subjects: Sequence[Subject], labels: list[np.ndarray]) -> None:
    """A class that half the subjects lack is likely a slip in the tables of those who have it."""
    held = [classes.codes(own) for own in labels]
    for code, name in enumerate(classes.names):
        has = np.array([code in codes for codes in held])
        if has.mean() <= 0.5:
            owner, other = subjects[int(has.argmax())], subjects[int(has.argmin())]
            raise ValueError(
                f"Subject {owner.id}: {owner.table_file} has the class {name!r}, which {other.table_file} lacks. "
                "Correct one of them, or list the classes to use."
            )


def _where(column: str, subjects: Sequence[Subject]) -> str:
    return f"column '{column}' of {subjects[0].table_file}" + " and the like" * (len(subjects) > 1)


def _check_named(named: list[str], found: Vocabulary, where: str) -> None:
    if absent := [name for name in named if found.codes([name])[0] < 0]:
        raise ValueError(f"There is no class '{absent[0]}' in {where}, which has {', '.join(found.names[:20])}.")


def find_target(subjects: Sequence[Subject], settings: StudyFile, folder: Path, notes: list[str]) -> Target:
    """Tell classes from numbers, and check the classes that the study names."""
    column, keep_case = settings.target, settings.tables.keep_case
    if column is None:
        return Target("similarity", None, responses=embedded_responses(subjects, settings, folder, notes))
    if isinstance(column, list):
        return Target(", ".join(column), None, responses=column_responses(subjects, settings, notes))
    if isinstance(settings.classes, dict):
        members = [label for own in settings.classes.values() for label in own]
        unmerged = np.concatenate([subject.labels["unmerged"] for subject in subjects])
        _check_named(members, Vocabulary(unmerged, keep_case), _where(column, subjects))
    labels = [subject.labels["target"][subject.included] for subject in subjects]
    classes = found = Vocabulary(np.concatenate(labels), keep_case)
    named = [*(settings.classes or ()), *filter(None, [settings.positive])]
    numeric = any(column in table and table.is_numeric(column) for subject in subjects for table in subject.tables)
    if settings.kind == "numbers" or (not (settings.kind or named) and numeric and len(found.names) > 2):
        if not settings.kind and len(found.names) <= _FEW_VALUES:
            caution = (
                f"'{column}' holds numbers, so this is regression. If its {len(found.names)} values "
                'stand for classes, set kind = "classes".'
            )
            notes.append(Caution(caution))
        return Target(column, None)
    where = _where(column, subjects)
    _check_named(named, found, where)
    if settings.classes:
        classes = Vocabulary([found.names[index] for index in found.codes(list(settings.classes))], keep_case)
    if not 2 <= len(classes.names) <= MAX_CLASSES:
        raise ValueError(f"A study takes 2 to {MAX_CLASSES} classes, but {where} gives {len(classes.names)}.")
    if settings.positive is None:
        _check_shared(classes, subjects, labels)
        return Target(column, classes, (1,) if len(classes.names) == 2 else tuple(range(len(classes.names))))
    if (positive := int(classes.codes([settings.positive])[0])) < 0:
        raise ValueError(f"positive = '{settings.positive}' is not among the study's classes.")
    return Target(column, classes, (positive,))
