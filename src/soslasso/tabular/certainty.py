"""How sure the findings are: stability selection and the debiased lasso, which add to a fit's tables."""

import numpy as np

import soslasso as sl
from soslasso.inference.debiasing import adjust_p_values
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.penalty import sets_found
from soslasso.tabular.validation import Validated


def _ranked(data: EncodedTable, chosen: np.ndarray, rank: np.ndarray) -> list[str]:
    """The names of the features that are chosen in any task, lowest rank first."""
    places = np.flatnonzero(chosen)
    places = places[np.argsort(rank.ravel()[places], kind="stable")]
    return list(dict.fromkeys(data.features[places % len(data.features)]))


def add_stability(data: EncodedTable, fit: Validated) -> None:
    problem, settings, by_set = data.problem, data.settings, isinstance(fit.penalty, sl.penalties.Group)
    selector = sl.StabilitySelection(
        fit.penalty,
        problem.loss,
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
    frequency, stable = np.where(data.forced, np.nan, selector.frequencies_), selector.get_support() & ~data.forced
    fit.columns |= {"frequency": frequency, "stable": stable}
    fit.facts["stability"] = {
        "threshold": float(selector.threshold_),
        "expected_false_selections": float(selector.bound_),
        "converged": bool(selector.converged_),
        "selected": _ranked(data, stable, -frequency),
    }
    if by_set and settings.sets:
        fit.facts["stability"]["sets"] = sets_found(fit.penalty.sets, selector.selected_sets_, ~data.forced)


def check_debiasing(data: EncodedTable) -> None:
    """Refuse a target that a linear model with errors of one variance does not suit."""
    if data.kind != "regression" or len(np.unique(data.y)) == 2:
        holds = "counts" if data.kind == "counts" else "classes" if data.classes else "only two values"
        raise ValueError(
            f"--debias is for a continuous target, and {data.settings.target!r} holds {holds}: its p-values could "
            "not be trusted. Use --stability, which bounds the number of false selections."
        )


def add_debiasing(data: EncodedTable, fit: Validated) -> None:
    model = sl.DebiasedLasso(n_jobs=data.settings.jobs).fit(data.problem.training().X[0], data.y)
    lower, upper = model.confidence_interval(data.settings.level).T
    fit.columns |= {"debiased": model.coef_, "standard_error": model.standard_error_}
    fit.columns |= {"lower": lower, "upper": upper, "p_value": model.p_values_}
    facts = fit.facts["debiasing"] = {}
    for method in ("holm", "bh"):
        adjusted = fit.columns[f"p_{method}"] = np.full(len(data.features), np.nan)
        adjusted[~data.forced] = adjust_p_values(model.p_values_[~data.forced], method)
        facts[f"selected_{method}"] = _ranked(data, adjusted <= 1 - data.settings.level, model.p_values_)
    facts["noise_sd"] = float(model.sigma_)
