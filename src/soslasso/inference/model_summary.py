"""The table of an unpenalised fit, for any loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from soslasso.inference.standard_errors import TermErrors
from soslasso.inference.wald import listed, ratio_columns, wald_columns
from soslasso.losses.base import Variance

_OVERDISPERSED = 0.01  # the p-value of Pearson's statistic below which a note says so


@dataclass(repr=False, eq=False)
class ModelSummary:
    """The result of `summary` on `SparseRegressor`, `SparseClassifier` or `SparseCox`. Print it, or read its fields.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per term, the intercept first: coefficient, standard_error, z or t, p_value, lower, upper and, where
        the link gives them, ratio, ratio_lower, ratio_upper. With more than two classes the index is (class, term).
        All but the coefficient are NaN for a term that has no test.
    loss : str
    ratio_name : str or None
        Such as "odds ratio".
    reference : label or None
        The class that the others are compared with.
    robust : bool
        Whether the errors are sandwich errors.
    deviance : float
        Twice the summed loss, measured from its least possible value.
    dispersion : float
        Pearson's statistic over `residual_df`, for the squared, Gamma, Tweedie and Poisson losses. Otherwise NaN.
    aliased : list of str
        The columns that are combinations of earlier terms or, for Cox, of the strata.
    separated : list
        The index of each term that has no finite estimate.
    notes : list of str
        What is printed under the table.
    """

    table: Any
    level: float
    loss: str
    ratio_name: str | None
    reference: Any
    robust: bool
    n_rows: int
    residual_df: float
    deviance: float
    dispersion: float
    aliased: list[str]
    separated: list[Any]
    notes: list[str]

    def __repr__(self) -> str:
        title = f"{self.loss.capitalize()} regression on {self.n_rows} rows, with {100 * self.level:g}% intervals"
        table = self.table.rename(columns={"ratio": self.ratio_name})
        fit = f"Deviance {self.deviance:.6g} on {self.residual_df:.0f} degrees of freedom"
        if np.isfinite(self.dispersion):
            fit += f"; dispersion {self.dispersion:.4g}"
        return "\n".join([title, table.to_string(float_format="{:.4g}".format), fit, *self.notes])


def summarise_model(
    fit: TermErrors, names: list[str], classes: np.ndarray | None, level: float, robust: bool
) -> ModelSummary:
    """Build the summary of one response."""
    import pandas as pd

    loss = fit.loss
    robust = robust or not fit.trusts_model
    errors = fit.sandwich_errors if robust else fit.model_errors
    model_df = fit.residual_df if loss.variance == Variance.SCALED else np.inf
    df = fit.sandwich_df if robust else model_df
    columns = wald_columns(fit.estimates, errors, df, level)
    if loss.ratio:
        columns |= {name: np.where(np.isnan(errors), np.nan, own) for name, own in ratio_columns(columns).items()}

    terms = ["intercept", *names]
    reference, *others = [None] if classes is None else classes.tolist()
    index = pd.MultiIndex.from_product([others, terms], names=["class", "term"]) if len(others) > 1 else pd.Index(terms)
    shown = (np.arange(len(index)) % len(terms) > 0) | fit.has_intercept
    aliased = [name for name, marked in zip(names, fit.aliased[1:], strict=False) if marked]
    separated = index[fit.separated & shown].tolist()

    notes = []
    if others:
        notes.append(f"Odds are of {listed([repr(label) for label in others])} against {reference!r}.")
    if robust:
        notes.append("The standard errors are sandwich errors.")
    elif loss.variance == Variance.LEAST and _overdispersed(fit):
        notes.append("The counts are overdispersed, so these errors are too small. Use summary(robust=True).")
    if aliased:
        notes.append(f"Aliased with earlier terms: {listed(aliased)}. Drop them to test the terms marked NaN.")
    if separated:
        cause = "monotone likelihood" if loss.couples_rows else "separation"
        notes.append(f"No finite estimate, and so no test, because of {cause}: {listed([*map(str, separated)])}.")
    if lone := index[np.isnan(errors) & ~np.isnan(fit.model_errors) & shown].tolist():
        notes.append(f"No test, as a single row decides them: {listed([*map(str, lone)])}.")
    return ModelSummary(
        table=pd.DataFrame(columns, index=index)[shown],
        level=level,
        loss=loss.name,
        ratio_name=loss.ratio,
        reference=reference,
        robust=robust,
        n_rows=fit.n_rows,
        residual_df=fit.residual_df,
        deviance=fit.deviance,
        dispersion=fit.dispersion,
        aliased=aliased,
        separated=separated,
        notes=notes,
    )


def _overdispersed(fit: TermErrors) -> bool:
    return bool(special.chdtrc(fit.residual_df, fit.dispersion * fit.residual_df) < _OVERDISPERSED)
