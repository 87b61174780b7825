"""The checked data of a fit, and the ways in which X can be stored."""

from soslasso.data.dataset import Dataset, Rows
from soslasso.data.dense import Preprocessed
from soslasso.data.frames import Coding, Factor
from soslasso.data.inputs import as_matrix, as_storage, column_names, is_task_list
from soslasso.data.prediction import Predictor
from soslasso.data.storage import Design, Storage

__all__ = [
    "Coding",
    "Dataset",
    "Design",
    "Factor",
    "Predictor",
    "Preprocessed",
    "Rows",
    "Storage",
    "as_matrix",
    "as_storage",
    "column_names",
    "is_task_list",
]
