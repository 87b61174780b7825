"""Which rows show the same item. Subjects who saw the same items are not independent evidence about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.study.grouping import codes
from soslasso.study.schema import StudyFile
from soslasso.study.subjects import Design, Subject
from soslasso.study.target import Vocabulary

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
    if settings.items:
        role, source = "items", f"the column '{settings.items}'"
    elif settings.average:
        role, source = "average", f"the column '{settings.average}'"
    else:
        role, source = "stimuli", "the column of stimuli"
    names = np.concatenate([subject.labels.get(role, np.full(len(subject.y), "")) for subject in subjects])
    vocabulary = Vocabulary(names, settings)
    names = np.array([*vocabulary.names, ""])[vocabulary.codes(names)]
    # A row without a name shows an item of its own.
    numbers = codes(names, np.where(names == "", np.arange(len(names)), 0))
    if settings.items or numbers.max() + 1 < len(numbers):
        return Items(numbers, source, complete=all(role in subject.labels for subject in subjects))
    return None


def items_by_design(subjects: Sequence[Subject]) -> Items | None:
    """Where subjects' tables list the same runs and labels in the same order, each place in them is an item."""
    designs: list[Design] = []
    found = {}
    for subject in sorted(subjects, key=lambda subject: len(subject.design), reverse=True):
        matches = ((number, _match(subject.design, design)) for number, design in enumerate(designs))
        number, places = next((match for match in matches if match[1]), (len(designs), None))
        if places is None:
            designs.append(subject.design)
            places = {row: row for row in subject.design}
        found[subject.id] = [(number, places[row]) for row in subject.rows.tolist()]
    if len(designs) == len(subjects):
        return None
    design_numbers, rows = np.concatenate([found[subject.id] for subject in subjects]).T
    return Items(codes(design_numbers, rows), "the subjects' identical designs", complete=len(designs) == 1)


def _match(part: Design, whole: Design) -> dict[int, int] | None:
    """Each row of `part` with its row in `whole`, if it is `whole` less some runs and a few rows."""
    runs = {run for run, _ in part.values()}
    offered = [(row, trial) for row, trial in whole.items() if trial[0] in runs]
    if len(part) < (1 - _MOST_ROWS_MISSING) * len(offered):
        return None
    remaining, places = iter(offered), {}
    for row, trial in part.items():
        place = next((place for place, other in remaining if other == trial), None)
        if place is None:
            return None
        places[row] = place
    return places
