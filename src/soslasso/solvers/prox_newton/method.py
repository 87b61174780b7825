"""Whether to keep a factor or to go by conjugate gradients.

Each keeps a tally of its work beyond what the other would have needed, and gives way when that passes the cost of
changing. Work is counted and not timed, so a fit takes the same course every time.
"""

import numpy as np

from soslasso.losses.evaluate import Response
from soslasso.runtime.compiling import inner_kernel
from soslasso.solvers import heuristics
from soslasso.solvers.prox_newton.workspace import PartRecord, RunInput


@inner_kernel
def _e_folds(run: RunInput, at: int) -> float:
    """How far the gradients' error must fall at that alpha. With a ridge, the gap is its square."""
    folds = max(np.log(0.1 / max(run.relative[at], run.least_relative, 1e-13)), 1.0)
    return folds if run.ratio == 1 else 0.5 * folds


@inner_kernel
def _gradients_cost(part: PartRecord, run: RunInput) -> float:
    """For one alpha: at the pace that they have shown, and no faster than on independent columns."""
    crowding = min((part.free + 1) / (part.hi - part.lo), heuristics.MOST_CROWDING)
    pace = max(part.pace, -2 / np.log(crowding))
    return (heuristics.SPARE_STEPS + pace * _e_folds(run, len(run.alphas) - 1)) * part.gradient_cost


@inner_kernel
def close_account(part: PartRecord, run: RunInput) -> None:
    """At the end of an alpha."""
    if part.iterative:
        part.pace = 0.5 * (part.pace + part.n_steps / _e_folds(run, part.at))
    else:
        part.regret = max(part.regret - _gradients_cost(part, run), 0.0)
    part.n_steps = 0


@inner_kernel
def should_change(part: PartRecord, run: RunInput, response: Response) -> bool:
    """Before a step, whose costs have been weighed."""
    count, n_rows = part.count + part.n_new, part.hi - part.lo
    side = min(part.free, n_rows)
    each = (part.gram_cost + 0.5 * side * side) / heuristics.FACTOR_SPEED  # for a new candidate
    upkeep = part.n_new * each + heuristics.UPKEEP_COST * side * side
    building = (0.5 * count * part.gram_cost + side**3 / 6) / heuristics.FACTOR_SPEED
    if part.iterative:
        upkeep += 0.0 if response.quadratic else heuristics.RENEWED_SHARE * building
        part.regret = max(part.regret - upkeep, 0.0)
        if side > heuristics.MOST_CANDIDATES or part.regret <= part.reluctance * building:
            return False
        part.pace = max(part.pace, part.n_steps / _e_folds(run, part.at))
        return True
    part.regret += upkeep + (building if part.renewed else 0.0)
    return count > heuristics.SMALL_FACTOR and part.regret > part.reluctance * 2 * _gradients_cost(part, run)
