"""How X is stored and read."""

from soslasso.data.base import Design
from soslasso.data.inputs import as_design, as_matrix, column_names, is_task_list

__all__ = ["Design", "as_design", "as_matrix", "column_names", "is_task_list"]
