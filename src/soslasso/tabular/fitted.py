"""What fitting a table gives, whatever the method."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Curve:
    """The tuning losses, folds x penalties x alphas."""

    alphas: np.ndarray
    losses: np.ndarray


@dataclass
class Fitted:
    """The model of all the rows, and each row's prediction from a model that never saw it."""

    coef: np.ndarray  # tasks x outputs x features
    intercept: np.ndarray  # tasks x outputs
    margins: np.ndarray  # repeats x rows x outputs
    converged: bool = True
    unconverged_folds: int = 0
    alpha: float | None = None
    penalty: Any = None
    path: Any = None
    index: int = -1
    curve: Curve | None = None
    # With balanced classes: what is added to `intercept` and to `margins` to choose a class.
    decision_shift: np.ndarray | None = None
    margin_shifts: np.ndarray | None = None
    # Like `margins`, from the unpenalised covariates alone.
    covariate_margins: np.ndarray | None = None
    # More columns for the table of coefficients, each with an entry per feature.
    details: dict[str, np.ndarray] = field(default_factory=dict)
