from . import datasets as datasets
from . import penalties as penalties
from . import plots as plots

__version__: str
