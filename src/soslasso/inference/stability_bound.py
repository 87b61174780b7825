"""Bounds on the expected number of false selections (Shah and Samworth, 2013)."""

import numpy as np

# By default each half selects as many features as still lets the threshold be this low.
_USUAL_THRESHOLD = 0.75


def false_selection_bound(q: int, p: int, threshold: float, n_pairs: int, assumption: str) -> float:
    """The bound when each half selects q of p features, for a threshold above 1/2."""
    factor, theta, step = 1 / (2 * threshold - 1), q / p, 1 / (2 * n_pairs)
    if assumption == "unimodal" and theta <= 3**-0.5:
        # This bound is stated for thresholds that a frequency can equal.
        threshold = np.ceil(threshold / step - 1e-9) * step
        least = max(0.5 + 1.5 * step, min(0.5 + theta**2, 0.5 + step + 0.75 * theta**2))
        if threshold > max(0.75, least):
            factor = min(factor, 4 * (1 - threshold + step) / (1 + 2 * step))
        elif threshold > least:
            factor = min(factor, 1 / (2 * (2 * threshold - 1 - step)))
    return float(factor * q * theta)


def largest_selection(p: int, threshold: float | None, max_false: float, n_pairs: int, assumption: str) -> int:
    """The most features, and at least one, that a half may select within the bound."""
    # With few features that would leave room for hardly any, so the threshold is raised to make more.
    threshold = threshold or (_USUAL_THRESHOLD if p >= 100 else 0.9)
    q = 1
    while q + 1 < p and false_selection_bound(q + 1, p, threshold, n_pairs, assumption) <= max_false:
        q += 1
    return q


def lowest_threshold(q: int, p: int, max_false: float, n_pairs: int, assumption: str) -> float:
    """The lowest frequency above 1/2 that keeps the bound at or below `max_false`."""
    for count in range(n_pairs + 1, 2 * n_pairs + 1):
        bound = false_selection_bound(q, p, count / (2 * n_pairs), n_pairs, assumption)
        if bound <= max_false:
            return count / (2 * n_pairs)
    raise ValueError(
        f"Selecting {q} of {p} in each half allows {bound:.3g} false selections even at a threshold of 1, "
        f"which is more than max_false={max_false:g}. Raise max_false{', or lower n_selected' * (q > 1)}."
    )
