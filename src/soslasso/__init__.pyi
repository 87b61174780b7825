from . import datasets as datasets
from . import penalties as penalties
from . import plots as plots
from . import wisc as wisc
from .estimators.least_squares import LinearRegression as LinearRegression
from .estimators.ridge import Ridge as Ridge
from .estimators.ridge_cv import RidgeCV as RidgeCV
from .inference.bayesian import BayesianLasso as BayesianLasso
from .sets import Sets as Sets
from .solvers import PathResult as PathResult
from .solvers import Proximal as Proximal
from .solvers import alpha_grid as alpha_grid
from .solvers import path as path
from .study import Study as Study

__version__: str
from .formats.models import load as load
from .formats.models import save as save
from .formats.tables import ReadOptions as ReadOptions
from .tabular import fit_table as fit_table
