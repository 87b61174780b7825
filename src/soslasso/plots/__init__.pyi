from .axes import literal as literal
from .intervals import plot_intervals as plot_intervals
from .paths import plot_cv as plot_cv
from .paths import plot_path as plot_path
from .penalties import plot_penalties as plot_penalties
