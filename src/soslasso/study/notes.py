"""What a study tells its reader."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from soslasso.formats.labels import listing


class Caution(str):
    """A note that asks the reader to do something. The report lists the others without a warning."""


def by_subject(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each distinct note once, with the subjects that it is about unless that is all of them."""
    ids = defaultdict(list)
    for subject, own in notes.items():
        for note in dict.fromkeys(own):
            ids[note].append(subject)
    return [note if len(who) == len(notes) else type(note)(f"For {listing(who)}: {note}") for note, who in ids.items()]
