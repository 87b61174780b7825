"""The study file: its keys, their defaults, and the checks that need no data."""

import difflib
import tomllib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

MAX_FOLDS = 200
_TEXT = (".tsv", ".csv", ".txt", ".gz", ".par", ".1d")
_ARRAYS = (".npy", ".npz", ".mat", ".nii", ".nii.gz", ".img", ".hdr")


def listed(value: Any) -> Any:
    """A list as it is, and any other value in a list of its own."""
    return value if isinstance(value, list | tuple) else [value]


Item = TypeVar("Item")
Several = Annotated[list[Item], BeforeValidator(listed), Field(min_length=1)]
Label = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
# An id becomes part of file names.
SubjectId = Annotated[Label, Field(pattern=r"^\w[\w.+ -]{0,99}$")]
Size = float | list[float]


class Section(BaseModel):
    """A table of the file. An unknown key is refused, with the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                near = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean '{near[0]}'?" if near else f"use {', '.join(cls.model_fields)}"
                if key in StudyFile.model_fields:
                    hint = "it belongs at the top of the file, above the first [table]"
                raise ValueError(f"unknown key '{key}'; {hint}")
        return table

    def refuse(self, reason: str, *keys: str) -> None:
        """Refuse these keys, or else all the table's, if they were given: they would be ignored."""
        for key in keys or type(self).model_fields:
            if key in self.model_fields_set and getattr(self, key) is not None:
                raise ValueError(f"'{key}' cannot apply, since {reason}")


class SetsSection(Section):
    """Spheres or cubes, an atlas, or a WISC_MVPA set file.

    A list of diameters gives several sizes to tune over. One size that differs by axis is a nested list.
    """

    shape: Literal["sphere", "cube"] = "sphere"
    diameter: Several[Size] = [18]
    overlap: Several[Size] | None = None  # half the diameter
    atlas: Path | None = None
    file: Path | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        geometric = bool(self.model_fields_set & {"shape", "diameter", "overlap"})
        if geometric + (self.atlas is not None) + (self.file is not None) > 1:
            raise ValueError("give a shape and its size, an atlas or a file, but only one of them")
        if self.overlap is not None and len(self.overlap) not in (1, len(self.diameter)):
            raise ValueError("give one overlap, or one for each diameter")
        return self


class ModelSection(Section):
    """The penalty, and the grid that cross-validation searches."""

    penalty: Literal["sos", "lasso", "elastic-net", "ridge"] = "sos"
    l1_ratio: Several[Share] = [0.1, 0.3, 0.5, 0.7, 0.9]
    n_alphas: Annotated[int, Field(ge=1, le=1000)] = 30
    alpha_min_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.03
    alphas: Several[Positive] | None = None  # fixed values, in place of fractions of each fit's largest
    sets: Several[SetsSection] = [SetsSection()]
    standardize: bool = True
    fit_intercept: bool = True
    tol: Annotated[float, Field(gt=0, lt=1)] = 1e-6
    max_iter: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        if self.penalty != "sos":
            self.refuse(f"the {self.penalty} penalty has no sets", "sets")
        if self.penalty in ("lasso", "ridge"):
            self.refuse(f"the {self.penalty} penalty has only one part", "l1_ratio")
        if self.alphas:
            self.refuse("'alphas' lists the values", "n_alphas", "alpha_min_ratio")
        return self


class PermutationsSection(Section):
    """How many permutations to run, and where their orders come from."""

    maps: Count = 0
    accuracy: Count = 0
    seed: Annotated[int, Field(ge=0)] = 0
    file: Path | None = None  # a WISC_MVPA permutation file
    variable: str = "PERMUTATION_INDEX"

    @property
    def count(self) -> int:
        """The two tests draw on one sequence."""
        return max(self.maps, self.accuracy)

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        if not self.count:
            self.refuse("'maps' and 'accuracy' ask for no permutations", "file")
        if self.file:
            self.refuse("'file' gives the orders", "seed")
        else:
            self.refuse("there is no 'file'", "variable")
        return self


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


class StudyFile(Section):
    """The whole of a study.toml."""

    target: str
    kind: Literal["classes", "numbers"] | None = None  # told from the target's values
    classes: Several[Label] | None = None
    positive: Label | None = None
    runs: str | None = None
    folds: str | None = None
    blocks: str | Literal[False] | None = None  # found from the labels, unless false
    average: str | None = None
    items: str | Literal[False] | None = None  # rows with one value show the same item, in every subject
    include: str | None = None  # a column that is 0 or false in the rows to leave out
    n_folds: Annotated[int, Field(ge=3, le=MAX_FOLDS)] = 10  # with neither folds nor runs
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  # of those folds, and of stability selection
    model: ModelSection = ModelSection()
    permutations: PermutationsSection = PermutationsSection()
    maps: MapsSection = MapsSection()
    glm: GlmSection = GlmSection()
    tables: TablesSection = TablesSection()  # samples, events and confounds
    matrices: TablesSection = TablesSection()  # matrices, coordinates, masks and atlases that are saved as tables
    subjects: Several[SubjectSection]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        ids = Counter(name.casefold() for entry in self.subjects for name in entry.id)
        if repeated := [name for name, count in ids.items() if count > 1]:
            raise ValueError(f"subject '{repeated[0]}' is listed twice")
        if self.kind == "numbers" and (self.classes or self.positive):
            raise ValueError("'classes' and 'positive' do not go with kind = \"numbers\"")
        if self.items and self.permutations.file:
            raise ValueError("'items' cannot apply to the orders of a permutation file, which are used as they are")
        if self.maps.stability and self.model.penalty == "ridge":
            raise ValueError("ridge selects every feature, so it has no stability map")
        if not self.permutations.count:
            self.maps.refuse("[permutations] asks for no test", "level")
        if not self.permutations.file:
            for entry in self.subjects:
                entry.refuse("[permutations] has no 'file'", "permutation_id")
        if any(entry.matrix and not entry.coordinates for entry in self.subjects):
            self.maps.refuse("group maps need every subject's 'coordinates'", "fwhm", "voxel_size", "parameters")
        return self

    @model_validator(mode="after")
    def _applicable_to_the_files(self) -> Self:
        raw = [entry for entry in self.subjects if entry.events]
        if not raw:
            self.glm.refuse("[glm] is for raw runs, and no subject has 'events'")
        if lacking := [entry.id[0] for entry in raw if not entry.confounds]:
            self.glm.refuse(f"subject {lacking[0]} has no files of confounds under [[subjects]]", "confounds")
        if self.glm.estimates == "condition" and self.blocks:
            self.refuse("a condition's estimate spans its blocks", "blocks")
        per_column = [
            file for entry in self.subjects if entry.matrix for file in (entry.matrix, entry.coordinates, entry.mask)
        ]
        self.matrices.refuse_unless_read([*per_column, *(sets.atlas for sets in self.model.sets)])
        self.tables.refuse_unless_read(
            file for entry in self.subjects for file in (entry.samples, *(entry.events or ()), *(entry.confounds or ()))
        )
        self.matrices.refuse("the tables of [matrices] hold no labels", "keep_case")
        return self


def parse_settings(table: dict[str, Any], source: str = "the study") -> StudyFile:
    """Check a study's keys and values. A ValueError lists each fault with its place."""
    try:
        return StudyFile.model_validate(table)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
            if fault["loc"][:1] == ("subjects",) and isinstance(entry := fault["input"], dict) and "id" in entry:
                place = f"Subject {entry['id']}"
            faults.append(": ".join(filter(None, [place, fault["msg"].removeprefix("Value error, ")])))
        raise ValueError(f"{source}: " + "; ".join(faults)) from None


def read_settings(file: Path) -> StudyFile:
    """Read and check a study.toml."""
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{file} is not valid TOML in UTF-8: {error}") from None
    return parse_settings(table, str(file))
