"""Noticing a block design that the study file does not name."""

import numpy as np
from scipy.linalg import orth

# Standard errors. Chance passes this in about one subject of 4,000.
_CLEAR = 3.5
_FEWEST_STRETCHES = 6
_FEATURES_SAMPLED = 2000


def codes(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of some columns' values from 0."""
    numbered = np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])
    return np.unique(numbered, axis=0, return_inverse=True)[1].ravel()


def is_split(groups: np.ndarray, by: np.ndarray) -> np.ndarray:
    """For each row, whether its group holds more than one value of `by`."""
    first = np.unique(codes(groups, by), return_index=True)[1]
    return np.bincount(groups[first])[groups] > 1


def _excess_repeats(labels: np.ndarray, runs: np.ndarray) -> float:
    """How far neighbours with equal labels outnumber those of a shuffle within runs, in standard errors."""
    excess, variance = 0.0, 0.0
    for run in np.unique(runs):
        sequence = labels[runs == run]
        if (n := len(sequence)) < 2:
            continue
        counts = np.unique(sequence, return_counts=True)[1].astype(float)
        pairs, triples = counts @ (counts - 1), counts @ ((counts - 1) * (counts - 2))
        excess += np.count_nonzero(sequence[1:] == sequence[:-1]) - pairs / n
        # The exact variance of the number of stretches in a random order.
        variance += (pairs * (n - 3) + pairs**2 / n - 2 * triples) / (n * (n - 1))
    return excess / np.sqrt(variance) if variance > 1e-9 else 0.0


def find_blocks(labels: np.ndarray, runs: np.ndarray, kept: np.ndarray) -> np.ndarray | None:
    """Number the blocks of the kept rows, or return None if the labels do not come in blocks.

    The arguments cover all the rows, run by run in order of time, since rows of rest separate blocks too.
    """
    blocks = _stretches(labels, runs, kept)
    if blocks is None or kept.all():
        return blocks
    # Rows between the trials, such as responses, cut a block into pieces whose labels still repeat.
    first, labels, runs = np.unique(blocks, return_index=True)[1], labels[kept], runs[kept]
    if _excess_repeats(labels[first], runs[first]) > _CLEAR:
        joined = _stretches(labels, runs, kept[kept])
        return joined if joined is not None or len(first) == len(blocks) else blocks
    return blocks


def _stretches(labels: np.ndarray, runs: np.ndarray, kept: np.ndarray) -> np.ndarray | None:
    starts = np.r_[True, (labels[1:] != labels[:-1]) | (runs[1:] != runs[:-1])]
    stretch = np.cumsum(starts) - 1
    used, first = np.unique(stretch[kept], return_index=True)
    lengths = np.bincount(stretch)[used]
    stretches_per_label = np.unique(labels[kept][first], return_counts=True)[1]
    # A class in one piece means a table sorted by class, whose order says nothing about time.
    if len(used) == 1 or (stretches_per_label.min() == 1 and len(stretches_per_label) < _FEWEST_STRETCHES):
        return None
    if stretches_per_label.max() == 1 and len(np.unique(runs[kept])) == 1:
        return None
    length = int(np.gcd.reduce(lengths))
    if length > 1 and len(used) >= _FEWEST_STRETCHES:
        # Two blocks of one class that happen to meet are still two blocks.
        position = np.arange(len(labels)) - np.flatnonzero(starts)[stretch]
        return codes(stretch[kept], position[kept] // length)
    single_label_runs = not is_split(codes(runs[kept]), labels[kept]).any() and lengths.min() > 1
    if single_label_runs or _excess_repeats(labels[kept], runs[kept]) > _CLEAR:
        return codes(stretch[kept])
    return None


def share_noise(X: np.ndarray, labels: np.ndarray, runs: np.ndarray, blocks: np.ndarray) -> bool:
    """Whether neighbours in a block are more alike than their class and their run explain."""
    effects = orth(np.hstack([group[:, None] == np.unique(group) for group in (labels, runs)]).astype(float))
    sample = X[:, :: max(1, X.shape[1] // _FEATURES_SAMPLED)].astype(float)
    sample = sample[:, np.ptp(sample, axis=0) > 0]
    residuals = sample - effects @ (effects.T @ sample)
    residuals /= np.maximum(residuals.std(axis=0), np.finfo(float).tiny)
    order = np.argsort(blocks, kind="stable")
    neighbours = blocks[order[1:]] == blocks[order[:-1]]
    before, after = order[:-1][neighbours], order[1:][neighbours]
    # Taking the effects out leaves even independent rows with this small negative correlation.
    expected = -np.sum(effects[before] * effects[after], axis=1) * len(X) / max(len(X) - effects.shape[1], 1)
    excess = np.mean(residuals[before] * residuals[after], axis=1) - expected
    return bool(excess.mean() > _CLEAR * excess.std() / np.sqrt(len(excess)))


def drifts(values: np.ndarray, runs: np.ndarray) -> bool:
    """Whether a numeric target resembles its neighbours in time, other than by being sorted."""
    steps = np.diff(values)[runs[1:] == runs[:-1]]
    if (steps >= 0).all() or (steps <= 0).all():
        return False
    group = codes(runs)
    centred = values - (np.bincount(group, values) / np.bincount(group))[group]
    products = (centred[1:] * centred[:-1])[runs[1:] == runs[:-1]]
    return bool(products.sum() > _CLEAR * np.mean(centred**2) * np.sqrt(len(products)))
