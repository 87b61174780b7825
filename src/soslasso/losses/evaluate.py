"""How kernels reach a loss: by the address of its `evaluate`, so that they are compiled once for all losses."""

from typing import NamedTuple

import numba
import numpy as np

from soslasso.linalg.gram import Curvature
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.callbacks import invoke
from soslasso.runtime.compiling import lean_kernel


class Observed(NamedTuple):
    """What a loss knows of one part: a run of margins whose loss depends on no others.

    A part is one task's one response or, with `width` classes, that many blocks of the task's rows.
    """

    y: Floats
    weight: Floats
    parameters: Floats
    width: int


class Derivatives(NamedTuple):
    """At each margin: the loss, minus its weighted derivative, and the diagonal term of its weighted Hessian.

    `coupling` describes the rest of the Hessian; see `Curvature`.
    """

    losses: Floats
    residual: Floats
    diagonal: Floats
    coupling: Floats


_VECTOR = numba.float64[::1]
EVALUATE = numba.void(
    numba.types.NamedTuple([_VECTOR, _VECTOR, _VECTOR, numba.int64], Observed),
    _VECTOR,
    numba.types.NamedUniTuple(_VECTOR, len(Derivatives._fields), Derivatives),
)
COUPLE = numba.void(_VECTOR, _VECTOR, _VECTOR)


class Response(NamedTuple):
    """A loss, with every part's y end to end. Part k has the margins from edges[k] on."""

    evaluate: int
    couple: int
    quadratic: bool
    width: int
    coupling_depth: int
    least_curvature: float
    parameters: Floats
    y: Floats
    weight: Floats
    offset: Floats
    edges: Ints

    def blank(self) -> Derivatives:
        n = len(self.weight)
        return Derivatives(np.empty(n), np.empty(n), np.empty(n), np.empty(n * self.coupling_depth))

    def curvature(self, local: Derivatives) -> Curvature:
        return Curvature(local.diagonal, local.coupling, self.width, self.couple)


@lean_kernel
def evaluate_part(response: Response, lo: int, hi: int, margin: Floats, local: Derivatives) -> float:
    """Fill in `local` for one part, and return its weighted loss."""
    fields, depth = len(response.y) // len(response.weight), response.coupling_depth
    weight, losses, diagonal = response.weight[lo:hi], local.losses[lo:hi], local.diagonal[lo:hi]
    rows = Observed(response.y[fields * lo : fields * hi], weight, response.parameters, response.width)
    out = Derivatives(losses, local.residual[lo:hi], diagonal, local.coupling[depth * lo : depth * hi])
    invoke(response.evaluate, (rows, margin[lo:hi], out))
    if response.least_curvature:
        for i in range(len(weight)):
            diagonal[i] = max(diagonal[i], response.least_curvature * weight[i])
    total = 0.0
    for i in range(len(weight)):
        total += weight[i] * losses[i]
    return total


@lean_kernel
def evaluate_parts(response: Response, margin: Floats, local: Derivatives) -> float:
    total = 0.0
    for part in range(len(response.edges) - 1):
        total += evaluate_part(response, response.edges[part], response.edges[part + 1], margin, local)
    return total


def evaluate(response: Response, margin: Floats) -> tuple[float, Derivatives]:
    """The weighted loss of all the parts, and its derivatives."""
    local = response.blank()
    return evaluate_parts(response, margin, local), local
