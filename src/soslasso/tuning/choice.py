"""Choosing one model from a table of held-out losses."""

import numpy as np

# Losses this close, relative to their size, differ by rounding alone.
_TIE = 1e-12


def check_rule(rule: str) -> None:
    """Refuse an unknown rule, which callers do before they fit anything."""
    if rule not in ("min", "1se"):
        raise ValueError(f"rule must be 'min' or '1se', not {rule!r}.")


def mean_and_error(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over folds (the first axis) and its standard error, which is 0 for a single fold."""
    n_folds = len(losses)
    with np.errstate(invalid="ignore", over="ignore"):  # an infinite loss has no spread
        return losses.mean(axis=0), losses.std(axis=0) / np.sqrt(max(n_folds - 1, 1))


def choose(losses: np.ndarray, support: np.ndarray, rule: str = "min") -> tuple[int, int]:
    """Return the indices of the chosen penalty and alpha.

    Parameters
    ----------
    losses : ndarray, folds x penalties x alphas
        Smaller is better, and the alphas fall along the last axis. Pooled losses are one fold.
    support : ndarray, folds x penalties x alphas
        Numbers of nonzero coefficients. Only their mean over the first axis is used.
    rule : {"min", "1se"}
        Models qualify by having the least mean loss, or by being within one standard error of it. Each
        penalty puts forward its largest qualifying alpha, and the sparsest of those wins.
    """
    check_rule(rule)
    mean, error = mean_and_error(np.asarray(losses, dtype=float))
    if not np.isfinite(mean).any():
        raise ValueError("No model has a finite held-out score, so none can be chosen.")
    best = np.nanargmin(mean)
    slack = _TIE * abs(mean.flat[best]) + (error.flat[best] if rule == "1se" else 0.0)
    qualifies = mean <= mean.flat[best] + slack
    size = np.mean(support, axis=0)
    candidates = [(index, int(row.argmax())) for index, row in enumerate(qualifies) if row.any()]
    return min(candidates, key=lambda at: (size[at], mean[at]))
