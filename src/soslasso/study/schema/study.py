"""The keys that say what is predicted, by which models, and how it is tested."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from soslasso.study.schema.base import Count, Label, Positive, Section, Several, Share, Size
from soslasso.study.schema.inputs import InputKeys

MAX_FOLDS = 200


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


class StudyFile(InputKeys):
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

    def other_arrays(self) -> list[Path | None]:
        return [sets.atlas for sets in self.model.sets]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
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
        if self.glm.estimates == "condition" and self.blocks:
            self.refuse("a condition's estimate spans its blocks", "blocks")
        return self


Section.top_keys.update(StudyFile.model_fields)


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
