"""Choosing one model from a table of held-out losses."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soslasso.runtime.arrays import one_of

# Losses this close, relative to their size, differ by rounding alone.
_TIE = 1e-12
# A choice in the last this much of a candidate's eligible alphas may have been cut short.
_NEAR_THE_END = 0.15
RULES = ("min", "1se")


class Choice(NamedTuple):
    """A model: the index of its candidate, and of its alpha in that candidate's grid."""

    candidate: int
    alpha: int


def check_rule(rule: str) -> None:
    """Refuse an unknown rule, which callers do before they fit anything."""
    one_of(rule, "rule", RULES)


def mean_and_error(losses: np.ndarray, shares: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean over folds (the first axis) and its standard error, which is 0 for a single fold.

    The folds count equally, or else in proportion to their `shares`.
    """
    with np.errstate(invalid="ignore", over="ignore"):  # an infinite loss has no spread
        mean = np.average(losses, axis=0, weights=shares)
        variance = np.average((losses - mean) ** 2, axis=0, weights=shares)
        return mean, np.sqrt(variance / max(len(losses) - 1, 1))


def choose(losses: Any, support: Any, rule: str = "min", shares: Any = None) -> Choice:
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
    shares : array, optional
        How much each fold counts. By default they count equally.
    """
    check_rule(rule)
    mean, error = mean_and_error(np.asarray(losses, dtype=float), shares)
    if not np.isfinite(mean).any():
        raise ValueError("No model has a finite held-out score, so none can be chosen.")
    best = np.nanargmin(mean)
    slack = _TIE * abs(mean.flat[best]) + (error.flat[best] if rule == "1se" else 0.0)
    qualifies = mean <= mean.flat[best] + slack
    size = np.mean(support, axis=0)
    put_forward = [Choice(index, int(row.argmax())) for index, row in enumerate(qualifies) if row.any()]
    return min(put_forward, key=lambda choice: (size[choice], mean[choice]))


@dataclass(frozen=True)
class CVResult:
    """Tables of folds x penalties x alphas. They serve to tune, and overstate how well the winner does.

    Attributes
    ----------
    loss, support, converged : ndarray
    eligible : ndarray
        False for a fit that may not be chosen, such as one that has separated the classes.
    shares : ndarray
        How much each fold counts.
    """

    loss: np.ndarray
    support: np.ndarray
    converged: np.ndarray
    eligible: np.ndarray
    shares: np.ndarray

    @classmethod
    def of_repeats(cls, tables: Sequence["CVResult"]) -> "CVResult":
        """One table from repeats. They reuse the rows, so they steady the mean but must not shrink its error."""
        if len(tables) == 1:
            return tables[0]
        joined = {name: np.concatenate([vars(table)[name] for table in tables]) for name in vars(tables[0])}
        mean = mean_and_error(joined["loss"], joined["shares"])[0]
        with np.errstate(invalid="ignore"):
            joined["loss"] = mean + (joined["loss"] - mean) * np.sqrt(len(tables))
        return cls(**joined)

    def mean_and_error(self) -> tuple[np.ndarray, np.ndarray]:
        """Each model's mean loss and its standard error, as penalties x alphas."""
        return mean_and_error(self.loss, self.shares)

    def choose(self, rule: str = "min") -> Choice:
        """The indices of the chosen penalty and alpha."""
        return choose(np.where(self.eligible.all(axis=0), self.loss, np.inf), self.support, rule, self.shares)

    def loss_of(self, choice: Choice) -> float:
        """Its mean over the folds."""
        return float(np.average(self.loss[:, choice.candidate, choice.alpha], weights=self.shares))

    def cut_short(self, choice: Choice) -> bool:
        """Whether a choice lies so near to fits that are not eligible that a better one may be among them."""
        eligible = np.logical_and.reduce(self.eligible[:, choice.candidate])
        return not eligible[-1] and choice.alpha + 2 >= (1 - _NEAR_THE_END) * eligible.sum()

    def warn_if_unconverged(self) -> None:
        """Give one `ConvergenceWarning` for all the folds."""
        short = ~self.converged & self.eligible.all(axis=0)
        if not short.any():
            return
        from sklearn.exceptions import ConvergenceWarning

        folds = np.flatnonzero(short.any(axis=(1, 2))).tolist()
        warnings.warn(
            f"{np.count_nonzero(short)} of {short.size} cross-validation fits fell short "
            f"of tol, in folds {folds}. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=4,
        )
