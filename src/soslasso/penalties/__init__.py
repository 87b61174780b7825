"""Penalties, one to a file. Each has `value(w, alpha)` and `prox(v, alpha, step=1)`."""

from soslasso.penalties.base import Penalty
from soslasso.penalties.l1 import L1
from soslasso.penalties.l1l2 import L1L2
from soslasso.penalties.lq import Lq
from soslasso.penalties.mcp import MCP
from soslasso.penalties.scad import SCAD
from soslasso.penalties.separable import Separable
from soslasso.penalties.sos import SOS, Group, SetPenalty

__all__ = ["L1", "L1L2", "MCP", "SCAD", "SOS", "Group", "Lq", "Penalty", "Separable", "SetPenalty"]
