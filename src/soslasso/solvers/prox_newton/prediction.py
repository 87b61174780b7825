"""Guessing the next alpha's margins from the path's last moves. The loss is linearised there."""

from soslasso.runtime.compiling import inner_kernel, unsigned
from soslasso.solvers.prox_newton.workspace import PartRecord, RowVectors

_MOST_TURN = 0.95  # times the move before last; at 1 the guess would never forget a kink


@inner_kernel
def predict(part: PartRecord, rows: RowVectors, lead: float) -> None:
    """Put the guess in `trial`, and the way back from it in `change`. `lead` is this step in log alpha over the last.

    Along even steps, the next move is the mixture of the last two that best gave the last from the two before it.
    """
    margin, earlier, last, before, curve = (
        rows.margin,
        rows.earlier,
        rows.last_move,
        rows.prior_move,
        rows.local.diagonal,
    )
    trial, change = rows.trial, rows.change
    aa = ab = bb = ay = by = 0.0
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        move, a, b = margin[i] - earlier[i], last[i], before[i] - last[i]
        aa, ab, bb = aa + curve[i] * a * a, ab + curve[i] * a * b, bb + curve[i] * b * b
        ay, by = ay + curve[i] * a * move, by + curve[i] * b * move
        earlier[i], last[i], before[i] = margin[i], move, a
    part.even_steps = part.even_steps + 1 if abs(lead - 1) < 1e-3 else 0
    turn = 0.0
    if part.even_steps > 2 and aa * bb > ab * ab:
        turn = min(max((aa * by - ab * ay) / (aa * bb - ab * ab), -_MOST_TURN), 0.0)
        lead = min(max((ay - turn * ab) / aa, 0.0), 1.2)
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        change[i] = -lead * last[i] - turn * (before[i] - last[i])
        trial[i] = margin[i] - change[i]
