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


def within_subject(work: StudyWork, subject: int, score: RowScore) -> Estimate:
    """One subject's score, with its error from leaving out each unit of its rows in turn."""
    units, tested = work.units.unit[subject], work.tested[subject]
    numbers = np.unique(units[tested])
    without = np.array([score(subject, tested & (units != unit)) for unit in numbers if len(numbers) > 1])
    variance = (len(without) - 1) * without.var() * work.units.inflation[subject] if len(without) else np.nan
    return Estimate(score(subject, tested), float(np.sqrt(variance)), len(numbers) - 1)


def group_mean(work: StudyWork, score: RowScore) -> Estimate:
    """The mean over subjects, with its error across them or, for a lone subject or cohort, across its units."""
    if len(work.y) == 1:
        return within_subject(work, 0, score)
    scores = np.array([score(subject, rows) for subject, rows in enumerate(work.tested)])
    return Estimate(float(scores.mean()), float(stats.sem(scores)), len(scores) - 1)


def prevalence(p_values: np.ndarray, level: float) -> dict[str, float]:
    """The share of the population that shows the effect, from the subjects' own tests.

    A share s of such people passes at a rate of at most s + (1 - s) level, so missed effects make both figures too low.
    """
    count, total = int(np.sum(p_values <= level)), len(p_values)
    least = stats.beta.ppf(1 - CONFIDENCE, count, total - count + 1) if count else 0.0
    estimate, bound = (max(float(share - level) / (1 - level), 0.0) for share in (count / total, least))
    return {"subjects": count, "estimate": estimate, "lower_bound": bound}
