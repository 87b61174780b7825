from .cohort import score_table as score_table
from .columns import Column as Column
from .effects import VariantEffects as VariantEffects
from .model import TableModel as TableModel
from .outcome import Outcome as Outcome
from .result import TableFit as TableFit
from .settings import Settings as Settings
from .workflow import fit_table as fit_table
