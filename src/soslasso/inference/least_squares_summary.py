"""The table of a least-squares fit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from soslasso.inference.wald import listed, wald_columns
from soslasso.linalg.centred import CentredSystem
from soslasso.linalg.least_squares import LeastSquaresFit


@dataclass
class FitStatistics:
    """What a fit keeps for its summary. The sums of squares have one entry per response."""

    n_rows: int
    rank: int
    has_intercept: bool
    rss: np.ndarray
    total_ss: np.ndarray
    sum_log_weights: float
    unit_errors: np.ndarray

    @classmethod
    def of(cls, system: CentredSystem, fit: LeastSquaresFit) -> Self:
        """From a system whose rows all have a positive weight."""
        return cls(
            n_rows=system.shape[0],
            rank=fit.rank,
            has_intercept=bool(system.fit_intercept),
            rss=fit.rss,
            total_ss=np.einsum("ik,ik->k", system.y, system.y),
            sum_log_weights=0.0 if system.weights is None else float(np.log(system.weights).sum()),
            unit_errors=fit.unit_errors,
        )


@dataclass(repr=False, eq=False)
class Summary:
    """The result of `LinearRegression.summary`. Print it, or read its fields.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per term, the intercept first: coefficient, standard_error, t, p_value, lower, upper.
        All but the first are NaN for a term that the data cannot tell apart from others.
    r_squared, adjusted_r_squared : float
        Measured about zero, not the mean, when there is no intercept.
    f_statistic, f_p_value : float
        The test that all the coefficients but the intercept are zero.
    aic, bic : float
        They count the noise variance as a parameter.
    aliased : list of str
        The columns that are combinations of earlier terms.
    """

    table: Any
    level: float
    n_rows: int
    residual_df: int
    residual_sd: float
    r_squared: float
    adjusted_r_squared: float
    f_statistic: float
    f_p_value: float
    log_likelihood: float
    aic: float
    bic: float
    aliased: list[str]

    def __repr__(self) -> str:
        lines = [
            f"Least squares on {self.n_rows} rows, with {100 * self.level:g}% intervals",
            self.table.to_string(float_format="{:.4g}".format),
            f"Residual standard deviation {self.residual_sd:.4g} on {self.residual_df} degrees of freedom",
            f"R^2 {self.r_squared:.4f}, adjusted {self.adjusted_r_squared:.4f}; "
            f"F {self.f_statistic:.4g}, p {self.f_p_value:.3g}",
            f"Log-likelihood {self.log_likelihood:.6g}, AIC {self.aic:.6g}, BIC {self.bic:.6g}",
        ]
        if self.aliased:
            lines.append(f"Aliased with earlier terms: {listed(self.aliased)}. Drop them to test the terms marked NaN.")
        return "\n".join(lines)


def summarise(
    fit: FitStatistics, response: int, terms: np.ndarray, names: list[str], aliased: np.ndarray, level: float
) -> Summary:
    """Build the summary of one response, whose intercept and coefficients are `terms`."""
    import pandas as pd

    n, rss, total = fit.n_rows, fit.rss[response], fit.total_ss[response]
    df = n - fit.rank - fit.has_intercept
    parameters = n - df + 1
    # A perfect fit divides by zero, and a saturated one has no noise estimate.
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = rss / df if df else np.float64(np.nan)
        errors = np.sqrt(variance) * fit.unit_errors
        f = (total - rss) / fit.rank / variance if fit.rank else np.nan
        r_squared = 1 - rss / total
        adjusted = 1 - variance / total * (n - fit.has_intercept)
        log_likelihood = (fit.sum_log_weights - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
    columns = wald_columns(terms, errors, df, level)
    return Summary(
        table=pd.DataFrame(columns, index=["intercept", *names]).iloc[int(not fit.has_intercept) :],
        level=level,
        n_rows=n,
        residual_df=df,
        residual_sd=float(np.sqrt(variance)),
        r_squared=float(r_squared),
        adjusted_r_squared=float(adjusted),
        f_statistic=float(f),
        f_p_value=float(special.fdtrc(fit.rank, df, max(f, 0))),
        log_likelihood=float(log_likelihood),
        aic=float(2 * parameters - 2 * log_likelihood),
        bic=float(np.log(n) * parameters - 2 * log_likelihood),
        aliased=[names[index] for index in aliased],
    )
