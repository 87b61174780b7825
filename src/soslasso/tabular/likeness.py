"""The rule for repeated measurements: a subject is a value whose rows are more alike than other rows are.

Likeness is an intraclass correlation of ranks, in the features and in the target. Rows of one age or dose are
alike too, but so are rows of neighbouring ages, so a number gets credit only for what its neighbours lack.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

FEWEST_SUBJECTS = 5
_MANY_SUBJECTS = 10
_FEW_ROWS, _MANY_ROWS = 6, 20  # of one subject
_LARGEST_SUBJECT = 1 / 3  # of the rows
_SLIGHT, _CLEAR, _STRONG = 0.1, 0.25, 0.5  # likeness
# The fewer the values, the likelier a factor, so the likeness that is needed is these over their number.
_SURE_IDENTIFIER, _SURE_FEATURE = 2, 6
_STEEPEST_TREND = 4  # likewise: how much of a smooth trend can lie between neighbouring values
_BY_CHANCE = 1e-3  # for all the candidates together
_CONFIRMING = 0.05  # for the target, once the features have passed
_NO_VARIANCE = 1e-9
_USUAL_AMOUNTS = (2, 100, 200)  # ages and scores start between the first two, and end below the last


@dataclass(frozen=True)
class Candidate:
    """A way to group the rows: by a column, or by a part of its values. Codes are -1 where it is blank.

    For numbers, `amounts` holds the value of each code, in order.
    """

    column: str
    codes: np.ndarray
    amounts: np.ndarray | None = None
    is_part: bool = False
    is_identifier: bool = False


@dataclass(frozen=True)
class Finding:
    candidate: Candidate
    is_sure: bool
    strength: float


class Likeness(NamedTuple):
    """How alike the rows of a value are: in all, and beyond a trend. Each is 0 unless it is significant."""

    overall: float = 0.0
    own: float = 0.0

    @property
    def is_total(self) -> bool:
        return math.isclose(self.overall, 1)


def _chance_covariance(ranks: np.ndarray, sizes: np.ndarray, weights: np.ndarray, level: float) -> float:
    """What independent rows exceed with probability `level`, from a chi-square with a term for each value."""
    lengths, n_pairs = np.einsum("ij,ij->i", ranks, ranks), len(ranks) * (len(ranks) - 1)
    mean_product = -lengths.sum() / n_pairs
    product_variance = max((np.sum((ranks.T @ ranks) ** 2) - lengths @ lengths) / n_pairs - mean_product**2, 0)
    error = np.sqrt(product_variance * np.sum(weights**2 / np.maximum(special.comb(sizes, 2), 1)))
    terms = np.count_nonzero(weights)
    return float(max(mean_product + error * (special.chdtri(terms, level) - terms) / np.sqrt(2 * terms), 0))


def _likeness(candidate: Candidate, ranks: np.ndarray, level: float) -> Likeness:
    rows = np.flatnonzero(candidate.codes >= 0)
    codes = np.unique(candidate.codes[rows], return_inverse=True)[1]
    sizes = np.bincount(codes)
    ranks = ranks[rows] - ranks[rows].mean(axis=0)
    means = sparse.csr_array((1 / sizes[codes], (codes, np.arange(len(rows))))) @ ranks
    # The mean product of a row with itself, with another of its value, and with one of the next value.
    with_self = np.bincount(codes, np.einsum("ij,ij->i", ranks, ranks)) / sizes
    with_own = (sizes * (means**2).sum(axis=1) - with_self) / np.maximum(sizes - 1, 1)
    with_next = (means[1:] * means[:-1]).sum(axis=1)
    weights = np.minimum(sizes - 1, _FEW_ROWS) / np.minimum(sizes - 1, _FEW_ROWS).sum()
    variance, covariance = weights @ with_self, weights @ with_own
    trend = 0.0
    if candidate.amounts is not None:
        trend = max(np.average(with_next, weights=weights[1:] + weights[:-1]), 0) * (1 + _STEEPEST_TREND / len(sizes))
    chance = _chance_covariance(ranks, sizes, weights, level)
    if covariance <= chance or variance < _NO_VARIANCE:
        return Likeness()
    own = covariance - trend
    return Likeness(covariance / variance, own / variance if own > chance * (1 + trend / variance) else 0.0)


def same_groups(first: np.ndarray, second: np.ndarray) -> bool:
    n_pairs = len(np.unique((first + 1) * (second.max() + 2) + second))
    return len(np.unique(first)) == len(np.unique(second)) == n_pairs


def could_be_amounts(candidate: Candidate) -> bool:
    lowest_start, highest_start, end = _USUAL_AMOUNTS
    amounts = candidate.amounts
    if amounts is None or candidate.is_identifier or candidate.is_part:
        return False
    return bool(lowest_start <= amounts[0] < highest_start and amounts[-1] < end)


def _is_laid_out(codes: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether every value has as many rows as the next, or has its rows together."""
    return bool(np.ptp(sizes) == 0 or np.count_nonzero(np.diff(codes)) < len(sizes))


def _is_plain(sizes: np.ndarray, features: Likeness, target: Likeness) -> bool:
    """Whether no factor would give this: many values that fix the target, or small groups with like features."""
    if len(sizes) >= _MANY_SUBJECTS and target.is_total and (target.own or features.own):
        return True
    needed = max(_SLIGHT if target.overall else _STRONG, _SURE_FEATURE / len(sizes))
    return bool(sizes.mean() <= _MANY_ROWS and features.own >= needed)


def _is_suspect(sizes: np.ndarray, features: Likeness, target: Likeness, is_sorted_by_class: bool) -> bool:
    """Whether there would be a leak if these were subjects, and a factor seldom looks so like them."""
    if not target.overall:
        return False
    if len(sizes) < _MANY_SUBJECTS:
        return bool(features.own and target.is_total) or min(features.own, target.overall) >= _STRONG
    if features.own >= _CLEAR or is_sorted_by_class:
        return True
    if len(sizes) < 2 * _MANY_SUBJECTS:
        return False
    if features.own:
        return bool(sizes.mean() <= _MANY_ROWS)
    return bool(sizes.mean() <= _FEW_ROWS and target.own >= _STRONG)


@dataclass(frozen=True)
class Evidence:
    """Standardised ranks of some features, each with its column's name, and of the target."""

    features: np.ndarray
    names: np.ndarray
    target: np.ndarray
    n_classes: int
    n_candidates: int

    def take(self, rows: np.ndarray) -> "Evidence":
        return replace(self, features=self.features[rows], target=self.target[rows])

    def weigh(self, candidate: Candidate) -> Finding | None:
        """Whether a candidate's values are subjects: surely, perhaps, or (None) not."""
        codes = candidate.codes[candidate.codes >= 0]
        sizes = np.unique(codes, return_counts=True)[1]
        if np.count_nonzero(sizes > 1) < FEWEST_SUBJECTS or sizes.max() > _LARGEST_SUBJECT * len(codes):
            return None
        if len(sizes) < 2 * self.n_classes and (candidate.is_identifier or candidate.is_part):
            return None  # as when samples are named after their classes
        level = _BY_CHANCE / self.n_candidates
        features = _likeness(candidate, self.features[:, self.names != candidate.column], level)
        target = _likeness(candidate, self.target, _CONFIRMING if features.own else level)
        strength = features.overall + target.overall
        if candidate.is_identifier:  # it gives no feature, so little is lost by a mistake
            is_alike = max(features.overall, target.overall) >= max(_SLIGHT, _SURE_IDENTIFIER / len(sizes))
            is_repeated = not candidate.is_part and 2 <= sizes.mean() <= _MANY_ROWS
            return Finding(candidate, True, strength) if is_alike or is_repeated else None
        if _is_plain(sizes, features, target):
            # Ages are alike when each is that of a few subjects, and the table does not name those.
            is_proxy = could_be_amounts(candidate) and np.ptp(sizes) > 0
            return Finding(candidate, len(sizes) >= 2 * self.n_classes and not is_proxy, strength)
        is_sorted_by_class = self.n_classes > 0 and target.is_total and _is_laid_out(codes, sizes)
        return Finding(candidate, False, strength) if _is_suspect(sizes, features, target, is_sorted_by_class) else None


def standardised_ranks(values: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """Ranks, with mean 0 in each task, since a task has its own intercept. A gap gets the mean."""
    ranks = pd.DataFrame(values).rank()
    centred = np.nan_to_num((ranks - ranks.groupby(tasks).transform("mean")).to_numpy())
    spread = centred.std(axis=0)
    return centred / np.where(spread > 0, spread, 1)


def widen(finding: Finding, candidates: list[Candidate], evidence: Evidence) -> Finding:
    """Go from samples to the subjects that they came from, if those are alike in their turn."""
    codes = finding.candidate.codes
    known = codes >= 0
    first_rows = np.flatnonzero(known)[np.unique(codes[known], return_index=True)[1]]
    for wider in sorted(candidates, key=lambda candidate: -len(np.unique(candidate.codes))):
        n_pairs = len(np.unique(codes[known].astype(np.int64) * (len(codes) + 1) + wider.codes[known]))
        if n_pairs == len(first_rows) > len(np.unique(wider.codes[known])):
            among_samples = replace(wider, codes=wider.codes[first_rows], is_identifier=False)
            found = evidence.take(first_rows).weigh(among_samples)
            if found and (found.is_sure or wider.is_identifier or wider.is_part):
                return widen(Finding(wider, True, found.strength), candidates, evidence)
    return finding
