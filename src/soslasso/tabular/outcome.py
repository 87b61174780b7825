"""The columns that go with a target: its events, starts and strata, and its offset. A model reads them again."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soslasso.formats.labels import label_key
from soslasso.formats.tables import Table
from soslasso.runtime.arrays import EntryError


@contextlib.contextmanager
def naming_cells(table: Table, **columns: str | None) -> Iterator[None]:
    """Turn the library's refusal of an entry of one of these arguments into one that names the table's cells."""
    try:
        yield
    except EntryError as error:
        if column := columns.get(error.name):
            table.refuse(error.bad, [column], "a value cannot be used", f"{error.demand[0].upper()}{error.demand[1:]}.")
        raise


@dataclass(frozen=True)
class Outcome:
    """Each field but `event_labels`, which are those of an event and of any censored row, names a column."""

    event: str | None = None
    event_labels: tuple[str, ...] = ()
    start: str | None = None
    strata: str | None = None
    offset: str | None = None
    exposure: str | None = None

    @property
    def offset_columns(self) -> list[str]:
        return [name for name in (self.offset, self.exposure) if name]

    @property
    def survival_columns(self) -> list[str]:
        return [name for name in (self.event, self.start, self.strata) if name]

    def offsets(self, table: Table) -> np.ndarray:
        """The known part of each row's linear predictor, which is NaN where a value is missing."""
        offsets = table.numbers(self.offset, allow_missing=True) if self.offset else np.zeros(len(table))
        if self.exposure:
            exposure = table.numbers(self.exposure, allow_missing=True)
            table.refuse(exposure <= 0, [self.exposure], "an exposure is not above zero", "Remove those rows.")
            offsets += np.log(exposure)
        return offsets

    def survival(self, table: Table, time: str) -> np.ndarray:
        """The `Survival` of rows with no missing value."""
        from soslasso.losses.survival import Survival  # the losses are slow to import

        assert self.event is not None
        found, known = table.factor(self.event), [label_key(label) for label in self.event_labels]
        places = np.array([known.index(key) if key in known else -1 for key in map(label_key, found.levels)])
        codes = " and ".join(map(repr, self.event_labels))
        table.refuse(places[found.codes] < 0, [self.event], "an event code is unknown", f"The codes are {codes}.")
        start = table.numbers(self.start) if self.start else None
        strata = table.labels(self.strata).astype(str) if self.strata else None
        with naming_cells(table, time=time, start=self.start):
            return np.asarray(Survival(table.numbers(time), places[found.codes] == 0, start, strata))
