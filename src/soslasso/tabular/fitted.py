"""What fitting a table gives, whatever the method."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from soslasso.resampling.choice import CVResult


@dataclass
class Curve:
    """The tuning losses, folds x penalties x alphas, and how much each fold counts."""

    alphas: np.ndarray
    losses: np.ndarray
    shares: np.ndarray
    labels: list[str] | None  # of the penalties, if there are several


@dataclass
class Validation:
    """Each row's prediction from a model that never saw it."""

    margins: np.ndarray  # repeats x rows x outputs
    decision_shifts: np.ndarray  # what is added to the margins to choose a class
    n_unconverged: int
    table: CVResult | None


@dataclass
class Fitted:
    """The model of all the rows, and the test of the method that gave it."""

    method: str
    coef: np.ndarray  # tasks x outputs x features
    intercept: np.ndarray  # tasks x outputs
    validation: Validation
    converged: bool = True
    alpha: float | None = None
    penalty: Any = None
    path: Any = None
    index: int = -1
    curve: Curve | None = None
    decision_shift: np.ndarray | None = None  # as in TableModel
    covariates_alone: Validation | None = None
    # More columns for the table of coefficients, each with an entry per feature.
    details: dict[str, np.ndarray] = field(default_factory=dict)
