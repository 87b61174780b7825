"""The path loop, its result and the inner solvers."""

from soslasso.solvers.constrained import basis_pursuit, constrained_lasso
from soslasso.solvers.proximal import Proximal
from soslasso.solvers.regularisation_path import alpha_grid, path
from soslasso.solvers.result import PathResult

__all__ = ["PathResult", "Proximal", "alpha_grid", "basis_pursuit", "constrained_lasso", "path"]
