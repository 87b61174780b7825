"""Survival curves: a Cox model's, and Kaplan and Meier's, by which they are judged."""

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
            each = [self._at(times, self.strata == label) for label in labels]
            log_hazard = np.reshape(each, (len(labels), len(times)))[numbers]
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
        known = set(np.asarray(self.known_strata).tolist())
        for label in labels.tolist():
            if label not in known:
                raise ValueError(f"The stratum {label!r} was not in the fit, so it has no baseline hazard.")
        return labels.tolist(), numbers

    def risk(self, margin: Floats, horizon: float, strata: Any = None) -> Floats:
        """Each row's chance of an event by one time."""
        return -np.expm1(-self.cumulative_hazard(margin, [horizon], strata)[:, 0])


def _weight_from(values: Floats, weight: Floats, times: Floats) -> Floats:
    """That of the values at or after each of the times."""
    order = np.argsort(values)
    return np.append(weight[order][::-1].cumsum()[::-1], 0.0)[values[order].searchsorted(times)]


def _product_limit(y: np.ndarray, weight: Floats, ending: np.ndarray, gone: Floats) -> tuple[Floats, Floats]:
    """The times at which the rows marked `ending` do, and the curve after each. `gone` leaves just before a time."""
    times, place = np.unique(y["time"][ending], return_inverse=True)
    at_risk = _weight_from(y["time"], weight - gone, times) + _weight_from(y["time"], gone, np.nextafter(times, np.inf))
    if "start" in (y.dtype.names or ()):
        at_risk -= _weight_from(y["start"], weight, times)
    return times, np.maximum(1 - np.bincount(place, weight[ending]) / at_risk, 0.0).cumprod(dtype=float)


def kaplan_meier(y: np.ndarray, weight: Floats) -> tuple[Floats, Floats]:
    """The event times of a `Survival`, whatever their strata, and the share that is left after each."""
    return _product_limit(y, weight, y["event"] & (weight > 0), np.zeros(len(y)))


def survival_at(y: np.ndarray, weight: Floats, time: float) -> float:
    """The Kaplan-Meier curve at one time."""
    times, survival = kaplan_meier(y, weight)
    return float(np.append(1.0, survival)[times.searchsorted(time, side="right")])


def brier_score(y: np.ndarray, weight: Floats, risk: Floats, horizon: float) -> float:
    """The mean squared error of each row's `risk` of an event by the horizon. NaN if none was followed that long.

    Rows that were censored earlier are left out, and the others weigh one over their chance of being seen.
    """
    ended = y["event"] & (y["time"] <= horizon)
    survived = ~ended & (y["time"] >= horizon)
    if not weight[survived].any():
        return np.nan
    times, uncensored = _product_limit(y, weight, ~y["event"] & (weight > 0), weight * y["event"])
    places = times.searchsorted(np.minimum(y["time"], horizon))
    known = ended | survived
    return float((weight * (ended - risk) ** 2)[known] @ (1 / np.append(1.0, uncensored)[places[known]]) / weight.sum())
