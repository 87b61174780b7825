"""How sure the findings are: stability selection, the debiased lasso, and the tests of an unpenalised fit."""

import warnings

import numpy as np

import soslasso as sl
from soslasso.estimators.debiased import can_debias
from soslasso.inference.debiasing import adjust_p_values
from soslasso.inference.model_summary import summarise_model
from soslasso.inference.standard_errors import term_errors
from soslasso.losses.base import Variance
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.penalty import features_by_set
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
        problem.as_given(problem.training().storages),
        problem.as_given(problem.y),
        groups=None if data.groups is None else problem.as_given(data.split(data.groups.codes)),
        sample_weight=problem.as_given(problem.weights()),
        offset=problem.as_given(problem.offset),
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
        found = features_by_set(fit.penalty.sets, selector.selected_sets_, ~data.forced, data.features)
        fit.facts["stability"]["sets"] = [row["set"] for row in found]


def has_independent_rows(data: EncodedTable) -> bool:
    """If not, warn that there will be no intervals."""
    if data.groups is None or data.is_tally:
        return True
    # Spells of one subject, with one event among them, have the partial likelihood of independent rows.
    are_spells = data.outcome.start and np.bincount(data.groups.codes, data.y["event"]).max() == 1
    if len(data.groups.levels) < len(data.y) and not are_spells:
        warnings.warn(
            f"Intervals and p-values are left out: they need independent rows, and {data.groups.name!r} repeats. "
            "Give one row for each, or use --stability.",
            stacklevel=2,
        )
        return False
    return True


def add_tests(data: EncodedTable, fit: Validated) -> None:
    """For a fit at alpha 0 of one task with one linear predictor."""
    if data.task or data.problem.n_outputs > 1 or not has_independent_rows(data):
        return
    if (errors := term_errors(data.problem, fit.path.part(slice(-1, None)))) is None:
        return
    robust = data.loss.variance == Variance.LEAST  # since real counts are often overdispersed
    summary = summarise_model(errors[0][0], data.features.tolist(), None, data.settings.level, robust)
    table = summary.table.iloc[-len(data.features) :]
    fit.columns |= {name: table[name].to_numpy() for name in ("standard_error", "lower", "upper", "p_value")}
    data.notes += summary.notes


def check_debiasing(data: EncodedTable) -> None:
    """Refuse a target that the debiased lasso has no tests for."""
    if not can_debias(data.loss):
        raise ValueError(
            f"--debias has no tests for the {data.loss.name} loss. Use --stability, which bounds the number of "
            "false selections."
        )
    if data.loss.quadratic and len(np.unique(data.y)) == 2:
        raise ValueError(f"{data.settings.target!r} has only two values, so --debias needs --kind classification.")


def add_debiasing(data: EncodedTable, fit: Validated) -> None:
    y, offsets = data.y, data.offsets
    if data.loss.quadratic and offsets is not None:
        y, offsets = y - offsets, None
    model = sl.DebiasedLasso(loss=data.loss, n_jobs=data.settings.jobs).fit(data.problem.training().X[0], y, offsets)
    lower, upper = model.confidence_interval(data.settings.level).T
    fit.columns |= {"debiased": model.coef_, "standard_error": model.standard_error_}
    fit.columns |= {"lower": lower, "upper": upper, "p_value": model.p_values_}
    facts = fit.facts["debiasing"] = {}
    for method in ("holm", "bh"):
        adjusted = fit.columns[f"p_{method}"] = np.full(len(data.features), np.nan)
        adjusted[~data.forced] = adjust_p_values(model.p_values_[~data.forced], method)
        facts[f"selected_{method}"] = _ranked(data, adjusted <= 1 - data.settings.level, model.p_values_)
    facts["noise_sd"] = float(model.sigma_)
