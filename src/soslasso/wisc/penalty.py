"""The old penalty parameters, and the models that a job asks for."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from soslasso.wisc.parameters import Job

MAX_MODELS = 100_000


def convert_penalty(lam_sos: float, lam_l1: float, *, as_documented: bool = False) -> tuple[float, float]:
    """Turn WISC_MVPA's `lamSOS` and `lamL1` into the `alpha` and `l1_ratio` of `SOS`.

    From its `alpha` a and `lambda` l, lamSOS = l a and lamL1 = l (1 - a).

    Parameters
    ----------
    lam_sos, lam_l1 : float
    as_documented : bool
        The toolbox's solver weighs the L1 norm by lamSOS * lamL1 unless lamSOS is 0, and by default so does
        this conversion, so that tuned values keep their strength. If true, the weight is lamL1.

    Returns
    -------
    alpha, l1_ratio : float
    """
    l1 = lam_l1 if as_documented or lam_sos == 0 else lam_sos * lam_l1
    return lam_sos + l1, l1 / (lam_sos + l1) if lam_sos else 1.0


class Geometry(NamedTuple):
    """How the sets are made. Sizes hold one number, or one per axis."""

    shape: str  # "sphere", "cube", "unitary" or "sosgroups"
    diameter: tuple[float, ...] = ()
    overlap: tuple[float, ...] = ()


@dataclass(frozen=True)
class Setting:
    """One penalty: `old` has the toolbox's five parameters under the names its results use."""

    old: dict[str, float]
    geometry: Geometry
    alpha: float
    l1_ratio: float


def _sizes(values: list[Any]) -> list[tuple[float, ...]]:
    if len(values) == 3 and not any(isinstance(value, list) for value in values):
        return [tuple(values)]
    return [tuple(value) if isinstance(value, list) else (value,) for value in values]


def _lists(job: Job) -> dict[str, list[Any]]:
    """The job's lists that matter to its kind of penalty."""
    if job.regularization == "ridge":
        return {"lamL2": job.laml2}
    if job.regularization == "lasso":
        return {"lamL1": job.laml1 or job.lambda_, "lamSOS": [float(x == 1) for x in job.lamsos or [0]]}
    lists: dict[str, list[Any]] = (
        {"alpha": job.alpha, "lambda": job.lambda_} if job.alpha else {"lamSOS": job.lamsos, "lamL1": job.laml1}
    )
    if job.sosgroups:
        return lists | {"shape": ["sosgroups"]}
    sizes = {"diameter": _sizes(job.diameter), "overlap": _sizes(job.overlap)}
    return lists | {"shape": job.shape} | ({} if job.shape == ["unitary"] else sizes)


def _setting(regularization: str, values: dict[str, Any], as_documented: bool) -> Setting:
    shape = values.pop("shape", "unitary")
    sizes = values.pop("diameter", ()), values.pop("overlap", ())
    geometry = Geometry(shape) if shape == "unitary" else Geometry(shape, *sizes)
    if "alpha" in values:
        values |= {
            "lamSOS": values["lambda"] * values["alpha"],
            "lamL1": values["lambda"] * (1 - values["alpha"]),
        }
    lam_sos, lam_l1 = values.get("lamSOS", 0.0), values.get("lamL1", 0.0)
    total = lam_sos + lam_l1
    old = {"lamSOS": lam_sos, "lamL1": lam_l1, "lamL2": 0.0, "lambda": total}
    old |= {"alpha": lam_sos / total if total else math.nan} | values
    if regularization == "ridge":
        return Setting(old, geometry, 2 * old["lamL2"], 0.0)
    alpha, l1_ratio = convert_penalty(lam_sos, lam_l1, as_documented=as_documented)
    # With a set for each voxel, the sets' norm is the L1 norm.
    return Setting(old, geometry, alpha, 1.0 if shape == "unitary" else l1_ratio)


def settings_of(job: Job, as_documented: bool = False) -> list[Setting]:
    """Every combination of the job's lists, as given. Hyperband's are paired by position instead."""
    lists = _lists(job)
    if job.searchwithhyperband:
        count = max(map(len, lists.values()))
        if any(len(values) not in (1, count) for values in lists.values()):
            lengths = ", ".join(f"{key} {len(values)}" for key, values in lists.items())
            raise ValueError(f"Hyperband pairs its lists by position, but their lengths differ: {lengths}.")
        if count > 1 and not set(job.cvholdout) - {0, job.finalholdout}:
            raise ValueError("Hyperband chooses by test error, so cvholdout must name a fold.")
        combinations: Any = zip(*(values * (count // len(values)) for values in lists.values()), strict=True)
    else:
        lists = {key: list(dict.fromkeys(values)) for key, values in lists.items()}
        count, combinations = math.prod(map(len, lists.values())), itertools.product(*lists.values())
    if (models := count * len(job.cvholdout) * len(job.seeds)) > MAX_MODELS:
        raise ValueError(f"The job asks for {models:,} models; the limit is {MAX_MODELS:,}.")
    return [
        _setting(job.regularization, dict(zip(lists, values, strict=True)), as_documented) for values in combinations
    ]


def count_models(job: Job, settings: list[Setting]) -> int:
    """How many fits the job takes."""
    return len(settings) * len(job.cvholdout) * len(job.seeds)
