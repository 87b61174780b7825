"""How X is stored and read."""

from soslasso.design.base import Design
from soslasso.design.inputs import as_design, as_matrix, column_names, is_task_list

__all__ = ["Design", "as_design", "as_matrix", "column_names", "is_task_list"]
