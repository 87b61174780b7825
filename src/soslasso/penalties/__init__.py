"""Penalties, one to a file. Each has `value(w, alpha)` and `prox(v, alpha, step=1)`."""

from collections.abc import Callable
from functools import partial

from soslasso.penalties.base import Penalty
from soslasso.penalties.l1 import L1
from soslasso.penalties.l1l2 import L1L2
from soslasso.penalties.lq import Lq
from soslasso.penalties.mcp import MCP
from soslasso.penalties.norm import Norm
from soslasso.penalties.owl import OWL
from soslasso.penalties.scad import SCAD
from soslasso.penalties.separable import Separable
from soslasso.penalties.sos import SOS, Group, SetPenalty

__all__ = [
    "L1",
    "L1L2",
    "MCP",
    "OWL",
    "SCAD",
    "SOS",
    "Group",
    "Lq",
    "Norm",
    "Penalty",
    "Separable",
    "SetPenalty",
    "get_penalty",
]

_NAMED: dict[str, Callable[[], Penalty]] = {
    "l1": L1,
    "lasso": L1,
    "l1l2": L1L2,
    "elastic-net": L1L2,
    "ridge": partial(L1L2, 0.0),
    "scad": SCAD,
    "mcp": MCP,
    "lq": Lq,
    "slope": OWL,
    "owl": OWL,
}


def get_penalty(penalty: Penalty | str | None) -> Penalty:
    """The penalty itself, or the one with this name at its defaults. None is the lasso."""
    if isinstance(penalty, Penalty):
        return penalty
    if penalty is None:
        return L1()
    if isinstance(penalty, str) and penalty in _NAMED:
        return _NAMED[penalty]()
    raise ValueError(
        f"penalty must be one of {', '.join(map(repr, _NAMED))}, or an object from soslasso.penalties, "
        f"such as SOS(sets) or Group(sets); not {penalty!r}."
    )
