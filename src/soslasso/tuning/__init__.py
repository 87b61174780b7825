"""The parts of cross-validation, for a loop of your own."""

from soslasso.resampling.executors.threads import one_blas_thread, parallel_map
from soslasso.tuning.choice import choose, mean_and_error
from soslasso.tuning.fitting import FoldFit, fit_fold
from soslasso.tuning.folds import Fold, check_folds, make_folds
from soslasso.tuning.problem import Problem, held_out_loss
from soslasso.tuning.search import CVResult, cross_validate

__all__ = [
    "CVResult",
    "Fold",
    "FoldFit",
    "Problem",
    "check_folds",
    "choose",
    "cross_validate",
    "fit_fold",
    "held_out_loss",
    "make_folds",
    "mean_and_error",
    "one_blas_thread",
    "parallel_map",
]
