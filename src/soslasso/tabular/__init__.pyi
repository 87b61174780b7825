from .columns import Column as Column
from .model import TableModel as TableModel
from .result import TableFit as TableFit
from .settings import Settings as Settings
from .workflow import fit_table as fit_table
