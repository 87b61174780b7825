"""The one place where kernels choose between the losses."""

from typing import NamedTuple

import numpy as np

from soslasso.losses.base import Loss
from soslasso.losses.logistic import LOGISTIC, logistic_rows
from soslasso.losses.multinomial import multinomial_rows
from soslasso.losses.poisson import POISSON, poisson_rows
from soslasso.losses.squared import SQUARED, squared_rows
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, lean_kernel


class Response(NamedTuple):
    """Every task's y, end to end. A part is a run of rows whose loss depends on no others.

    It is one task's one response or, with `width` classes, all of a task's blocks.
    """

    code: int
    width: int
    y: Floats
    weight: Floats
    offset: Floats
    edges: Ints


class Local(NamedTuple):
    """A loss and its first two derivatives, row by row."""

    losses: Floats
    residual: Floats
    diagonal: Floats
    coupling: Floats


@inner_kernel
def evaluate_part(response: Response, lo: int, hi: int, margin: Floats, local: Local) -> float:
    """Fill in `local` for one part, and return its weighted loss."""
    y, weight, own = response.y[lo:hi], response.weight[lo:hi], margin[lo:hi]
    out = local.losses[lo:hi], local.residual[lo:hi], local.diagonal[lo:hi]
    if response.code == SQUARED:
        squared_rows(y, weight, own, out)
    elif response.code == LOGISTIC:
        logistic_rows(y, weight, own, out)
    elif response.code == POISSON:
        poisson_rows(y, weight, own, out)
    else:
        multinomial_rows(y, weight, own, out, local.coupling[lo:hi], response.width)
    total = 0.0
    for i in range(len(y)):
        total += weight[i] * out[0][i]
    return total


@lean_kernel
def _evaluate_parts(response: Response, margin: Floats, local: Local) -> float:
    total = 0.0
    for part in range(len(response.edges) - 1):
        total += evaluate_part(response, response.edges[part], response.edges[part + 1], margin, local)
    return total


def evaluate(response: Response, margin: Floats) -> tuple[float, Local]:
    """The weighted loss of all the parts, and its derivatives."""
    n = len(margin)
    local = Local(np.empty(n), np.empty(n), np.empty(n), np.empty(n if response.width > 1 else 0))
    return _evaluate_parts(response, margin, local), local


def row_losses(loss: Loss, y: Floats, margin: Floats) -> Floats:
    """Losses above the saturated model's, for arrays whose first axis is the outputs."""
    flat_y, ones = np.array(y, dtype=float, order="C").ravel(), np.ones(y.size)
    response = Response(loss.code, len(y) if loss.couples_outputs else 1, flat_y, ones, ones, np.array([0, y.size]))
    return evaluate(response, np.array(margin, dtype=float, order="C").ravel())[1].losses.reshape(y.shape)
