"""Firth's penalised likelihood along one line of margins for each feature.

The penalty is half the log of the information. It keeps an estimate finite where, say, every carrier of a variant
is a case, and there the likelihood ratio still gives a test, which Wald's statistic does not.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.gram import Curvature, subtract_curved
from soslasso.losses.evaluate import Derivatives, Response, evaluate_part
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import kernel

_MOST_STEPS = 100
_NUDGE = 1e-3  # of the margin that changes most, for derivatives by differences
_LONGEST_STEP = 4.0  # likewise
_SETTLED = 1e-4  # standard errors


class Profiles(NamedTuple):
    """One entry, or row, for each line. The residuals and curvatures are those of the rows."""

    estimate: Floats
    information: Floats
    null_information: Floats
    chi_squared: Floats  # twice the log of the penalised likelihood ratio against a coefficient of 0
    residuals: Floats
    curvatures: Floats
    null_residuals: Floats
    null_curvatures: Floats


def profile(response: Response, margin: Floats, lines: Floats, coef: Floats) -> Profiles:
    """At a coefficient c, the margins of line k are `margin + (c - coef[k]) * lines[k]`."""
    out = Profiles(*np.empty((4, len(lines))), *np.empty((4, *lines.shape)))
    _profile(response, margin, np.ascontiguousarray(lines), coef, response.blank(), out)
    return out


@kernel
def _penalised_loss(
    response: Response, margin: Floats, line: Floats, distance: float, local: Derivatives
) -> tuple[float, float]:
    """Its value at this distance along the line, and the information there."""
    n = len(margin)
    moved, curved = np.empty(n), np.zeros(n)
    for i in range(n):
        moved[i] = margin[i] + distance * line[i]
    loss = evaluate_part(response, 0, n, moved, local)
    subtract_curved(Curvature(local.diagonal, local.coupling, response.width, response.couple), 0, n, line, curved)
    information = 0.0
    for i in range(n):
        information -= curved[i] * line[i]
    return loss - np.log(information) / 2 if information > 0 else np.inf, information


@kernel
def _minimise(response: Response, margin: Floats, line: Floats, local: Derivatives) -> float:
    """The best distance along the line, by Newton's method."""
    reach = 0.0
    for i in range(len(line)):
        reach = max(reach, abs(line[i]))
    distance, nudge, longest = 0.0, _NUDGE / reach, _LONGEST_STEP / reach
    value, information = _penalised_loss(response, margin, line, distance, local)
    for _ in range(_MOST_STEPS):
        above = _penalised_loss(response, margin, line, distance + nudge, local)[0]
        below = _penalised_loss(response, margin, line, distance - nudge, local)[0]
        curvature = max((above - 2 * value + below) / nudge**2, information)
        step = min(max((below - above) / (2 * nudge * curvature), -longest), longest)
        while step**2 * curvature > _SETTLED**2:
            new_value, information = _penalised_loss(response, margin, line, distance + step, local)
            if new_value < value:
                break
            step /= 2
        else:
            break
        distance, value = distance + step, new_value
    return distance


@kernel
def _profile(
    response: Response, margin: Floats, lines: Floats, coef: Floats, local: Derivatives, out: Profiles
) -> None:
    for k in range(len(lines)):
        null, out.null_information[k] = _penalised_loss(response, margin, lines[k], -coef[k], local)
        for i in range(len(margin)):
            out.null_residuals[k, i], out.null_curvatures[k, i] = local.residual[i], local.diagonal[i]
        distance = _minimise(response, margin, lines[k], local)
        best, out.information[k] = _penalised_loss(response, margin, lines[k], distance, local)
        for i in range(len(margin)):
            out.residuals[k, i], out.curvatures[k, i] = local.residual[i], local.diagonal[i]
        out.estimate[k], out.chi_squared[k] = coef[k] + distance, max(2 * (null - best), 0.0)
