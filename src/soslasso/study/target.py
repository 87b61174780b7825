"""What is predicted: classes or numbers, and the contrasts that are fitted."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.formats.tables import label_key
from soslasso.study.reading.files import naming, natural_order
from soslasso.study.reading.recordings import Recording
from soslasso.study.reading.tables import INCLUDED
from soslasso.study.schema import StudyFile

MAX_CLASSES = 100
_FEW_VALUES = 12


class Vocabulary:
    """The labels of all the subjects, sorted, with one spelling for each."""

    def __init__(self, labels: Iterable[str], settings: StudyFile) -> None:
        self._key = functools.partial(label_key, keep_case=settings.tables.keep_case)
        spellings: dict[object, str] = {}
        for label in dict.fromkeys(map(str, labels)):
            if label:
                spellings.setdefault(self._key(label), label)
        try:
            keys = sorted(spellings, key=lambda key: float(spellings[key]))
        except ValueError:
            keys = sorted(spellings, key=natural_order)
        self.names = [spellings[key] for key in keys]
        self._index = {key: index for index, key in enumerate(keys)}

    def codes(self, labels: Sequence[str] | np.ndarray) -> np.ndarray:
        """Each label's place in `names`, or -1."""
        distinct, inverse = np.unique(labels, return_inverse=True)
        return np.array([self._index.get(self._key(label), -1) for label in distinct.tolist()])[inverse]


@dataclass(frozen=True)
class Target:
    """`positives` holds the class of each contrast. A numeric target has no classes, and one contrast."""

    column: str
    classes: Vocabulary | None
    positives: tuple[int, ...] = ()

    @property
    def contrasts(self) -> list[str]:
        return [self.classes.names[index] for index in self.positives] if self.classes else [self.column]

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
        return "balanced_accuracy" if self.classes else "r2"

    @property
    def chance(self) -> float:
        return 1 / len(self.outcomes) if self.classes else 0.0

    def describe(self) -> str:
        if not self.classes:
            return f"{self.column}, as a number"
        if len(self.positives) > 1:
            return f"each of {', '.join(self.contrasts)} against the rest"
        return f"{self.contrasts[0]} against {self.outcomes[0] if len(self.classes.names) == 2 else 'the rest'}"

    def response(self, y: np.ndarray, contrast: int) -> np.ndarray:
        """What one contrast's model is fitted to."""
        return (y == self.positives[contrast]).astype(np.int64) if self.classes else y

    def outcome_codes(self, y: np.ndarray) -> np.ndarray:
        """Each row's place in `outcomes`."""
        return y if len(self.positives) > 1 else self.response(y, 0)

    def values(self, recording: Recording) -> np.ndarray:
        """Each row's class index or number, and NaN where it has neither."""
        if self.classes:
            codes = self.classes.codes(recording.labels["target"])
            return np.where(codes < 0, np.nan, codes)
        return np.concatenate([table.numbers(self.column, allow_missing=True) for table in recording.tables])


def included(recording: Recording, settings: StudyFile) -> np.ndarray:
    """The rows that the `include` column keeps. It may say anything of a row that has no class in use."""
    if "include" not in recording.labels:
        return np.ones(len(recording.X), bool)
    flags = np.char.lower(recording.labels["include"])
    kept = np.isin(flags, INCLUDED)
    labels = recording.labels["target"]
    in_use = Vocabulary(settings.classes, settings).codes(labels) >= 0 if settings.classes else labels != ""
    if len(unclear := np.flatnonzero(in_use & ~kept & ~np.isin(flags, ["0", "false", "no"]))):
        found = f"'{flags[unclear[0]]}'" if flags[unclear[0]] else "a missing value"
        raise ValueError(f"{recording.place(unclear[0])}: {found} is neither 1 (include) nor 0")
    return kept


def _check_shared(classes: Vocabulary, recordings: Sequence[Recording], labels: list[np.ndarray]) -> None:
    """A class that half the subjects lack is likely a slip in the tables of those who have it."""
    held = [classes.codes(own) for own in labels]
    for code, name in enumerate(classes.names):
        has = np.array([code in codes for codes in held])
        if has.mean() <= 0.5:
            owner, other = recordings[int(has.argmax())], recordings[int(has.argmin())]
            with naming(owner.id):
                raise ValueError(
                    f"{owner.tables[0].source} has the class {name!r}, which {other.tables[0].source} lacks. "
                    "Correct one of them, or list the classes to use."
                )


def find_target(recordings: Sequence[Recording], settings: StudyFile, notes: list[str]) -> Target:
    """Tell classes from numbers, and check the classes that the study names."""
    labels, numeric = [], []
    for recording in recordings:
        with naming(recording.id):
            labels.append(recording.labels["target"][included(recording, settings)])
            if not (settings.kind or settings.classes or settings.positive):
                numeric += [table.is_numeric(settings.target) for table in recording.tables]
    found = Vocabulary(np.concatenate(labels), settings)
    where = f"column '{settings.target}' of {recordings[0].tables[0].source}" + " and the like" * (len(labels) > 1)
    if settings.kind == "numbers" or (any(numeric) and len(found.names) > 2):
        if not settings.kind and len(found.names) <= _FEW_VALUES:
            notes.append(
                f"'{settings.target}' holds numbers, so this is regression. If its {len(found.names)} values "
                'stand for classes, set kind = "classes".'
            )
        return Target(settings.target, None)
    for name in [*(settings.classes or ()), *filter(None, [settings.positive])]:
        if found.codes([name])[0] < 0:
            raise ValueError(f"There is no class '{name}' in {where}, which has {', '.join(found.names[:20])}.")
    classes = (
        Vocabulary([found.names[index] for index in found.codes(settings.classes)], settings)
        if settings.classes
        else found
    )
    if not 2 <= len(classes.names) <= MAX_CLASSES:
        raise ValueError(f"A study takes 2 to {MAX_CLASSES} classes, but {where} gives {len(classes.names)}.")
    if settings.positive is None:
        _check_shared(classes, recordings, labels)
        return Target(settings.target, classes, (1,) if len(classes.names) == 2 else tuple(range(len(classes.names))))
    if (positive := int(classes.codes([settings.positive])[0])) < 0:
        raise ValueError(f"positive = '{settings.positive}' is not among the study's classes.")
    return Target(settings.target, classes, (positive,))
