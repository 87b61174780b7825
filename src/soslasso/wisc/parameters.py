"""The keys of a job, and the checks that need no data."""

import difflib
import functools
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from soslasso.study.schema import Several, Size, listed

Item = TypeVar("Item")
_SYNONYMS = {"zscored": "zscore", "centered": "center", "centre": "center", "centred": "center"}


def _word(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    return _SYNONYMS.get(word, word)


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _unwrapped(value: Any) -> Any:
    """The job expander can leave one list inside another, which MATLAB reads as the inner one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


Number = Annotated[Item, BeforeValidator(_not_a_flag)]
Word = Annotated[Item, BeforeValidator(_word)]
Weight = Annotated[Number[float], Field(ge=0, le=1e100)]
Index = Annotated[int, Field(ge=0, lt=2**31)]
# The toolbox sorts these lists, so its results do not follow the order in which they were given.
Indices = Annotated[Several[Index], AfterValidator(lambda items: sorted(set(items)))]
Normalization = Word[Literal["none", "zscore", "center", "stdev", "2norm"]]

FilterNames = Several[Annotated[list[str], BeforeValidator(listed)]]

# These steer the old solver or its cluster, and do not change the problem solved.
IGNORED = (
    *("restrictpermutationbycv", "debug", "parallel", "executable", "wrapper", "copy", "urls", "hyperband"),
    *("brackets", "iterationsperhyperband", "adlasopts"),
)
_SIMILARITY_ANALYSES = ("growl", "growl2", "l1l2")
# These count only when spelled out: `filter` is `filters`.
_EMBEDDING_KEYS = ("tau", "scale_singular_vectors", "filterstoapplybeforeembedding")
# Classifiers' stubs that were made from the similarity template carry these, to no effect.
_SIMILARITY_KEYS = (*_EMBEDDING_KEYS, "lambda1", "lambdaseq", "smallfootprint")
# Jobs that differ only in these fit the same rows and columns.
MODEL_KEYS = {
    *("alpha", "lambda_", "lambda1", "lamsos", "laml1", "laml2"),
    *("diameter", "overlap", "randomseed", "cvholdout"),
}
_OLDER = {"target": "target_label", "normalize": "normalize_data"}


class Job(BaseModel):
    """One `params.json`. Each attribute is the key of that name in lower case; `lambda_` is `lambda`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    regularization: Word[Literal["soslasso", "lasso", "ridge", "growl", "growl2", "l1l2"]]
    alpha: Several[Annotated[Number[float], Field(ge=0, le=1)]] = []
    lambda_: Several[Weight] = Field([], alias="lambda")
    lambda1: Several[Weight] = []
    lambdaseq: Word[Literal["linear", "exponential", "inf"]] | None = None
    lamsos: Several[Weight] = []
    laml1: Several[Weight] = []
    laml2: Several[Weight] = []
    shape: Several[Word[Literal["sphere", "cube", "unitary"]]] = []
    diameter: Several[Size] = []
    overlap: Several[Size] = []
    sosgroups: Annotated[Several[str], Field(max_length=1)] = []
    bias: bool = False
    data: Several[str]
    data_varname: str | None = None
    metadata: str
    metadata_varname: str | None = None
    subject_id_fmt: str = "%d"
    target_label: str
    target_type: Word[str] = "category"
    sim_source: str = ""
    sim_metric: str = ""
    tau: Weight = 0
    scale_singular_vectors: bool = True
    filterstoapplybeforeembedding: FilterNames = []
    orientation: str | None = None
    filters: FilterNames = []
    cvscheme: Annotated[int, Field(ge=1)]
    cvholdout: Annotated[Indices, BeforeValidator(_unwrapped)]
    finalholdout: Index = 0
    normalize_data: Normalization = "none"
    normalize_target: Normalization = "none"
    normalize_wrt: Word[Literal["training_set", "all_examples"]] = "training_set"
    permutationtest: bool = False
    permutationmethod: Word[str] = "manual"
    permutationindex: str | None = None
    perm_varname: str = "PERMUTATION_INDEX"
    randomseed: Indices = [0]
    searchwithhyperband: bool = False
    saveresultsas: Word[Literal["mat", "json"]] = "mat"
    smallfootprint: bool = False

    @model_validator(mode="after")
    def _suits_its_analysis(self) -> Self:
        if not self.is_similarity and self.target_type != "category":
            raise ValueError(f"target_type is {self.target_type!r}, but {self.regularization} needs a 'category'")
        if self.is_similarity and not self.lambda_:
            raise ValueError(f"{self.regularization} needs lambda")
        if self.is_similarity and not self.sequence:
            raise ValueError(f"{self.regularization} needs LambdaSeq: linear, exponential or inf")
        if self.sequence in ("linear", "inf") and not self.lambda1:
            raise ValueError(f"LambdaSeq {self.sequence} needs lambda1")
        return self

    @model_validator(mode="after")
    def _has_a_penalty(self) -> Self:
        if self.regularization == "ridge" and not self.laml2:
            raise ValueError("ridge needs lamL2")
        if self.regularization == "lasso" and not (self.lambda_ or self.laml1):
            raise ValueError("lasso needs lambda or lamL1")
        if self.regularization == "soslasso":
            given = sorted([bool(self.alpha) + bool(self.lambda_), bool(self.lamsos) + bool(self.laml1)])
            if given != [0, 2]:
                raise ValueError("soslasso needs alpha and lambda, or lamSOS and lamL1, but not both pairs")
            sized = self.shape and self.diameter and self.overlap
            if not (self.sosgroups or sized or self.shape == ["unitary"]):
                raise ValueError("soslasso needs shape, diameter and overlap, or sosgroups")
        return self

    @model_validator(mode="after")
    def _can_permute(self) -> Self:
        if self.permutationtest and self.permutationmethod != "manual":
            raise ValueError(f"PermutationMethod {self.permutationmethod!r} does not permute; use 'manual'")
        if self.permutationtest and not (self.permutationindex and any(self.randomseed)):
            raise ValueError("PermutationTest needs PermutationIndex, and its columns (from 1) in RandomSeed")
        return self

    @property
    def is_similarity(self) -> bool:
        """Whether it predicts numbers, usually an embedding of similarities, and not a class."""
        return self.regularization in _SIMILARITY_ANALYSES

    @property
    def sequence(self) -> str | None:
        """How a similarity analysis weighs the ranks: `LambdaSeq`, or "constant"."""
        return "constant" if self.regularization == "l1l2" else self.lambdaseq

    @property
    def files(self) -> list[str]:
        """Those that it needs."""
        names = [self.metadata, *self.data]
        if self.permutationtest and self.permutationindex:
            names.append(self.permutationindex)
        if self.regularization == "soslasso":
            names += self.sosgroups
        return names

    @property
    def uses_coordinates(self) -> bool:
        """Whether its sets are laid out in space."""
        return self.regularization == "soslasso" and not self.sosgroups and self.shape != ["unitary"]

    @property
    def seeds(self) -> list[int]:
        """The permutation columns to fit, with 0 for the true targets."""
        return self.randomseed if self.permutationtest else [0]


_FIELDS = [field.alias or name for name, field in Job.model_fields.items()]
_KEYS = (*(key for key in _FIELDS if key not in _EMBEDDING_KEYS), *IGNORED, "expand")


@functools.lru_cache(maxsize=1024)
def full_key(key: Any) -> str:
    """The key that this one stands for: any letter case, older name or unambiguous prefix will do."""
    word = str(key).strip().lower()
    word = _OLDER.get(word, word)
    if word in _KEYS or word in _EMBEDDING_KEYS:
        return word
    matches = [known for known in _KEYS if known.startswith(word)]
    if len(matches) > 1:
        raise ValueError(f"the key {key!r} is ambiguous: it begins {' and '.join(matches[:4])}")
    if not matches:
        near = difflib.get_close_matches(word[:100], _KEYS, n=1)
        raise ValueError(f"unknown key {key!r}" + (f"; did you mean {near[0]!r}?" if near else ""))
    return matches[0]


def with_full_keys(table: dict[Any, Any]) -> dict[str, Any]:
    """Spell out the keys, and drop those whose values are empty."""
    full: dict[str, Any] = {}
    for key, value in table.items():
        name = full_key(key)
        if value in (None, "", []):
            continue
        if name in full and full[name] != value:
            raise ValueError(f"{key!r} sets {name} a second time")
        full[name] = value
    return full


def parse_job(table: dict[str, Any]) -> Job:
    """Check a job's keys and values, as they are written."""
    older_keys = [key for key in table if str(key).strip().lower() in _OLDER]
    table = with_full_keys(table)
    if _word(table.get("regularization")) in _SIMILARITY_ANALYSES:
        table = {"target_type": "similarity"} | table
    else:
        table = {key: value for key, value in table.items() if key not in _SIMILARITY_KEYS}
    if _word(table.get("regularization")) == "l1l2":
        table = {key: value for key, value in table.items() if key not in ("lambda1", "lambdaseq")}
    try:
        job = Job.model_validate(table)
    except ValidationError as error:
        faults = {str(fault["loc"][0]) if fault["loc"] else "": fault for fault in reversed(error.errors())}
        raise ValueError("; ".join(_explain(key, faults[key]) for key in sorted(faults))) from None
    if older_keys and job.sequence == "linear":
        raise ValueError(
            f"the key {older_keys[0]!r} suggests a job for WholeBrain_RSA, whose linear sequence was another. There, "
            "growl had lambda and lambda1 the other way round, and growl2 meant today's lambda1 by lambda, with "
            "today's lambda at 0. Set them as they are meant today, and write target_label and normalize_data"
        )
    return job


def _explain(key: str, fault: Any) -> str:
    if fault["type"] == "missing":
        return f"{key} is missing"
    if not key:  # a check across several keys
        return str(fault["ctx"]["error"])
    reason = fault["msg"].lower().removeprefix("value error, ")
    return f"{key} is {fault['input']!r:.60}: {reason}"
