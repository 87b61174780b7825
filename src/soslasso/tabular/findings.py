"""What a table's fit found, in tables and in words."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from soslasso.formats.labels import listing
from soslasso.tabular.fitted import Curve
from soslasso.tabular.model import TableModel

TITLES = {
    "r2": "R²",
    "rmse": "root mean squared error",
    "deviance_explained": "share of deviance explained",
    "auc": "area under the ROC curve",
    "log_loss": "log loss",
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
}
_ROWS_PRINTED, _NAMES_LISTED = 25, 30


def _printable(text: str) -> str:
    """Users' text, without the control codes that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def _lines(table: pd.DataFrame) -> list[str]:
    lines = []
    if len(table):
        lines.append(table.head(_ROWS_PRINTED).to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    if len(table) > _ROWS_PRINTED:
        lines.append(f"... and {len(table) - _ROWS_PRINTED:,} more coefficients.")
    return lines


def _named(names: list[str]) -> str:
    return listing(names, _NAMES_LISTED) or "none"


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """All of a `TableFit` but its files. The report is drawn from this."""

    model: TableModel
    coefficients: pd.DataFrame
    intercepts: pd.DataFrame
    predictions: pd.DataFrame
    summary: dict[str, Any]
    path: Any = None
    curve: Curve | None = None

    @property
    def test_score(self) -> float:
        """R², the area under the ROC curve or the share of deviance explained, on rows that tuning never saw."""
        return self.summary["test_score"]

    @property
    def candidates(self) -> pd.DataFrame:
        """The rows of `coefficients` that competed for a place: all but the `covariates`."""
        return self.coefficients.drop(self.covariates.index)

    @property
    def covariates(self) -> pd.DataFrame:
        """The rows of `coefficients` that `unpenalized` forced into the model."""
        return self.coefficients[self.coefficients["unpenalized"]]

    @property
    def selected(self) -> pd.DataFrame:
        """The `candidates` that are not zero, the strongest first."""
        chosen = self.candidates.loc[lambda rows: rows["coefficient"] != 0]
        return chosen.sort_values("standardized", key=abs, ascending=False, kind="stable")

    @property
    def is_sparse(self) -> bool:
        """Whether the method sets coefficients to zero, so that "selected" means something."""
        return self.summary["settings"]["penalty"] not in ("ridge", "least-squares", "bayesian")

    def brief(self, *, covariates: bool = False) -> pd.DataFrame:
        """`selected`, or else `covariates`, with only the columns that are read at a glance."""
        hidden = ["sd", "unpenalized", "standard_error", "stable", "p_bh"]
        if covariates:
            return self.covariates.drop(columns=[*hidden, "frequency", "p_holm"], errors="ignore")
        if "debiasing" in self.summary:
            hidden += ["debiased", "lower", "upper", "p_value"]
        return self.selected.drop(columns=hidden, errors="ignore")

    def sentences(self) -> dict[str, str]:
        """The findings in words, by topic."""
        summary, settings = self.summary, self.summary["settings"]
        text = {"data": self._data_sentence(), "method": self._method_sentence(), "score": self._score_sentence()}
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
                f"Significant at {1 - settings['level']:.3g} by the debiased lasso, with Holm's adjustment: "
                f"{_named(debiasing['selected_holm'])}. With Benjamini-Hochberg's: {_named(debiasing['selected_bh'])}."
            )
        return text

    def _data_sentence(self) -> str:
        summary, classes = self.summary, self.summary["classes"]
        kind = "Poisson regression" if summary["kind"] == "counts" else summary["kind"].capitalize()
        text = f"{kind}, {summary['reason']}: {summary['n_rows']:,} rows, {summary['n_features']:,} features."
        if not classes:
            return text
        if len(classes) == 2:
            return f"{text} Positive coefficients favour {classes[1]!r} over {classes[0]!r}."
        return f"{text} The classes are {listing(classes)}."

    def _method_sentence(self) -> str:
        summary = self.summary
        values = [f"{name} = {summary[name]:.4g}" for name in ("alpha", "l1_ratio") if summary[name] is not None]
        tuning = f" (tuned, by the {summary['settings']['rule']} rule)" if summary["tuned"] else ""
        return f"Method: {', '.join([summary['method'], *values])}{tuning}."

    def _score_sentence(self) -> str:
        summary, n_repeats = self.summary, self.summary["settings"]["repeats"]
        scores = ", ".join(f"{TITLES[name]} {value:.3g}" for name, value in summary["test_scores"].items())
        design = f"{'nested ' if summary['tuned'] else ''}{summary['n_folds']}-fold cross-validation"
        if n_repeats > 1:
            design += f", {n_repeats} times"
        text = f"Held-out {scores} ({design}; not used for tuning)."
        if "covariates_score" in summary:
            text += f" The covariates alone give {TITLES[summary['metric']]} {summary['covariates_score']:.3g}."
        return text

    def __repr__(self) -> str:
        text, summary = self.sentences(), self.summary
        lines = [text.pop("data"), *summary["notes"], text.pop("method"), ""]
        if self.is_sparse:
            lines.append(f"Selected {len(summary['selected']):,} of {summary['n_candidates']:,} features.")
        else:
            lines.append("This method keeps every feature.")
        lines += _lines(self.brief())
        if summary["unpenalized"]:
            lines += ["", "Covariates, which were forced into the model:", *_lines(self.brief(covariates=True))]
        lines.append("")
        if len(self.intercepts) == 1:
            lines.append(f"Intercept: {summary['intercept']:.4g}.")
        return _printable("\n".join([*lines, *text.values()]))
