"""The parts that every report shares."""

from .page import cell, new_figure, render_page, versions

__all__ = ["cell", "new_figure", "render_page", "versions"]
