"""From a `params.json` or a `stub.yaml` to its jobs."""

import itertools
import math
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from soslasso.study.schema import Several, listed
from soslasso.wisc.documents import read_document
from soslasso.wisc.parameters import Job, full_key, parse_job, with_full_keys

MAX_JOBS = 100_000
_MAX_BYTES = 16 * 2**20
_ROUNDING = 1e-9  # log(243, 3) falls just short of 5


class _Hyperband(BaseModel):
    budget: Annotated[float, Field(ge=1, le=10_000)]
    aggressiveness: Annotated[float, Field(ge=1.5, le=10_000)]
    hyperparameters: Several[str]


class _Uniform(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    distribution: Literal["uniform"]
    args: tuple[float, float]


def _draw_brackets(stub: dict[str, Any]) -> dict[str, list[Any]]:
    """BRACKETS, and each hyperparameter's candidates in each. The draws are seeded, so a stub's jobs repeat."""
    try:
        search = _Hyperband.model_validate(stub.get("hyperband"))
        ranges = {key: _Uniform.model_validate(stub.get(key)).args for key in map(full_key, search.hyperparameters)}
    except ValidationError:
        raise ValueError(
            "HYPERBAND needs a budget (1 to 10,000), an aggressiveness (1.5 or more) and hyperparameters, "
            "each of them given as {distribution: uniform, args: [low, high]}"
        ) from None
    last = math.floor(math.log(search.budget, search.aggressiveness) + _ROUNDING)
    brackets: list[dict[str, Any]] = []
    for s in range(last, -1, -1):
        growth = [search.aggressiveness**stage for stage in range(s + 1)]
        n, r = math.ceil((last + 1) * growth[-1] / (s + 1)), int(search.budget / growth[-1])
        brackets.append({"n": [int(n / g) for g in growth], "r": [int(r * g) for g in growth], "s": s})
    generator = np.random.default_rng(0)
    drawn: dict[str, list[Any]] = {"brackets": brackets}
    for key, (low, high) in ranges.items():
        # A size goes in a list of its own, so that three candidates are not read as three axes.
        shape = (1,) if key in ("diameter", "overlap") else ()
        draws = [generator.random((bracket["n"][0], *shape)) for bracket in brackets]
        drawn[key] = [(low + (high - low) * draw).tolist() for draw in draws]
    return drawn


def _awaits_draws(stub: dict[str, Any]) -> bool:
    """A job that was expanded already may still carry HYPERBAND, beside the candidates that were drawn."""
    has_ranges = any(isinstance(value, dict) and "distribution" in value for value in stub.values())
    return has_ranges and "hyperband" in stub and "brackets" not in stub


def _axis(entry: Any) -> list[str]:
    """The keys that one entry of EXPAND steps through together. `key_` is the second level of `key`."""
    keys = map(str, listed(entry))
    return [full_key(key[:-1]) + "_" if key.endswith("_") else full_key(key) for key in keys]


def _steps(stub: dict[str, Any], axis: list[str]) -> int:
    lengths = set()
    for key in axis:
        values: Any = stub.get(key.removesuffix("_"))
        rows, kind = (listed(values), "list of equal lists") if key.endswith("_") else ([values], "list")
        if not all(isinstance(row, list) and row and len(row) == len(rows[0]) for row in rows):
            raise ValueError(f"EXPAND names {key}, which must be a {kind}")
        lengths.add(len(rows[0]))
    if len(lengths) > 1:
        raise ValueError(f"EXPAND steps through {' and '.join(axis)} together, but their lengths differ")
    return lengths.pop()


def _expanded_values(stub: dict[str, Any], axes: list[list[str]]) -> Iterator[dict[str, Any]]:
    """Each job's values of the keys that are expanded. The first axis varies fastest."""
    named = [key for axis in axes for key in axis]
    if len(set(named)) < len(named):
        raise ValueError(f"EXPAND names {max(named, key=named.count)} twice")
    axes = [axis for axis in reversed(axes) if axis]
    counts = [_steps(stub, axis) for axis in axes]
    if math.prod(counts) > MAX_JOBS:
        raise ValueError(f"EXPAND makes {math.prod(counts):,} jobs; the limit is {MAX_JOBS:,}")
    for indices in itertools.product(*map(range, counts)):
        at = {key: index for axis, index in zip(axes, indices, strict=True) for key in axis}
        values = {}
        for key, index in sorted(at.items()):  # `key` before `key_`
            name = key.removesuffix("_")
            if key == name:
                values[name] = stub[name][index]
            elif name in values:
                values[name] = values[name][index]
            else:
                values[name] = [row[index] for row in stub[name]]
        yield values


def _expand(written: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each job's `params.json`: every key but EXPAND, spelled as in the stub."""
    stub = with_full_keys(written)
    axes = [_axis(entry) for entry in listed(stub.get("expand", []))]
    names = {key: full_key(key) for key in written if full_key(key) != "expand"}
    fixed = {}
    if _awaits_draws(stub):
        drawn = _draw_brackets(stub)
        stub |= drawn
        axes = [[key for key in axis if key not in drawn] for axis in axes] + [list(drawn)]
        names |= {key: key.lower() for key in ("SearchWithHyperband", "BRACKETS") if key.lower() not in names.values()}
        fixed = {"searchwithhyperband": True}
    for values in _expanded_values(stub, axes):
        values |= fixed
        yield {key: values[name] if name in values else written[key] for key, name in names.items()}


def read_params(path: Path) -> list[tuple[Job, dict[str, Any]]]:
    """Like `read_jobs`, but each job comes with its keys and values as they were written."""
    if path.suffix.lower() == ".mat":
        raise ValueError(f"{path} is a MATLAB file, not a job. `soslasso wisc show` says what it holds.")
    written = read_document(path, _MAX_BYTES)
    if holds_results(written):
        raise ValueError(f"{path} holds results, not a job. `soslasso wisc show` lists them.")
    if not isinstance(written, dict):
        raise ValueError(f"{path} must hold a job's keys and their values.")
    try:
        return [(parse_job(params), params) for params in _expand(written)]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_jobs(path: str | PathLike[str]) -> list[Job]:
    """Read and check a `params.json`, or expand a `stub.yaml`, without opening its data.

    Returns
    -------
    list of Job
        In the order of the toolbox's numbered folders: the first entry of `EXPAND` varies fastest.
    """
    return [job for job, _ in read_params(Path(path))]


def holds_results(value: Any) -> bool:
    """Whether a file's contents are one result or a list of them."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and ("Wz" in first or "Uz" in first)
