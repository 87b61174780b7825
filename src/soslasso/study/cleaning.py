"""What is taken out of the features before a fit: each run's level and scale, and then the covariates."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from soslasso.study.grouping import codes, group_means
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile

_DEPENDENT = 1e-8
_MOST_COVARIATES = 0.5  # for each row
_FEWEST_ROWS_A_LEVEL = 4  # on average, for whole numbers to be taken as a factor too
# Levels' indicators are scaled by this, so that a slope takes all it can, and serves for a level that is new.
_AFTER_SLOPES = 1e-3
_CONSTANT = 1e-6  # a spread this small beside the mean is float32's rounding


class Effects(NamedTuple):
    """The covariates' means in the training rows, and their slopes on each feature."""

    means: np.ndarray
    slopes: np.ndarray


@dataclass(frozen=True, eq=False)
class Cleaning:
    """One subject's. Called with X and a fit's row weights, it learns from the rows of positive weight alone.

    A run with no such row is measured on itself, `part` by part, which tells the model nothing.
    """

    within_runs: str | None
    runs: np.ndarray
    part: np.ndarray
    covariates: np.ndarray  # rows x covariates
    names: list[str]
    precedence: np.ndarray  # of each covariate, where several could explain the same

    def __call__(self, X: np.ndarray, weight: np.ndarray) -> np.ndarray:
        X, covariates = self.levelled(X, weight > 0)
        if covariates.size:
            means, slopes = self.effects(X, covariates, weight > 0)
            spread = X[weight > 0].std(axis=0)
            X = X - (covariates - means).astype(X.dtype) @ slopes
            # Standardising would magnify the rounding that is left of a feature which they explain wholly.
            X[:, X[weight > 0].std(axis=0) <= _CONSTANT * spread] = 0
        return X

    def levelled(self, X: np.ndarray, trains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """X and the covariates, once each run's level, and perhaps its scale, is gone."""
        X, covariates = np.array(X, np.promote_types(X.dtype, np.float32)), self.covariates.copy()
        if self.within_runs:
            is_trained = group_means(trains.astype(float), self.runs)[self.runs] > 0
            group = codes(self.runs, np.where(is_trained, -1, self.part))
            for rows in (group == number for number in range(group.max() + 1)):
                measured = rows & (trains | ~is_trained)
                covariates[rows] -= covariates[measured].mean(axis=0)
                X[rows] = self._level(X[rows], X[measured])
        return X, covariates

    def _level(self, X: np.ndarray, measured: np.ndarray) -> np.ndarray:
        origin = measured[0]  # measuring from a real row leaves a constant feature at exactly 0
        shift, spread = (measured - origin).mean(axis=0), (measured - origin).std(axis=0)
        X = X - origin - shift
        return np.divide(X, spread, np.zeros_like(X), where=spread > 0) if self.within_runs == "standardize" else X

    def effects(self, X: np.ndarray, covariates: np.ndarray, trains: np.ndarray) -> Effects:
        """By least squares on the training rows."""
        known = covariates[trains]
        means, varies = known.mean(axis=0), np.ptp(known, axis=0) > 0
        factor = np.divide(self.precedence, known.std(axis=0), np.zeros(len(means)), where=varies)
        solver = factor[:, None] * np.linalg.pinv((known - means) * factor, rcond=_DEPENDENT)
        X = X[trains]
        return Effects(means, solver.astype(X.dtype) @ (X - X[0]))


def _levels(subject: Subject, settings: StudyFile, fitted: Collection[str] | None) -> dict[str, np.ndarray]:
    """Whole numbers that repeat may be amounts, or the codes of sites. An indicator for each is right for both."""
    indicators = {}
    for name in filter(subject.covariates.__contains__, settings.covariates or ()):
        values = subject.covariates[name]
        levels = {f"{name} = {level:.15g}": level for level in np.unique(values)}
        may_be_codes = not (values % 1).any() and 2 < len(levels) <= subject.trains.sum() / _FEWEST_ROWS_A_LEVEL
        for key, level in levels.items():
            if may_be_codes if fitted is None else key in fitted:
                indicators[key] = (values == level).astype(float)
    return indicators


def cleaning_of(subject: Subject, settings: StudyFile, fitted: Collection[str] | None = None) -> Cleaning | None:
    """The subject's, if the study asks for any. For new data, `fitted` names the covariates that the model has."""
    if not (settings.within_runs or settings.covariates):
        return None
    runs, place = codes(subject.runs), f"Subject {subject.id}: {subject.table_file}"
    if settings.within_runs and "runs" not in subject.labels:
        raise ValueError(
            f"{place}: 'within_runs' needs each row's run, so name their column with 'runs', and do not average."
        )
    if settings.within_runs and np.bincount(runs).min() < 2:
        raise ValueError(f"{place}: a run has only one row, of which 'within_runs' would leave nothing.")
    columns = subject.covariates | _levels(subject, settings, fitted)
    covariates = np.reshape(list(columns.values()), (-1, len(runs))).T
    most = _MOST_COVARIATES * np.count_nonzero(subject.trains)
    if fitted is None and covariates.size and np.linalg.matrix_rank(covariates) > most:
        raise ValueError(f"{place}: the covariates make {covariates.shape[1]} columns, which is too many for its rows.")
    precedence = np.array([1 if name in subject.covariates else _AFTER_SLOPES for name in columns])
    parts = codes(subject.fold, subject.tested)
    return Cleaning(settings.within_runs, runs, parts, covariates, list(columns), precedence)
