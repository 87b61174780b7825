"""Rows that are copies of one another, with no column to say so. A model would recognise them across folds."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from soslasso.formats.tables import Factor

_FEWEST_COPIES, _LEAST_SHARE = 5, 0.02
_FEWEST_ORIGINALS = 10
_BY_CHANCE = 0.01  # pairs of equal rows, if the columns were independent
_AGREEING = 0.9  # of the copies, in their outcome. Replicates of an experiment have outcomes of their own.
_COLUMNS_COUNTED = 200


class Copies(NamedTuple):
    """Groups of rows with the same features. In a table of counts, they stand for different individuals."""

    groups: Factor
    is_tally: bool


def equal_rows(values: np.ndarray) -> np.ndarray:
    """A number for each row, which equal rows share."""
    rows = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values + 0.0))  # one form of NaN and of zero
    return pd.factorize(np.array([row.tobytes() for row in rows], object))[0]


def _pairs_by_chance(values: np.ndarray) -> float:
    chances = [np.sum(np.unique(column, return_counts=True)[1] ** 2) / len(column) ** 2 for column in values.T]
    return len(values) ** 2 / 2 * float(np.prod(chances))


def find_copies(values: np.ndarray, y: np.ndarray, *, weighted: bool) -> Copies | None:
    """The groups of rows with the same `values`, if those are copies, or the cells of a table of counts."""
    codes = equal_rows(values)
    n_distinct, n_with_outcome = (
        codes.max() + 1,
        len(np.unique([codes, np.unique(y, return_inverse=True)[1]], axis=1).T),
    )
    n_repeats, n_copies = len(codes) - n_distinct, len(codes) - n_with_outcome
    if n_distinct < _FEWEST_ORIGINALS or n_repeats < max(_FEWEST_COPIES, _LEAST_SHARE * len(codes)):
        return None
    # A table of counts has a row for each class. Trained on one, a model predicts the wrong class for the other.
    is_tally = weighted and n_copies == 0 and y.dtype.kind == "i"
    are_copies = n_copies >= _AGREEING * n_repeats and (
        _pairs_by_chance(values[:, :: 1 + values.shape[1] // _COLUMNS_COUNTED]) < _BY_CHANCE
    )
    if not (is_tally or are_copies):
        return None
    return Copies(Factor("feature values", tuple(map(str, range(n_distinct))), codes), bool(is_tally))
