"""The old penalty parameters, and the models that a job asks for."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from soslasso.study.schema import listed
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
    if lam_sos == 0:
        return lam_l1, 1.0
    l1 = lam_l1 if as_documented else lam_sos * lam_l1
    return lam_sos + l1, l1 / (lam_sos + l1)


class SetLayout(NamedTuple):
    """How the sets are made. A size is one number, or one per axis."""

    shape: str  # "sphere", "cube", "unitary" or "sosgroups"
    diameter: float | tuple[float, ...] = ()
    overlap: float | tuple[float, ...] = ()


@dataclass(frozen=True)
class JobPenalty:
    """One penalty: `old` has the toolbox's parameters under the names its results use.

    A similarity analysis has those alone, since its alpha depends on the number of training rows.
    """

    old: dict[str, float]
    layout: SetLayout = SetLayout("unitary")  # noqa: RUF009
    alpha: float = math.nan
    l1_ratio: float = math.nan


def _sizes(values: list[Any]) -> list[Any]:
    if len(values) == 3 and not any(isinstance(value, list) for value in values):
        return [tuple(values)]
    return [tuple(axes) if len(axes := listed(value)) != 1 else axes[0] for value in values]


def _lists(job: Job) -> dict[str, list[Any]]:
    """The job's lists that matter to its kind of penalty."""
    if job.is_similarity:
        return {"lambda": job.lambda_, "lambda1": job.lambda1 or [math.nan]}
    if job.regularization == "ridge":
        return {"lamL2": job.laml2}
    if job.regularization == "lasso":  # the toolbox resets any lamSOS but 1 to 0
        return {"lamL1": job.laml1 or job.lambda_, "lamSOS": [float(x == 1) for x in job.lamsos or [0]]}
    lists: dict[str, list[Any]] = {"lamSOS": job.lamsos, "lamL1": job.laml1}
    if job.alpha:
        lists = {"alpha": job.alpha, "lambda": job.lambda_}
    lists["shape"] = ["sosgroups"] if job.sosgroups else job.shape
    if job.uses_coordinates:
        lists |= {"diameter": _sizes(job.diameter), "overlap": _sizes(job.overlap)}
    return lists


def _penalty(job: Job, values: dict[str, Any], as_documented: bool) -> JobPenalty:
    if job.is_similarity:
        if not (values["lambda"] or (job.sequence in ("linear", "inf") and values["lambda1"])):
            raise ValueError("A lambda of 0 leaves no penalty, which a similarity analysis needs.")
        return JobPenalty(values)
    shape = values.get("shape", "unitary")
    layout = SetLayout(shape)
    if shape in ("sphere", "cube"):
        layout = SetLayout(shape, values["diameter"], values["overlap"])
    if "alpha" in values:
        share, total = values["alpha"], values["lambda"]
        lam_sos, lam_l1 = total * share, total * (1 - share)
    else:
        lam_sos, lam_l1 = values.get("lamSOS", 0.0), values.get("lamL1", 0.0)
        total = lam_sos + lam_l1
        share = lam_sos / total if total else math.nan
    old = {"lamSOS": lam_sos, "lamL1": lam_l1, "lamL2": values.get("lamL2", 0.0), "alpha": share, "lambda": total}
    if job.regularization == "ridge":
        return JobPenalty(old, layout, 2 * old["lamL2"], l1_ratio=0.0)
    alpha, l1_ratio = convert_penalty(lam_sos, lam_l1, as_documented=as_documented)
    if shape == "unitary":  # with a set for each voxel, the sets' norm is the L1 norm
        l1_ratio = 1.0
    return JobPenalty(old, layout, alpha, l1_ratio)


def _rank(penalty: JobPenalty) -> tuple[Any, ...]:
    """The toolbox sorts each list, and varies lamSOS or lambda fastest."""
    layout, old = penalty.layout, penalty.old
    if "lambda1" in old:
        return 0 if math.isnan(old["lambda1"]) else old["lambda1"], old["lambda"]
    return (
        [*listed(layout.overlap)],
        layout.shape,
        [*listed(layout.diameter)],
        old["lamL2"],
        old["lamL1"],
        old["lamSOS"],
    )


def penalties_of(job: Job, as_documented: bool = False) -> list[JobPenalty]:
    """Every combination of the job's lists, in the toolbox's order. Hyperband's are paired by position instead."""
    lists = _lists(job)
    combinations: Iterable[tuple[Any, ...]]
    if job.searchwithhyperband:
        count = max(map(len, lists.values()))
        if any(len(values) not in (1, count) for values in lists.values()):
            lengths = ", ".join(f"{key} {len(values)}" for key, values in lists.items())
            raise ValueError(f"Hyperband pairs its lists by position, but their lengths differ: {lengths}.")
        if count > 1 and job.cvholdout == [job.finalholdout]:
            raise ValueError("Hyperband chooses by test error, so cvholdout must name a fold.")
        combinations = zip(*(values * (count // len(values)) for values in lists.values()), strict=True)
    else:
        lists = {key: list(dict.fromkeys(values)) for key, values in lists.items()}
        count = math.prod(map(len, lists.values()))
        combinations = itertools.product(*lists.values())
    if (n_models := count_models(job, count)) > MAX_MODELS:
        raise ValueError(f"The job asks for {n_models:,} models; the limit is {MAX_MODELS:,}.")
    named = (dict(zip(lists, values, strict=True)) for values in combinations)
    penalties = [_penalty(job, values, as_documented) for values in named]
    return penalties if job.searchwithhyperband else sorted(penalties, key=_rank)


def count_models(job: Job, n_penalties: int) -> int:
    """How many fits the job takes."""
    return n_penalties * len(job.cvholdout) * len(job.seeds)
