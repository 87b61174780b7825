from . import datasets as datasets
from . import penalties as penalties
from . import plots as plots
from .sets import Sets as Sets

__version__: str
