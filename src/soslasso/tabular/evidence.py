"""How sure the findings are: stability selection and the debiased lasso."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import soslasso as sl
from soslasso.inference.debiasing import adjust_p_values
from soslasso.resampling.problem import Problem
from soslasso.tabular.columns import feature_names
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.penalty import forced_features, sets_found
from soslasso.tabular.settings import Settings


@dataclass
class Evidence:
    """Columns for the table of coefficients (tasks x features, or features), and facts for the summary."""

    columns: dict[str, np.ndarray] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


def _ranked(data: EncodedTable, chosen: np.ndarray, rank: np.ndarray) -> list[str]:
    """The names of the features that are chosen in any task, lowest rank first."""
    names, places = feature_names(data.columns), np.flatnonzero(chosen)
    places = places[np.argsort(rank.ravel()[places], kind="stable")]
    return list(dict.fromkeys(names[place % len(names)] for place in places))


def select_stably(data: EncodedTable, problem: Problem, settings: Settings, penalty: Any) -> Evidence:
    by_set = isinstance(penalty, sl.penalties.Group)
    selector = sl.StabilitySelection(
        penalty,
        data.loss,
        max_false=settings.max_false,
        by="set" if by_set else "feature",
        standardize=settings.standardize,
        random_state=settings.seed,
        n_jobs=settings.jobs,
    )
    selector.fit(
        problem.as_given(problem.training().X),
        problem.as_given(problem.y),
        groups=None if data.groups is None else problem.as_given(data.split(data.groups.codes)),
        sample_weight=problem.as_given(problem.weights()),
    )
    forced = forced_features(data)
    columns = {"frequency": np.where(forced, np.nan, selector.frequencies_), "stable": selector.get_support() & ~forced}
    facts = {
        "threshold": float(selector.threshold_),
        "expected_false_selections": float(selector.bound_),
        "converged": bool(selector.converged_),
        "selected": _ranked(data, columns["stable"], -columns["frequency"]),
    }
    if by_set and settings.sets:
        facts["sets"] = sets_found(penalty.sets, selector.selected_sets_, ~forced)
    return Evidence(columns, facts)


def check_debiasing(data: EncodedTable) -> None:
    """Refuse a target that a linear model with errors of one variance does not suit."""
    if data.kind != "regression" or len(np.unique(data.y)) == 2:
        holds = "counts" if data.kind == "counts" else "classes" if data.classes else "only two values"
        raise ValueError(
            f"--debias is for a continuous target, and {data.target!r} holds {holds}: its p-values could not "
            "be trusted. Use --stability, which bounds the number of false selections."
        )


def debias(data: EncodedTable, problem: Problem, settings: Settings) -> Evidence:
    model = sl.DebiasedLasso(n_jobs=settings.jobs).fit(problem.training().X[0], data.y)
    lower, upper = model.confidence_interval(settings.level).T
    columns = {
        "debiased": model.coef_,
        "standard_error": model.standard_error_,
        "lower": lower,
        "upper": upper,
        "p_value": model.p_values_,
    }
    facts, tested = {}, ~forced_features(data)
    for method in ("holm", "bh"):
        adjusted = columns[f"p_{method}"] = np.full(len(tested), np.nan)
        adjusted[tested] = adjust_p_values(model.p_values_[tested], method)
        facts[f"selected_{method}"] = _ranked(data, adjusted <= 1 - settings.level, model.p_values_)
    return Evidence(columns, facts | {"noise_sd": float(model.sigma_)})
