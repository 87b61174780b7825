"""From the subjects' scores to the population's: intervals, the share that shows the effect, and paired tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from soslasso.study.work import StudyWork

CONFIDENCE = 0.95
# The score of some of one subject's rows.
RowScore = Callable[[int, np.ndarray], float]


class Estimate(NamedTuple):
    """A mean, its standard error, and that error's degrees of freedom."""

    value: float
    error: float
    freedom: int

    @property
    def interval(self) -> list[float] | None:
        reach = self.error * stats.t.ppf((1 + CONFIDENCE) / 2, self.freedom) if self.freedom > 0 else np.nan
        return [float(self.value - reach), float(self.value + reach)] if np.isfinite(reach) else None

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a mean of zero. Values that all agree show no scatter, so their signs alone count."""
        if self.interval is None:
            return None
        if self.error <= 1e-12 * abs(self.value):
            return 0.5**self.freedom if self.value else 1.0
        return float(2 * stats.t.sf(abs(self.value) / self.error, self.freedom))


def _jackknife(work: StudyWork, subject: int, score: RowScore, units: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A subject's score without each of these units, scaled so that its squared deviations add up to its variance."""
    tested = work.tested[subject]
    if len(np.unique(units[tested])) < 3:
        return np.full(len(numbers), np.nan)
    without = np.array([score(subject, tested & (units != unit)) for unit in numbers])
    count, inflation = len(numbers), work.units.inflation[subject]
    if not work.settings.generalize:  # what two units have in common, by training each other, shows as no scatter
        inflation *= (count - 1) / (count - 2)
    return (without - without.mean()) * np.sqrt(inflation * (1 - 1 / count))


def within_subject(work: StudyWork, subject: int, score: RowScore) -> Estimate:
    """One subject's score, with its error from leaving out each unit of its rows in turn."""
    units = work.units.of_score[subject]
    numbers = np.unique(units[work.tested[subject]])
    error = np.linalg.norm(_jackknife(work, subject, score, units, numbers))
    return Estimate(score(subject, work.tested[subject]), float(error), len(numbers) - 1)


def group_mean(work: StudyWork, score: RowScore) -> Estimate:
    """The mean over subjects, with its error across them and any items that they share; or a lone subject's."""
    count = len(work.y)
    if count == 1:
        return within_subject(work, 0, score)
    scores = np.array([score(subject, rows) for subject, rows in enumerate(work.tested)])
    variance, freedom = scores.var(ddof=1) / count, count - 1
    if work.units.shared:
        items = np.arange(work.units.count)
        shares = np.array([_jackknife(work, subject, score, own, items) for subject, own in enumerate(work.units.unit)])
        # What subjects have in common is their covariances. Their own noise is in their scatter already.
        variance += np.fmax(np.sum(shares.sum(axis=0) ** 2) - np.sum(shares**2), 0) / count**2
        freedom = min(freedom, work.units.count - 1)
    return Estimate(float(scores.mean()), float(np.sqrt(variance)), freedom)


def prevalence(p_values: np.ndarray, level: float) -> dict[str, float]:
    """The share of the population that shows the effect, from the subjects' own tests.

    A share s of such people passes at a rate of at most s + (1 - s) level, so missed effects make both figures too low.
    """
    count, total = int(np.sum(p_values <= level)), len(p_values)
    least = stats.beta.ppf(1 - CONFIDENCE, count, total - count + 1) if count else 0.0
    estimate, bound = (max(float(share - level) / (1 - level), 0.0) for share in (count / total, least))
    return {"subjects": count, "estimate": estimate, "lower_bound": bound}
