from .least_squares_summary import Summary as Summary
from .survival_curves import Baseline as Baseline
