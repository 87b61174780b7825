"""The parts that every report shares."""

from .page import cell, new_figure, render_page, save_vector, versions

__all__ = ["cell", "new_figure", "render_page", "save_vector", "versions"]
