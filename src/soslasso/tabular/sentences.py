"""A table's summary, in words."""

from typing import Any

from soslasso.formats.labels import listing

TITLES = {
    "r2": "R²",
    "rmse": "root mean squared error",
    "deviance_explained": "share of deviance explained",
    "auc": "area under the ROC curve",
    "concordance": "concordance",
    "log_loss": "log loss",
    "brier": "Brier score",
    "survival_brier": "Brier score",
    "mae": "mean absolute error",
    "share_below": "share of rows below their prediction",
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
}
_NAMES_LISTED = 30


def _named(names: list[str]) -> str:
    return listing(names, _NAMES_LISTED) or "none"


def _model_name(summary: dict[str, Any]) -> str:
    if summary["classes"] or summary["loss"] == "squared":
        return summary["kind"].capitalize()
    numbers = [f"{name} = {value:.3g}" for name, value in summary["loss_parameters"].items() if name != "ties"]
    return f"{summary['loss'].capitalize()} regression" + f" ({', '.join(numbers)})" * bool(numbers)


def _data_sentence(summary: dict[str, Any]) -> str:
    sizes = f"{summary['n_rows']:,} rows, {summary['n_features']:,} features"
    if "genome" in summary:
        sizes = f"{summary['n_rows']:,} people, {summary['n_candidates']:,} variants"
    text = f"{_model_name(summary)}, {summary['reason']}: {sizes}."
    if "n_events" in summary:
        where = f"{summary['settings']['event']!r} is {summary['event']!r}"
        return (
            f"{text} There are {summary['n_events']:,} events, where {where}. Positive coefficients raise the hazard."
        )
    if not (classes := summary["classes"]):
        return text
    if len(classes) == 2:
        return f"{text} Positive coefficients favour {classes[1]!r} over {classes[0]!r}."
    return f"{text} The classes are {listing(classes)}."


def _method_sentence(summary: dict[str, Any]) -> str:
    if summary["settings"]["alpha"] == 0:
        return "Method: no penalty."
    values = [f"{name} = {summary[name]:.4g}" for name in ("alpha", "l1_ratio") if summary[name] is not None]
    tuning = f" (tuned, by the {summary['settings']['rule']} rule)" if summary["tuned"] else ""
    return f"Method: {', '.join([summary['method'], *values])}{tuning}."


def list_scores(facts: dict[str, Any]) -> str:
    """The test scores, with any interval of the first."""
    scores = {name: f"{TITLES[name]} {value:.3g}" for name, value in facts["test_scores"].items()}
    if interval := facts.get("test_interval"):
        scores[facts["metric"]] += f" ({100 * facts['level']:g}% interval {interval[0]:.3g} to {interval[1]:.3g})"
    if "survival_brier" in scores:
        scores["survival_brier"] += f" at time {facts['horizon']:g}"
    return ", ".join(scores.values())


def _score_sentence(summary: dict[str, Any]) -> str:
    scores = list_scores(summary)
    design = f"{'nested ' if summary['tuned'] else ''}{summary['n_folds']}-fold cross-validation"
    if (n_repeats := summary["settings"]["repeats"]) > 1:
        design += f", {n_repeats} times"
    if split := summary.get("split"):
        design = (
            f"{split['test']:,} {'people' if 'genome' in summary else 'rows'}, by a fit to {split['train']:,} others"
        )
    text = f"Held-out {scores} ({design}; not used for tuning)."
    if "covariates_score" in summary:
        known = "covariates alone give" if summary["unpenalized"] else "offset alone gives"
        text += f" The {known} {TITLES[summary['metric']]} {summary['covariates_score']:.3g}"
        added = summary["test_score"] - summary["covariates_score"]
        text += f", so the genotypes add {added:.3g}." if "genome" in summary else "."
    return text


def describe(summary: dict[str, Any]) -> dict[str, str]:
    """The findings, by topic."""
    text = {"data": _data_sentence(summary), "method": _method_sentence(summary), "score": _score_sentence(summary)}
    if summary.get("active_sets"):
        text["sets"] = f"Active sets: {_named(summary['active_sets'])}."
    if stability := summary.get("stability"):
        text["stability"] = (
            f"Stable {'sets' if 'sets' in stability else 'features'}, with at most "
            f"{stability['expected_false_selections']:.2g} expected to be false: "
            f"{_named(stability.get('sets', stability['selected']))}."
        )
    if debiasing := summary.get("debiasing"):
        text["debiasing"] = (
            f"Significant at {1 - summary['settings']['level']:.3g} by the debiased lasso, with Holm's adjustment: "
            f"{_named(debiasing['selected_holm'])}. With Benjamini-Hochberg's: {_named(debiasing['selected_bh'])}."
        )
    return text
