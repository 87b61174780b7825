"""From a `params.json` or a `stub.yaml` to its jobs."""

import itertools
import math
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from soslasso.wisc.documents import read_document
from soslasso.wisc.parameters import Job, Several, full_key, parse_job, with_full_keys

MAX_JOBS = 100_000
_MAX_BYTES = 16 * 2**20


class _Hyperband(BaseModel):
    budget: Annotated[float, Field(ge=1, le=10_000)]
    aggressiveness: Annotated[float, Field(ge=1.5, le=10_000)]
    hyperparameters: Several[str]


class _Uniform(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    distribution: Literal["uniform"]
    args: tuple[float, float]


def _draw_brackets(stub: dict[str, Any]) -> dict[str, list[Any]]:
    """Each hyperparameter's candidates in each bracket. The draws are seeded, so a stub's jobs repeat."""
    try:
        plan = _Hyperband.model_validate(stub.get("hyperband"))
        ranges = {key: _Uniform.model_validate(stub.get(key)).args for key in map(full_key, plan.hyperparameters)}
    except ValidationError:
        raise ValueError(
            "HYPERBAND needs a budget (1 to 10,000), an aggressiveness (1.5 or more) and hyperparameters, "
            "each of them given as {distribution: uniform, args: [low, high]}"
        ) from None
    last = math.floor(math.log(plan.budget, plan.aggressiveness) + 1e-9)
    counts = [math.ceil((last + 1) * plan.aggressiveness**s / (s + 1)) for s in range(last, -1, -1)]
    generator = np.random.default_rng(0)
    brackets = {}
    for key, (low, high) in ranges.items():
        # A size goes in a list of its own, so that three candidates are not read as three axes.
        shape = (1,) if key in ("diameter", "overlap") else ()
        brackets[key] = [(low + (high - low) * generator.random((n, *shape))).tolist() for n in counts]
    return brackets


def _steps(stub: dict[str, Any], key: str) -> int:
    """How many values a name in EXPAND steps through. `key_` is the second level of `key`."""
    values = stub.get(key.removesuffix("_"))
    rows: list[Any] = values if key.endswith("_") and isinstance(values, list) else [values]
    if not all(isinstance(row, list) and row and len(row) == len(rows[0]) for row in rows):
        raise ValueError(f"EXPAND names {key}, which must be a list" + " of equal lists" * key.endswith("_"))
    return len(rows[0])


def _expand(stub: dict[str, Any]) -> list[dict[str, Any]]:
    entries = stub.pop("expand", [])
    axes = [
        [full_key(str(key).removesuffix("_")) + "_" * str(key).endswith("_") for key in keys]
        for entry in (entries if isinstance(entries, list) else [entries])
        for keys in [entry if isinstance(entry, list) else [entry]]
    ]
    # A job that was expanded already may still carry HYPERBAND, beside the candidates that were drawn.
    if (
        "hyperband" in stub
        and "brackets" not in stub
        and any(isinstance(value, dict) and "distribution" in value for value in stub.values())
    ):
        brackets = _draw_brackets(stub)
        stub |= {"searchwithhyperband": True} | brackets
        axes = [[key for key in axis if key not in brackets] for axis in axes] + [list(brackets)]
    axes = [axis for axis in axes if axis]
    named = [key for axis in axes for key in axis]
    if len(set(named)) < len(named):
        raise ValueError(f"EXPAND names {max(named, key=named.count)} twice")
    lengths = [{_steps(stub, key) for key in axis} for axis in axes]
    for axis, length in zip(axes, lengths, strict=True):
        if len(length) > 1:
            raise ValueError(f"EXPAND steps through {' and '.join(axis)} together, but their lengths differ")
    counts = [min(length) for length in lengths]
    if math.prod(counts) > MAX_JOBS:
        raise ValueError(f"EXPAND makes {math.prod(counts):,} jobs; the limit is {MAX_JOBS:,}")
    tables = []
    for backwards in itertools.product(*map(range, reversed(counts))):
        at = {key: index for axis, index in zip(axes, reversed(backwards), strict=True) for key in axis}
        table = dict(stub)
        for key in sorted(at):  # `key` before `key_`
            name = key.removesuffix("_")
            table[name] = table[name][at[key]] if name in at else [row[at[key]] for row in table[name]]
        tables.append({key: value for key, value in table.items() if value not in (None, "", [])})
    return tables


def read_jobs(path: str | PathLike[str]) -> list[Job]:
    """Read and check a `params.json`, or expand a `stub.yaml`, without opening its data.

    Returns
    -------
    list of Job
        In the order of the toolbox's numbered folders: the first entry of `EXPAND` varies fastest.
    """
    path = Path(path)
    if path.suffix.lower() == ".mat":
        raise ValueError(f"{path} is a MATLAB file, not a job. `soslasso wisc show` says what it holds.")
    table = read_document(path, _MAX_BYTES)
    if holds_results(table):
        raise ValueError(f"{path} holds results, not a job. `soslasso wisc show` lists them.")
    if not isinstance(table, dict):
        raise ValueError(f"{path} must hold a job's keys and their values.")
    try:
        return [parse_job(job) for job in _expand(with_full_keys(table))]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def holds_results(value: Any) -> bool:
    """Whether a file's contents are one result or a list of them."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and "Wz" in first
