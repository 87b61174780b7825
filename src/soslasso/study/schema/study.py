"""The keys that say what is predicted, by which models, and how it is tested."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationError, model_validator

from soslasso.formats.labels import label_key
from soslasso.study.schema.base import Count, Label, Positive, Section, Several, Share, Size, listed
from soslasso.study.schema.inputs import InputKeys

MAX_FOLDS = 200
Samples = Annotated[int, Field(ge=1)]
Penalty = Literal["sos", "lasso", "elastic-net", "ridge", "group", "growl"]
_RATIOS = {"sos": [0.0, 0.1, 0.3, 0.5, 0.9], "elastic-net": [0.1, 0.3, 0.5, 0.7, 0.9], "ridge": [0.0]}


class SetsSection(Section):
    """Spheres or cubes, an atlas, or a WISC_MVPA set file.

    A list of diameters gives several sizes to tune over. One size that differs by axis is a nested list.
    """

    shape: Literal["sphere", "cube"] = "sphere"
    diameter: Several[Size] = [18]
    overlap: Several[Size] | None = None  # half the diameter
    atlas: Path | None = None
    file: Path | None = None
    duration: Several[Samples] | None = None  # for data through time; the whole window
    weights: Literal["equal", "size"] | None = None  # by size for an atlas, and on a mesh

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

    penalty: Penalty = "sos"
    compare: Several[Penalty] | None = None  # others, each with its default grid, on the same folds
    l1_ratio: Several[Share] | None = None
    sequence: Literal["linear", "exponential", "inf"] = "linear"
    spread: Several[Annotated[float, Field(ge=0)]] = [1.0]
    n_alphas: Annotated[int, Field(ge=1, le=1000)] = 30
    alpha_min_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.01
    alphas: Several[Positive] | None = None  # fixed values, in place of fractions of each fit's largest
    sets: Several[SetsSection] = [SetsSection()]
    standardize: bool = True
    fit_intercept: bool = True
    tol: Annotated[float, Field(gt=0, lt=1)] = 1e-6
    max_iter: Annotated[int, Field(ge=1)] | None = None

    @property
    def ratios(self) -> list[float]:
        """The values of `l1_ratio` to tune over."""
        return sorted(set(self.l1_ratio or _RATIOS.get(self.penalty, [])))

    def rival(self, penalty: Penalty) -> "ModelSection":
        """One of those to `compare` with."""
        shared = {"standardize", "fit_intercept", "tol", "max_iter", "n_alphas"}
        if penalty != "ridge":
            shared.add("alpha_min_ratio")
        return ModelSection(penalty=penalty, **self.model_dump(include=shared, exclude_unset=True))

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        if self.compare and len({self.penalty, *self.compare}) <= len(self.compare):
            raise ValueError(f"'compare' must list other penalties than {self.penalty}, each once")
        if self.penalty != "growl":
            self.refuse(f"the {self.penalty} penalty ranks nothing", "sequence", "spread")
        elif self.sequence == "exponential":
            self.refuse("the exponential sequence has one shape", "spread")
        if self.penalty != "sos":
            self.refuse(f"the {self.penalty} penalty has no sets", "sets")
        if self.penalty not in ("sos", "elastic-net"):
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


class GeneralizeSection(Section):
    """Cross-decoding. Each side gives the values that its rows have in some columns."""

    train: Annotated[dict[str, Several[Label]], Field(min_length=1)]
    test: Annotated[dict[str, Several[Label]], Field(min_length=1)]


class SimilaritySection(Section):
    """A matrix of items by items, whose embedding is the target."""

    file: Path
    variable: str | None = None
    kind: Literal["similarity", "distance"] = "similarity"
    rank: Samples | None = None
    residual: Annotated[float, Field(gt=0, lt=1)] | None = None

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.rank is None) == (self.residual is None):
            raise ValueError("give either 'rank' or 'residual'")
        return self


class WindowsSection(Section):
    """The stretches of time that are decoded one by one, counted in samples."""

    width: Samples
    step: Samples | None = None  # the width


def _lone_column(target: Any) -> Any:
    return target[0] if isinstance(target, list) and len(target) == 1 else target


def _members(classes: Any) -> str:
    return "merged" if isinstance(classes, dict) else "listed"


Classes = Annotated[
    Annotated[Several[Label], Tag("listed")] | Annotated[dict[str, Several[Label]], Tag("merged")],
    Discriminator(_members),
]


class StudyFile(InputKeys):
    """The whole of a study.toml."""

    target: Annotated[str | list[str] | None, BeforeValidator(_lone_column)] = None
    kind: Literal["classes", "numbers"] | None = None  # told from the target's values
    classes: Classes | None = None
    positive: Label | None = None
    runs: str | None = None
    folds: str | None = None
    blocks: str | Literal[False] | None = None  # found from the labels, unless false
    average: str | None = None
    items: str | Literal[False] | None = None  # rows with one value show the same item, in every subject
    include: str | None = None  # a column that is 0 or false in the rows to leave out
    covariates: Several[str] | None = None
    within_runs: Literal["center", "standardize"] | None = None
    n_folds: Annotated[int, Field(ge=3, le=MAX_FOLDS)] = 10  # with neither folds nor runs
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  # of those folds, and of stability selection
    model: ModelSection = ModelSection()
    permutations: PermutationsSection = PermutationsSection()
    generalize: GeneralizeSection | None = None
    similarity: SimilaritySection | None = None
    windows: WindowsSection | None = None

    def other_arrays(self) -> list[Path | None]:
        return [*(sets.atlas for sets in self.model.sets), self.similarity.file if self.similarity else None]

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if bool(self.target) == bool(self.similarity):
            raise ValueError("give either 'target', the column to predict, or a [similarity] table")
        if self.similarity and not self.items:
            raise ValueError("[similarity] needs 'items', the column that says which item each row shows")
        columns = [name.casefold() for name in listed(self.target or [])]
        if len(set(columns)) < len(columns):
            raise ValueError("'target' lists a column twice")
        if both := [name for name in self.covariates or () if name.casefold() in columns]:
            raise ValueError(f"'{both[0]}' is the target, so it cannot be a covariate too")
        if isinstance(self.target, str):
            if "group" in (self.model.penalty, *(self.model.compare or ())):
                raise ValueError("the group penalty is for several responses; with one it is the lasso")
        else:
            self.refuse("the target has several responses", "kind", "classes", "positive")
        if isinstance(self.classes, dict):
            keys = [label_key(label, self.tables.keep_case) for members in self.classes.values() for label in members]
            if repeated := [key for key, count in Counter(keys).items() if count > 1]:
                raise ValueError(f"'{repeated[0]}' is listed twice in 'classes'")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind == "numbers" and (self.classes or self.positive):
            raise ValueError("'classes' and 'positive' do not go with kind = \"numbers\"")
        if self.items and self.permutations.file:
            raise ValueError("'items' cannot apply to the orders of a permutation file, which are used as they are")
        if self.maps.stability and self.model.penalty == "ridge":
            raise ValueError("ridge selects every feature, so it has no stability map")
        if self.windows and (self.permutations.maps or self.maps.stability):
            raise ValueError("with [windows] the maps are tested by their evidence, not by permutations or stability")
        if self.maps.stability and not (isinstance(self.target, str) and not self.generalize):
            raise ValueError("stability maps are for one target, without [generalize]")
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


def read_keys(file: Path) -> dict[str, Any]:
    """Those of a study.toml, unchecked."""
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{file} is not valid TOML in UTF-8: {error}") from None


def read_settings(file: Path) -> StudyFile:
    """Read and check a study.toml."""
    return parse_settings(read_keys(file), str(file))
