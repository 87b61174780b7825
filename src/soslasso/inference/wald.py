"""The parts that every table of coefficients shares."""

import numpy as np
from scipy import special

from soslasso.inference.arguments import check_level
from soslasso.runtime.arrays import Floats

_NAMES_SHOWN = 20


def wald_columns(estimates: Floats, errors: Floats, df: Floats | float, level: float) -> dict[str, Floats]:
    """Tests and intervals from Student's t, which with infinite degrees of freedom is called z."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimates / errors
    margin = special.stdtrit(df, (1 + check_level(level)) / 2) * errors
    return {
        "coefficient": estimates,
        "standard_error": errors,
        "z" if np.isinf(df).all() else "t": statistic,
        "p_value": 2 * special.stdtr(df, -np.abs(statistic)),
        "lower": estimates - margin,
        "upper": estimates + margin,
    }


@np.errstate(over="ignore")
def ratio_columns(columns: dict[str, Floats]) -> dict[str, Floats]:
    """The coefficients and their intervals, as the factors by which they multiply an odds, a mean or a hazard."""
    sources = {"ratio": "coefficient", "debiased_ratio": "debiased", "ratio_lower": "lower", "ratio_upper": "upper"}
    return {name: np.exp(columns[source]) for name, source in sources.items() if source in columns}


def listed(names: list[str]) -> str:
    """The first few names, for a note under a table."""
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
