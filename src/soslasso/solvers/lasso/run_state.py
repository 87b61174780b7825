"""The arrays that proximal Newton's kernels share."""

from typing import Any, NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns
from soslasso.linalg.gram import Curvature
from soslasso.losses.evaluate import Local
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.lasso.screening import Watch

# One part's scalars, as a record that kernels can update and Python can resume from.
Memory = Any
MEMORY = np.dtype(
    [
        ("lo", "i8"),  # the part's rows are lo:hi, and its working columns first:last
        ("hi", "i8"),
        ("first", "i8"),
        ("last", "i8"),
        ("count", "i8"),  # candidates
        ("free", "i8"),  # candidates in the factor
        ("exact", "i8"),  # candidates whose gradients the model has tracked exactly
        ("read", "i8"),  # columns in the latest scan
        ("at", "i8"),  # the alpha being solved
        ("loss", "f8"),
        ("alpha", "f8"),
        ("earlier_alpha", "f8"),
        ("factored_alpha", "f8"),
        ("debt", "f8"),  # work wasted by the Gram matrix's old curvature; infinite when it must be renewed
        ("work", "f8"),  # multiplications since Python last had control
        ("distance", "f8"),  # travelled by the residual over alpha
        ("stride", "f8"),  # travelled during the last alpha
        ("speed", "f8"),  # of the fastest gradient, for each unit of distance
        ("clock", "f8"),  # how far such a gradient could have moved in all
    ]
)


class Rows(NamedTuple):
    """Vectors over the rows. `curvature` is the one that the Gram matrices were made with."""

    margin: Floats
    earlier: Floats
    trial: Floats
    change: Floats
    target: Floats
    local: Local
    curvature: Curvature


class Job(NamedTuple):
    """One run: its columns with their `table` (see `Term`), its goal, and where its results go.

    Column j's coefficients are row slot[j] of `coef`. Rows are given out from 1 on; slot[-1] counts them.
    """

    columns: Columns
    table: Floats
    watch: Watch
    alphas: Floats
    ratio: float
    relative: Floats
    absolute: float
    slack: float
    slot: Ints
    coef: Floats
    dual: Floats
    loss: Floats
