"""From a Cox model's log hazard ratios to cumulative hazards."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from soslasso.losses import Cox
from soslasso.losses.survival import read_strata
from soslasso.runtime.arrays import Floats, check_rows, finite_floats


@dataclass(eq=False)
class Baseline:
    """The cumulative hazard of a row whose linear predictor is 0: Breslow's estimate, with the fit's rule for ties.

    Attributes
    ----------
    times : ndarray
        Each stratum's event times, in order.
    log_cumulative_hazard : ndarray
        At those times. It is kept as a logarithm, since a row of zeros may lie far from any real one.
    strata : ndarray or None
        The stratum of each of those times.
    known_strata : ndarray or None
        All those in the fit, with events or without.
    """

    times: Floats
    log_cumulative_hazard: Floats
    strata: np.ndarray | None
    known_strata: np.ndarray | None

    @classmethod
    def estimate(cls, loss: Cox, y: np.ndarray, weight: Floats, margin: Floats) -> Self:
        """From one task's checked y, row weights and linear predictors."""
        used = weight > 0
        y = y[used]
        rows, log_hazard = loss.baseline(y, weight[used] / weight.max(), margin[used])
        if "strata" not in (y.dtype.names or ()):
            return cls(y["time"][rows], log_hazard, None, None)
        return cls(y["time"][rows], log_hazard, y["strata"][rows], np.unique(y["strata"]))

    def cumulative_hazard(self, margin: Floats, times: Any, strata: Any = None) -> Floats:
        """That of rows with these linear predictors and strata, as rows x times."""
        times = np.ravel(finite_floats(times, "times", non_negative=True))
        if self.strata is None:
            if strata is not None:
                raise ValueError("strata was given, but the model was fitted with none.")
            log_hazard = self._at(times, slice(None))
        else:
            labels, numbers = self._read_strata(strata, len(margin))
            log_hazard = np.array([self._at(times, self.strata == label) for label in labels])[numbers]
        with np.errstate(over="ignore"):
            return np.exp(margin[:, None] + log_hazard)

    def _at(self, times: Floats, own: Any) -> Floats:
        steps = np.append(-np.inf, self.log_cumulative_hazard[own])
        return steps[self.times[own].searchsorted(times, side="right")]

    def _read_strata(self, strata: Any, n_rows: int) -> tuple[list[Any], np.ndarray]:
        if strata is None:
            raise ValueError("Each stratum has its own baseline hazard, so give strata: a label for each row.")
        given = read_strata(np.full(n_rows, strata) if np.isscalar(strata) else strata)
        check_rows(given, "strata", n_rows)
        labels, numbers = np.unique(given, return_inverse=True)
        known = set(np.ravel(self.known_strata).tolist())
        for label in labels.tolist():
            if label not in known:
                raise ValueError(f"The stratum {label!r} was not in the fit, so it has no baseline hazard.")
        return labels.tolist(), numbers
