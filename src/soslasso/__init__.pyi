from . import datasets as datasets
from . import penalties as penalties
from . import plots as plots
from . import wisc as wisc
from .estimators.least_squares import LinearRegression as LinearRegression
from .estimators.ridge import Ridge as Ridge
from .estimators.ridge_cv import RidgeCV as RidgeCV
from .sets import Sets as Sets
from .solvers import PathResult as PathResult
from .solvers import Proximal as Proximal
from .solvers import alpha_grid as alpha_grid
from .solvers import path as path
from .study import Study as Study

__version__: str
