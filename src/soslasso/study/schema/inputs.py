"""The keys that say where a study's data are, how they are read, and how their maps are made."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from soslasso.study.schema.base import Label, Positive, Section, Several, Share, SubjectId

_TEXT = (".tsv", ".csv", ".txt", ".gz", ".par", ".1d")
_ARRAYS = (".npy", ".npz", ".mat", ".nii", ".nii.gz", ".img", ".hdr")


class MapsSection(Section):
    """The group maps."""

    fwhm: Annotated[float, Field(ge=0, le=100)] = 9
    voxel_size: Positive | None = None  # of the common grid; a third of the FWHM
    parameters: Literal["fixed", "tuned"] = "fixed"
    level: Annotated[float, Field(gt=0, lt=1)] = 0.05
    stability: bool = False
    stability_pairs: Annotated[int, Field(ge=2, le=10_000)] = 50
    stability_false_selections: Positive = 1

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        if not self.stability:
            self.refuse("'stability' is not true", "stability_pairs", "stability_false_selections")
        return self


class GlmSection(Section):
    """How raw runs become estimates."""

    estimates: Literal["trial", "block", "condition"] = "trial"  # a condition has one estimate in each run
    tr: Positive | None = None  # from each run's sidecars or header
    hrf: Literal["glover", "spm"] = "glover"
    high_pass: Annotated[float, Field(ge=0)] = 0.01
    slice_time_ref: Share | None = None  # from the sidecars, or else 0
    confounds: Several[str] | None = None  # names or patterns of the columns to use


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
        if (self.images is None) == (self.matrix is None):
            raise ValueError("give either 'images' or 'matrix'")
        if self.images is not None and self.mask is None:
            raise ValueError("'images' needs a 'mask'")
        if self.images is not None and self.coordinates is not None:
            raise ValueError("'coordinates' goes with 'matrix'; those of images come from their affine")
        if self.afni_axes and self.coordinates is None:
            raise ValueError("'afni_axes' goes with 'coordinates'")
        if (self.samples is None) == (self.events is None):
            raise ValueError("give either 'samples' (one row per volume or matrix row) or 'events' (raw runs)")
        if self.events is not None and self.images is None:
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
    subjects: Several[SubjectSection]

    def other_arrays(self) -> list[Path | None]:
        """The files beside the subjects' own that [matrices] applies to."""
        return []

    @model_validator(mode="after")
    def _applicable_to_the_files(self) -> Self:
        ids = Counter(name.casefold() for entry in self.subjects for name in entry.id)
        if repeated := [name for name, count in ids.items() if count > 1]:
            raise ValueError(f"subject '{repeated[0]}' is listed twice")
        if any(entry.matrix and not entry.coordinates for entry in self.subjects):
            self.maps.refuse("group maps need every subject's 'coordinates'", "fwhm", "voxel_size", "parameters")
        raw = [entry for entry in self.subjects if entry.events]
        if not raw:
            self.glm.refuse("[glm] is for raw runs, and no subject has 'events'")
        if lacking := [entry.id[0] for entry in raw if not entry.confounds]:
            self.glm.refuse(f"subject {lacking[0]} has no files of confounds under [[subjects]]", "confounds")
        per_column = [
            file for entry in self.subjects if entry.matrix for file in (entry.matrix, entry.coordinates, entry.mask)
        ]
        self.matrices.refuse_unless_read([*per_column, *self.other_arrays()])
        self.tables.refuse_unless_read(
            file for entry in self.subjects for file in (entry.samples, *(entry.events or ()), *(entry.confounds or ()))
        )
        self.matrices.refuse("the tables of [matrices] hold no labels", "keep_case")
        return self
