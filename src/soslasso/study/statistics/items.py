"""Which rows show the same item. Subjects who saw the same items are not independent evidence about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.study.grouping import Vocabulary, codes
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile

# A subject shares a design if its runs are that design's with no more than this share of the rows missing.
_MOST_ROWS_MISSING = 0.2


@dataclass(frozen=True)
class Items:
    """`numbers` has the item of each of the subjects' rows, end to end. `source` says how that is known.

    They are not `complete` if some subjects could not be matched with the others.
    """

    numbers: np.ndarray
    source: str
    complete: bool = True


def named_items(subjects: Sequence[Subject], settings: StudyFile) -> Items | None:
    """The items that a column names, if it names any twice."""
    role = "items" if settings.items else "average" if settings.average else "stimuli"
    source = "the column of stimuli" if role == "stimuli" else f"the column '{getattr(settings, role)}'"
    names = np.concatenate([subject.labels.get(role, np.full(len(subject.y), "")) for subject in subjects])
    vocabulary = Vocabulary(names, settings.tables.keep_case)
    names = np.array([*vocabulary.names, ""])[vocabulary.codes(names)]
    # A row without a name shows an item of its own.
    numbers = codes(names, np.where(names == "", np.arange(len(names)), 0))
    if settings.items or numbers.max() + 1 < len(numbers):
        return Items(numbers, source, complete=all(role in subject.labels for subject in subjects))
    return None


def items_by_design(subjects: Sequence[Subject]) -> Items | None:
    """Where subjects' runs list the same labels in the same order, each place in them is an item."""
    models: list[Subject] = []  # the subject with the most rows of each design
    found = {}
    for subject in sorted(subjects, key=lambda subject: sum(map(len, subject.design.values())), reverse=True):
        matches = ((number, _match(subject, model)) for number, model in enumerate([*models, subject]))
        number, places = next((number, places) for number, places in matches if places)
        if number == len(models):  # it matches only itself
            models.append(subject)
        found[subject.id] = [(number, places[row]) for row in subject.rows.tolist()]
    if len(models) == len(subjects):
        return None
    designs, rows = np.concatenate([found[subject.id] for subject in subjects]).T
    return Items(codes(designs, rows), "the subjects' identical designs", complete=len(models) == 1)


def _match(subject: Subject, model: Subject) -> dict[int, int] | None:
    """Each row of a subject's design with its row in the model's, if it is that one less some runs and a few rows."""
    unused, places, n_offered = dict(model.design), dict[int, int](), 0
    for run, trials in subject.design.items():
        # Runs may come in another order, and are numbered afresh where one is missing.
        for other in sorted(unused, key=lambda name: name != run):
            remaining = iter(unused[other].items())
            met = {row: next((place for place, seen in remaining if seen == y), -1) for row, y in trials.items()}
            if min(met.values()) >= 0:
                break
        else:
            return None
        places |= met
        n_offered += len(unused.pop(other))
    return places if len(places) >= (1 - _MOST_ROWS_MISSING) * n_offered else None
