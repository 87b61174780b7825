"""A table's fit: what it found, on the screen and in files."""

import os
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from soslasso.formats.atomic import atomic_folder
from soslasso.formats.models import MODEL_FILE, save
from soslasso.formats.tsv import write_table
from soslasso.resampling.choice import CVResult
from soslasso.tabular.folder import check_output, write_summary
from soslasso.tabular.model import TableModel
from soslasso.tabular.sentences import describe

_ROWS_PRINTED = 25
_CONTROL_CODES = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # which a terminal would obey in users' text


def _lines(table: pd.DataFrame) -> list[str]:
    lines = []
    if len(table):
        lines.append(table.head(_ROWS_PRINTED).to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    if len(table) > _ROWS_PRINTED:
        lines.append(f"... and {len(table) - _ROWS_PRINTED:,} more coefficients.")
    return lines


@dataclass(frozen=True, eq=False, repr=False)
class TableFit:
    """The result of `fit_table`. Printing it gives what `soslasso fit` prints.

    Attributes
    ----------
    model : TableModel
    coefficients : DataFrame
        Every feature's `coefficient` in the table's own units, and per standard deviation (`standardized`).
        Of variants, it has only those that were selected.
    intercepts : DataFrame
        The `intercept` of each task and class.
    predictions : DataFrame
        Each row's prediction from a model that was neither tuned nor fitted on it; after a split, each test row's.
    summary : dict
        The contents of `summary.json`.
    path : PathResult or None
        The coefficients at every alpha, for methods that have one.
    """

    model: TableModel
    coefficients: pd.DataFrame
    intercepts: pd.DataFrame
    predictions: pd.DataFrame
    summary: dict[str, Any]
    path: Any = None
    curve: CVResult | None = None
    curve_alphas: Any = None

    @property
    def test_score(self) -> float:
        """R², the area under the ROC curve, concordance or deviance explained, on rows that tuning never saw."""
        return self.summary["test_score"]

    @property
    def covariates(self) -> pd.DataFrame:
        """The rows of `coefficients` that `unpenalized` forced into the model."""
        return self.coefficients[self.coefficients["unpenalized"]]

    @property
    def selected(self) -> pd.DataFrame:
        """The other rows of `coefficients` that are not zero, the strongest first."""
        chosen = self.coefficients[(self.coefficients["coefficient"] != 0) & ~self.coefficients["unpenalized"]]
        return chosen.sort_values("standardized", key=abs, ascending=False, kind="stable")

    @property
    def is_sparse(self) -> bool:
        """Whether the method sets coefficients to zero, so that "selected" means something."""
        settings = self.summary["settings"]
        return settings["penalty"] not in ("ridge", "least-squares", "bayesian") and settings["alpha"] != 0

    def brief(self, *, covariates: bool = False) -> pd.DataFrame:
        """`selected`, or else `covariates`, with only the columns that are read at a glance."""
        hidden = ["sd", "unpenalized", "standard_error", "stable", "p_bh", "a2"]
        hidden += ["lower", "upper"] if "ratio_lower" in self.coefficients else []
        if covariates:
            hidden += ["frequency", "p_holm", "chromosome", "position", "a1"]
        elif "debiasing" in self.summary:
            hidden += ["debiased", "lower", "upper", "p_value", "debiased_ratio", "ratio_lower", "ratio_upper"]
        table = (self.covariates if covariates else self.selected).drop(columns=hidden, errors="ignore")
        return table.rename(columns={"ratio": self.summary["ratio"]})

    def sentences(self) -> dict[str, str]:
        """The findings in words, by topic."""
        return describe(self.summary)

    def __repr__(self) -> str:
        text, summary = self.sentences(), self.summary
        lines = [text.pop("data"), *summary["notes"], text.pop("method"), ""]
        if self.is_sparse:
            what = "variants" if self.model.variants else "features"
            lines.append(f"Selected {len(summary['selected']):,} of {summary['n_candidates']:,} {what}.")
        else:
            lines.append("This method keeps every feature.")
        lines += _lines(self.brief())
        if summary["unpenalized"]:
            lines += ["", "Covariates, which were forced into the model:", *_lines(self.brief(covariates=True))]
        lines.append("")
        if len(self.intercepts) == 1 and summary["kind"] != "survival":
            lines.append(f"Intercept: {summary['intercept']:.4g}.")
        return _CONTROL_CODES.sub("\ufffd", "\n".join([*lines, *text.values()]))

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, the summary, the model and the report: all of them, or none.

        The folder must be new or empty, or hold only an earlier fit's files, which are replaced.
        """
        from soslasso.tabular.page import render_report  # matplotlib is slow to import

        with atomic_folder(folder, check_output(folder)) as partial:
            for name in ("coefficients", "intercepts", "predictions"):
                write_table(partial / f"{name}.tsv", getattr(self, name))
            if self.model.variants:
                self.model.variants.write(partial)
            write_summary(partial, self.summary)
            save(self.model, partial / MODEL_FILE)
            page = render_report(
                self.summary, self.coefficients, self.predictions, self.path, self.curve, self.curve_alphas, fit=self
            )
            (partial / "report.html").write_text(page, encoding="utf-8", errors="replace")
