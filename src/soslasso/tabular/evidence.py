"""How sure the findings are: stability selection and the debiased lasso."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import soslasso as sl
from soslasso.tabular.columns import feature_names
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.fitting import make_problem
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


def select_stably(data: EncodedTable, settings: Settings, penalty: Any) -> Evidence:
    problem = make_problem(data, settings, np.ones(len(data.y), bool))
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
        problem.as_given(problem.X),
        problem.as_given(problem.y),
        groups=None if data.groups is None else problem.as_given(data.split(data.groups.codes)),
        sample_weight=problem.as_given(problem.weights()),
    )
    columns = {"frequency": np.array(selector.frequencies_), "stable": np.array(selector.get_support())}
    facts = {
        "threshold": float(selector.threshold_),
        "expected_false_selections": float(selector.bound_),
        "converged": bool(selector.converged_),
        "selected": _ranked(data, columns["stable"], -columns["frequency"]),
    }
    if by_set and settings.sets:
        facts["sets"] = [str(penalty.sets.names[index]) for index in selector.selected_sets_]
    return Evidence(columns, facts)


def debias(data: EncodedTable, settings: Settings) -> Evidence:
    model = sl.DebiasedLasso(n_jobs=settings.jobs).fit(data.filled(np.ones(len(data.y), bool))[0], data.y)
    lower, upper = model.confidence_interval(settings.level).T
    columns = {
        "debiased": model.coef_,
        "standard_error": model.standard_error_,
        "lower": lower,
        "upper": upper,
        "p_value": model.p_values_,
        "p_holm": model.adjusted_p_values("holm"),
        "p_bh": model.adjusted_p_values("bh"),
    }
    facts = {
        f"selected_{name}": _ranked(data, columns[f"p_{name}"] <= 1 - settings.level, model.p_values_)
        for name in ("holm", "bh")
    }
    return Evidence(columns, facts | {"noise_sd": float(model.sigma_)})
