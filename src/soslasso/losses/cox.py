"""Cox's partial likelihood, for times to an event."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.losses import risk_sets
from soslasso.losses.base import Loss, Variance
from soslasso.losses.evaluate import Derivatives, Observed, Response, evaluate
from soslasso.losses.risk_sets import add_coupling, partial_likelihood
from soslasso.losses.survival import read_survival, time_keys
from soslasso.runtime.arrays import Floats, Ints, one_of

_NUDGE = 1e-5  # of a margin, which leaves a central difference ten digits


@dataclass(eq=False, repr=False)
class Cox(Loss):
    """Minus the log partial likelihood, over the total weight. y is a `Survival`, and m is the log hazard ratio.

    There is no intercept, since each task and stratum has its own baseline hazard.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        How events at the same time are counted. Efron's rule is the more accurate.
    """

    ties: str = "efron"

    has_intercept = False
    coupling_depth = risk_sets.WORKSPACE_DEPTH
    usual_curvature = 0.25
    variance = Variance.EQUAL
    ratio = "hazard ratio"
    metrics = ("concordance",)

    @property
    def parameters(self) -> Sequence[float]:
        return (float(one_of(self.ties, "Cox's ties", ("efron", "breslow")) == "efron"),)

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        efron = rows.parameters[0] > 0
        partial_likelihood(rows.y, rows.weight, margin, efron, out.losses, out.residual, out.diagonal, out.coupling)

    @staticmethod
    def couple(coupling: Floats, change: Floats, out: Floats) -> None:
        add_coupling(coupling, change, out)

    def read(self, values: Any, name: str, n_rows: int) -> np.ndarray:
        return read_survival(values, name, n_rows)

    def coded(self, y: np.ndarray, n_outputs: int) -> Floats:
        layout = risk_sets.lay_out(y, self.ties == "efron")
        return np.append(layout, np.zeros(-len(layout) % len(y))).reshape(-1, len(y))

    def kinds_of_row(self, y: np.ndarray) -> np.ndarray:
        return y["event"]

    def row_scores(self, response: Response, margin: Floats, changes: Floats) -> Floats:
        """The score residuals, times the weights. They are the slopes of a row's residual less its own loss."""
        scores = np.zeros(changes.shape)
        events, ends = risk_sets.event_rows(response.y)
        time, weight = np.arange(len(ends)).repeat(np.diff(ends, prepend=0)), response.weight[events]
        for change, score in zip(changes, scores, strict=True):
            step = _NUDGE / (np.abs(change).max() or 1.0)
            for signed in (step, -step):
                local = evaluate(response, margin + signed * change)[1]
                score += (local.residual - response.weight * local.losses) / (2 * signed)
            # Tied events share one loss, which hides how each differs from their mean.
            tied_mean = np.bincount(time, weight * change[events]) / np.bincount(time, weight)
            score[events] += weight * (change[events] - tied_mean[time])
        return scores

    def saturated(self, y: Floats, weight: Floats) -> float:
        # As in glmnet, the weights in a risk set's sum have a mean of 1.
        rows, ends = risk_sets.event_rows(y.ravel())
        n_tied = np.diff(ends, prepend=0)
        time = np.arange(len(ends)).repeat(n_tied)
        total = np.bincount(time, weight[rows])[time]
        left = (ends[time] - np.arange(len(rows))) / n_tied[time] if self.ties == "efron" else 1.0
        return float((total / n_tied[time]) @ np.log(len(weight) * total * left))

    def _half_deviances(self, y: np.ndarray, weight: Floats, margins: Floats) -> Floats:
        response = self.on_rows(y, weight)
        return np.array([evaluate(response, margin)[0] for margin in np.ascontiguousarray(margins.T)])

    def held_out(
        self, y: Any, rows: Ints, weight: Floats, margins_of: Callable[[Ints], Floats], training: Floats | None
    ) -> Floats:
        """What these rows add to the training rows' deviance. Their own risk sets could be too small to judge by."""
        if training is None or not training.any():
            return self._half_deviances(y[rows], weight, margins_of(rows)[:, :, 0])
        trained = training.nonzero()[0]
        both = np.append(trained, rows)
        margins = margins_of(both)[:, :, 0]
        together = self._half_deviances(y[both], np.append(training[trained], weight), margins)
        return together - self._half_deviances(y[trained], training[trained], margins[: len(trained)])

    def baseline(self, y: np.ndarray, weight: Floats, margin: Floats) -> tuple[Ints, Floats]:
        """A row for each stratum's each event time, in order, and the log cumulative hazard there at a margin of 0.

        All the weights must be positive.
        """
        response = self.on_rows(y, weight)
        events, ends = risk_sets.event_rows(response.y)
        rows = events[ends - 1]
        log_rises = risk_sets.log_hazards(evaluate(response, margin)[1].coupling)
        strata = np.split(log_rises, np.diff(time_keys(y)[2][rows]).nonzero()[0] + 1)
        return rows, np.concatenate([np.logaddexp.accumulate(own) for own in strata])
