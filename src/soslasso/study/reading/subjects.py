"""A subject's rows: those that its files list, and then those that are fitted, selected, cleaned and averaged."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from soslasso.formats.tables import Table
from soslasso.study.grouping import Vocabulary, codes, first_rows, group_means, is_split, joined
from soslasso.study.reading.files import SubjectFiles
from soslasso.study.reading.images import Mask
from soslasso.study.reading.meshes import MeshMask
from soslasso.study.reading.trials import RunRecord
from soslasso.study.schema import StudyFile, listed

ROLES = ("target", "runs", "folds", "blocks", "average", "items", "include")
TRAIN, TEST = "train", "test"
_CHUNK_VALUES = 2**22


class Subject:
    """One subject. `labels` has the text of the column that plays each role, with "" where it is missing."""

    X: np.ndarray
    y: np.ndarray
    fold: np.ndarray
    block: np.ndarray  # numbers the rows that must stay together; an independent trial is a block of its own
    design: dict[str, dict[int, float]]  # by run, the target of every row that has one, also if it was left out
    xyz: np.ndarray | None = None
    mask: Mask | MeshMask | None = None  # of images
    stored: np.ndarray | slice = slice(None)  # until `select`, the rows that X has: of raw runs, only those in use
    records: Sequence[RunRecord] = ()  # of raw runs
    columns: np.ndarray | None = None  # of a matrix, those that its mask keeps
    digest: str | None = None  # of the raw files, when X is computed from them
    onsets: np.ndarray | None = None  # of events, in seconds on one clock for all the runs
    n_times = 1  # X has this many columns for each channel, side by side
    seconds: np.ndarray | None = None  # of those samples, where the file says
    merged = False  # whether each row is the estimate of a block or a condition
    incomplete = np.empty(0, np.int64)  # the features that lack a value, and so are blank
    n_columns = 0  # of a matrix, before its mask
    dropped_trials = 0

    def __init__(
        self, files: SubjectFiles, tables: list[Table], labels: dict[str, np.ndarray], settings: StudyFile
    ) -> None:
        self.files, self.tables, self.labels = files, tables, labels
        self.id, self.file, self.table_file = files.id[0], files.data[0], tables[0].source
        self.xyz_file = files.coordinates or self.file
        self.notes: list[str] = []
        self.covariates: dict[str, np.ndarray] = {}
        self.rows = np.arange(len(labels["target"]))  # where each was in the tables; the first, if merged
        self.leaders = self.rows  # for each row of the tables, the one whose estimate stands for it
        has_class = labels["target"] != ""
        if settings.classes:
            has_class = Vocabulary(settings.classes, settings.tables.keep_case).codes(labels["target"]) >= 0
        flags = np.char.lower(labels.get("include", np.full(len(self.rows), "1")))
        self.included = np.isin(flags, ["1", "true", "yes"])
        if "side" in labels:
            self.included &= labels["side"] != ""
        self.in_use = self.included & has_class
        if (unclear := has_class & ~np.isin(flags, ["1", "true", "yes", "0", "false", "no"])).any():
            found = f"'{flag}'" if (flag := flags[unclear][0]) else "a missing value"
            raise ValueError(f"{self.place(int(unclear.argmax()))}: {found} is neither 1 (include) nor 0")

    @property
    def runs(self) -> np.ndarray:
        return self.labels.get("runs", np.full(len(self.rows), ""))

    @property
    def n_places(self) -> int:
        """How many voxels, vertices or channels it has."""
        return self.X.shape[1] // self.n_times

    @property
    def tested(self) -> np.ndarray:
        """The rows whose predictions are scored."""
        return self.labels.get("side", np.full(len(self.rows), TEST)) == TEST

    @property
    def trains(self) -> np.ndarray:
        """The rows that models are tuned and fitted on."""
        return self.labels.get("side", np.full(len(self.rows), TRAIN)) == TRAIN

    @property
    def cells(self) -> np.ndarray:
        """Numbers the rows by their run and by the fold that the table gives them."""
        return codes(self.runs, self.labels.get("folds", self.runs))

    @property
    def in_time(self) -> np.ndarray:
        """The rows run by run, in order of time."""
        return np.lexsort((self.rows if self.onsets is None else self.onsets, self.runs))

    @property
    def has_blocks(self) -> bool:
        return bool(self.block.max() + 1 < len(self.y))

    def place(self, row: int) -> str:
        """Where a user finds a row of the tables."""
        return [f"{table.source}, row {number}" for table in self.tables for number in table.row_numbers][row]

    def select(self, y: np.ndarray, has_classes: bool, settings: StudyFile, fitting: bool = True) -> None:
        """Keep the rows that the study asks for and that hold data. `y` is NaN in those without a target."""
        wanted = self.included
        if settings.classes or self.files.events:  # events files list more than trials
            wanted = wanted & ~np.isnan(y)
        kept = np.zeros_like(wanted)
        kept[self.stored] = [np.isfinite(row).any() for row in self.X]
        kept &= wanted
        if not kept.any():
            raise ValueError(f"no row of {self.table_file} has both a class in use and data in {self.file}")
        for role in filter(self.labels.__contains__, ROLES):
            if (blank := kept & (self.labels[role] == "")).any():
                column = " or ".join(listed(getattr(settings, role) or settings.items))
                raise ValueError(
                    f"{self.place(int(blank.argmax()))}: '{column}' has no value. Fill it in, or "
                    "leave the row out with an 'include' column."
                )
        self.design, runs = defaultdict(dict), self.runs.tolist()
        for row in np.flatnonzero(~np.isnan(y)).tolist():
            self.design[runs[row]][row] = y[row]
        self.dropped_trials = int(np.count_nonzero(wanted & ~kept))
        if self.dropped_trials:
            self.notes.append(f"Trials dropped for being all NaN: {self.dropped_trials}.")
        self.X = self.X if kept[self.stored].all() else self.X[kept[self.stored]]
        self.y = y[kept].astype(np.int64) if has_classes else y[kept]
        self.rows, self.labels = self.rows[kept], {role: column[kept] for role, column in self.labels.items()}
        self.covariates = {name: column[kept] for name, column in self.covariates.items()}
        self.onsets = None if self.merged or settings.average or self.onsets is None else self.onsets[kept]
        self._blank_incomplete_features()
        if fitting and not any((part != self.X[0]).any() for part in self._chunks()):
            raise ValueError(f"every feature of {self.file} is constant, or missing. Is the mask right?")
        if settings.average:
            self._average(settings.average, has_classes)
        self.block = np.arange(len(self.y))

    def _chunks(self) -> list[np.ndarray]:
        step = max(1, _CHUNK_VALUES // self.X.shape[1])
        return [self.X[start : start + step] for start in range(0, len(self.X), step)]

    def _blank_incomplete_features(self) -> None:
        """Make each feature that lacks a value constant, so that it keeps its place and gets no weight."""
        present = sum(np.isfinite(part).sum(axis=0) for part in self._chunks())
        incomplete = np.asarray(present < len(self.X))
        if not incomplete.any():
            return
        if (incomplete & (present > 0)).sum() > (~incomplete).sum():
            worst = self.rows[np.argmin(np.isfinite(self.X).sum(axis=1))]
            raise ValueError(
                f"most features of {self.file} have NaN in some trial. The worst is that of "
                f"{self.place(worst)}; leave such trials out with an 'include' column."
            )
        self.X = np.where(incomplete, 0, self.X)
        self.incomplete = np.flatnonzero(incomplete)
        self.notes.append(f"Features left out for holding NaN or infinity: {len(self.incomplete):,}.")

    def _average(self, column: str, has_classes: bool) -> None:
        item = codes(self.labels["average"], self.tested)
        for name, values in (("fold", self.labels.get("folds")), ("class", self.y if has_classes else None)):
            if values is not None and (split := is_split(item, values)).any():
                raise ValueError(
                    f"{self.table_file}: the rows where '{column}' is '{self.labels['average'][split][0]}' are to be "
                    f"averaged, but they are in more than one {name}"
                )
        # An average belongs to all its runs at once, and can trade labels only with others of the same runs.
        if is_split(item, self.runs).any():
            self.labels["spanned runs"] = self.labels.pop("runs")
        first, dtype = first_rows(item), np.promote_types(self.X.dtype, np.float32)
        self.X = np.array([self.X[item == number].mean(axis=0, dtype=float) for number in range(len(first))], dtype)
        self.y = self.y[first] if has_classes else np.bincount(item, self.y) / np.bincount(item)
        self.rows = self.rows[first]
        self.covariates = {name: group_means(column, item) for name, column in self.covariates.items()}
        self.labels = {role: joined(item, labels)[first] for role, labels in self.labels.items()}
