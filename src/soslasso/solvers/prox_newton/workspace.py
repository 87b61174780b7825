"""The arrays that proximal Newton's kernels share."""

from typing import Any, NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns
from soslasso.linalg.gram import Curvature
from soslasso.losses.evaluate import Derivatives
from soslasso.runtime.arrays import Bools, Floats, Ints
from soslasso.solvers.prox_newton.screening import Watch

# One part's scalars, as a record that kernels can update and Python can resume from.
PartRecord = Any
PART_RECORD = np.dtype(
    [
        ("lo", "i8"),  # the part's rows are lo:hi, and its working columns first:last
        ("hi", "i8"),
        ("first", "i8"),
        ("last", "i8"),
        ("count", "i8"),  # candidates
        ("free", "i8"),  # candidates in the factor
        ("exact", "i8"),  # candidates whose gradients the model has tracked exactly
        ("factored_alpha", "f8"),
        ("debt", "f8"),  # work wasted by the Gram matrix's old curvature; infinite when it must be renewed
        ("work", "f8"),  # since Python last had control
        # The choice between a factor and conjugate gradients
        ("iterative", "?"),  # whether it is the latter
        ("regret", "f8"),  # work beyond what the other would have needed
        ("reluctance", "f8"),  # doubles with each return to the factor, so that the choice settles
        ("pace", "f8"),  # conjugate gradient steps for each factor of e in the error
        ("gradient_cost", "f8"),  # of one such step
        ("gram_cost", "f8"),  # of one column of the Gram matrix
        # The watch on the other columns
        ("n_read", "i8"),  # in the latest scan
        ("n_new", "i8"),  # of those, how many should become candidates
        ("distance", "f8"),  # travelled by the residual over alpha
        ("stride", "f8"),  # travelled during the last alpha
        ("speed", "f8"),  # of the fastest gradient, for each unit of distance
        ("clock", "f8"),  # how far such a gradient could have moved in all
        # The alpha being solved
        ("at", "i8"),
        ("previous", "i8"),  # the one solved before it; any between are interpolated
        ("skipping", "?"),  # whether Python must see every alpha solved
        ("wake", "i8"),  # if not, the first that it may want to
        ("between", "?"),  # whether Python is choosing the next
        ("alpha", "f8"),
        ("earlier_alpha", "f8"),
        ("even_steps", "i8"),  # in a row, that were as long in log alpha as the one before
        ("loss", "f8"),
        ("error", "f8"),  # about the duality gap, after the latest step
        ("stalls", "i8"),
        ("n_steps", "i8"),  # of conjugate gradients
        ("began", "f8"),  # the distance at its start
        # The step being taken
        ("halted", "i8"),  # the `Halt`, if Python is doing part of it
        ("known", "i8"),  # candidates whose products it inherits
        ("forcing", "f8"),  # the share of the model's gap that conjugate gradients may leave
        ("shortfall", "f8"),  # and the gap that they left
        ("guessed", "?"),  # whether the loss is linearised ahead of the present margin
        ("renewed", "?"),  # whether the Gram matrix has the present curvature
        ("solved", "?"),  # whether the model's minimum was reached
        ("step_cost", "f8"),
        ("objective", "f8"),  # before the step
        ("progress", "f8"),  # its fall
        ("goal", "f8"),  # for the error
    ],
    align=True,
)


class RowVectors(NamedTuple):
    """`target` is the model's residual at `margin`. `curvature` is the one that the Gram matrices were made with."""

    margin: Floats
    earlier: Floats
    last_move: Floats
    prior_move: Floats
    trial: Floats
    change: Floats
    target: Floats
    local: Derivatives
    curvature: Curvature


class RunInput(NamedTuple):
    """One run's columns with their `traits` (see `Term`), its alphas, the penalty's l1 ratio, and its goals.

    `by_tangent` marks alphas whose gap will come from the loss's tangent plane, and `followed` those where the
    next alpha's helps it. With `own_dual`, no unpenalised column must be settled first, so the plane is the solver's.
    Alphas may be skipped once a step costs `skipped_cost`. Conjugate gradients, to which digits are dear, aim no lower
    than the `least` goals.
    """

    columns: Columns
    traits: Floats
    watch: Watch
    alphas: Floats
    ratio: float
    relative: Floats
    rough: Bools
    by_tangent: Bools
    followed: Bools
    own_dual: bool
    skipped_cost: float
    absolute: float
    least_relative: float
    least_absolute: float
    slack: float


class RunOutput(NamedTuple):
    """Column j's coefficients are row slot[j] of `coef`. Rows are given out from 1 on; slot[-1] counts them."""

    slot: Ints
    coef: Floats
    dual: Floats
    loss: Floats
    tangent: Floats
