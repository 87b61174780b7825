from .least_squares_summary import Summary as Summary
from .model_summary import ModelSummary as ModelSummary
from .survival_curves import Baseline as Baseline
