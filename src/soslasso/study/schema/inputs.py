"""The keys that say where a study's data are, how they are read, and how their maps are made."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from soslasso.study.schema.base import Label, Positive, Section, Several, SubjectId, listed
from soslasso.study.schema.glm import GlmSection

_TEXT = (".tsv", ".csv", ".txt", ".gz", ".par", ".1d")
EPOCHS = (".fif", ".fif.gz")
_ARRAYS = (
    *EPOCHS,
    ".npy",
    ".npz",
    ".mat",
    ".nii",
    ".nii.gz",
    ".img",
    ".hdr",
    ".mgh",
    ".mgz",
    ".gii",
    ".annot",
    ".head",
)
_ENTITIES = re.compile(r"[a-z]+-[a-zA-Z0-9+]+(_[a-z]+-[a-zA-Z0-9+]+)*")


class MapsSection(Section):
    """The group maps."""

    fwhm: Annotated[float, Field(ge=0, le=100)] = 9
    voxel_size: Positive | None = None  # of the common grid; a third of the FWHM
    parameters: Literal["fixed", "tuned"] = "fixed"
    level: Annotated[float, Field(gt=0, lt=1)] = 0.05
    anatomy: Path | None = None  # to draw on; "MNI152" says that the data are in that space
    atlas: Path | None = None  # to name clusters by
    atlas_labels: Path | None = None  # a table of its regions; by default the .tsv beside it
    stability: bool = False
    stability_pairs: Annotated[int, Field(ge=2, le=10_000)] = 50
    stability_false_selections: Positive = 1

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        if not self.stability:
            self.refuse("'stability' is not true", "stability_pairs", "stability_false_selections")
        if not self.atlas:
            self.refuse("there is no 'atlas'", "atlas_labels")
        return self


class MeshSection(Section):
    """Each hemisphere's surface."""

    left: Path | None = None
    right: Path | None = None


class BidsSection(Section):
    """A BIDS data set and its preprocessed runs, in place of [[subjects]]."""

    root: Path
    derivatives: Path | None = None  # the one under root/derivatives
    task: Several[Label] | None = None
    space: str | None = None
    sessions: Several[Label] | None = None
    subjects: Several[Label] | None = None
    exclude: list[str] | None = None  # runs, by some of their entities
    mask: Path | None = None  # within the runs' own masks

    @field_validator("exclude", mode="before")
    @classmethod
    def _entities(cls, patterns: Any) -> Any:
        for pattern in (patterns := [patterns] if isinstance(patterns, str) else patterns) or ():
            if not _ENTITIES.fullmatch(str(pattern)):
                raise ValueError(f'{pattern!r} must be part of a BIDS name, such as "sub-03" or "sub-03_run-2"')
        return patterns


class TablesSection(Section):
    """Overrides for tables whose layout cannot be told from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    header_row: Annotated[int, Field(ge=1)] | None = None
    missing: tuple[str, ...] | None = None
    keep_case: bool = False

    def refuse_unless_read(self, files: Iterable[Path | None]) -> None:
        """Refuse the options that none of these files' formats has."""
        names = [file.name.lower() for file in files if file]
        tables = [name for name in names if not name.endswith(_ARRAYS)]
        if not tables:
            self.refuse("no matrix, coordinates, mask or atlas is saved as a table")
        if all(name.endswith((*_TEXT, ".parquet")) for name in tables):
            self.refuse("none of those tables is a workbook", "sheet")
        if all(name.endswith((".xlsx", ".parquet")) for name in tables):
            self.refuse("none of those tables is a text file", "encoding", "delimiter")


class SubjectSection(Section):
    """One subject's files. With a list of ids, `{subject}` in each path stands for the id."""

    id: Several[SubjectId]
    images: Several[Path] | None = None
    left: Several[Path] | None = None  # values on each hemisphere's surface
    right: Several[Path] | None = None
    events: Several[Path] | None = None
    confounds: Several[Path] | None = None
    matrix: Path | None = None
    matrix_variable: str | None = None
    coordinates: Path | None = None
    coordinates_variable: str | None = None
    afni_axes: bool = False  # the coordinates have +x to the left and +y to the back
    mask: Path | None = None  # an image; for a matrix, a vector that is non-zero at the columns to keep
    samples: Path | None = None
    permutation_id: Label | None = None  # this subject's id in the permutation file, where it differs

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.images, self.left or self.right, self.matrix].count(None) != 2:
            raise ValueError("give either 'images' or 'matrix', or for surfaces 'left' and 'right'")
        if self.matrix is None and self.coordinates is not None:
            raise ValueError("'coordinates' goes with 'matrix'; those of images come from their affine")
        if self.afni_axes and self.coordinates is None:
            raise ValueError("'afni_axes' goes with 'coordinates'")
        has_own_table = self.matrix and self.matrix.name.lower().endswith(EPOCHS)
        if (self.samples is None) == (self.events is None) and not has_own_table:
            raise ValueError("give either 'samples' (one row per volume or matrix row) or 'events' (raw runs)")
        if self.events is not None and self.matrix is not None:
            raise ValueError("'events' goes with 'images', one file of each per run")
        if self.confounds is not None and self.events is None:
            raise ValueError("'confounds' goes with 'events'")
        if self.matrix is None:
            self.refuse("there is no 'matrix'", "matrix_variable")
        if self.coordinates is None:
            self.refuse("there are no 'coordinates'", "coordinates_variable")
        return self


class InputKeys(Section):
    """The part of the study file that is about its data."""

    maps: MapsSection = MapsSection()
    glm: GlmSection = GlmSection()
    tables: TablesSection = TablesSection()  # samples, events and confounds
    matrices: TablesSection = TablesSection()  # matrices, coordinates, masks and atlases that are saved as tables
    subjects: Annotated[list[SubjectSection], BeforeValidator(listed)] = []  # empty with [bids]
    bids: BidsSection | None = None
    mesh: Literal["fsaverage5"] | MeshSection | None = None

    @field_validator("mesh", mode="before")
    @classmethod
    def _named_or_given(cls, mesh: Any) -> Any:
        if isinstance(mesh, str) and mesh != "fsaverage5":
            raise ValueError('only "fsaverage5" is built in; give any other as { left = "...", right = "..." }')
        return mesh

    def other_arrays(self) -> list[Path | None]:
        """The files beside the subjects' own that [matrices] applies to."""
        return []

    @model_validator(mode="after")
    def _applicable_to_the_files(self) -> Self:
        if bool(self.subjects) == bool(self.bids):
            raise ValueError("give either [[subjects]] or [bids]")
        if self.subjects and all(entry.matrix for entry in self.subjects):
            self.refuse("every subject is a 'matrix'", "mesh")
        ids = Counter(name.casefold() for entry in self.subjects for name in entry.id)
        if repeated := [name for name, count in ids.items() if count > 1]:
            raise ValueError(f"subject '{repeated[0]}' is listed twice")
        if any(
            entry.matrix and not (entry.coordinates or entry.matrix.name.endswith(EPOCHS)) for entry in self.subjects
        ):
            self.maps.refuse(
                "group maps need every subject's 'coordinates'", "fwhm", "voxel_size", "parameters", "anatomy", "atlas"
            )
        raw = [entry for entry in self.subjects if entry.events]
        if not (raw or self.bids):
            self.glm.refuse("[glm] is for raw runs, and no subject has 'events'")
        if lacking := [entry.id[0] for entry in raw if not entry.confounds]:
            self.glm.refuse(
                f"subject {lacking[0]} has no files of confounds under [[subjects]]", "confounds", "strategy"
            )
        per_column = [
            file for entry in self.subjects if entry.matrix for file in (entry.matrix, entry.coordinates, entry.mask)
        ]
        self.matrices.refuse_unless_read([*per_column, *self.other_arrays()])
        tables = [
            file for entry in self.subjects for file in (entry.samples, *(entry.events or ()), *(entry.confounds or ()))
        ]
        self.tables.refuse_unless_read(tables or [Path("events.tsv")])
        self.matrices.refuse("the tables of [matrices] hold no labels", "keep_case")
        return self
