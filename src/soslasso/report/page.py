"""Self-contained HTML pages: one template environment, embedded figures and versions."""

from __future__ import annotations

import base64
import functools
import io
import math
import numbers
import platform
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

import soslasso

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHAPES = 2000  # a mesh's triangles would make a file that no editor opens
_PRINT_DPI = 200


def new_figure(width: float = 7, height: float = 4) -> Figure:
    """A figure that pyplot does not know of, so it needs no display and no closing."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def data_uri(figure: Figure) -> str:
    """The figure as a PNG that sits inside the page."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode("ascii")


def save_vector(figure: Figure, file: Path) -> None:
    """Save a figure that has been drawn already, as SVG. Its text stays text, and equal figures are equal files."""
    import matplotlib

    figure.set_layout_engine("none")
    for ax in figure.axes:
        for collection in ax.collections:
            if len(collection.get_paths()) > _MOST_SHAPES:
                collection.set_rasterized(True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "soslasso"}):
        figure.savefig(file, format="svg", dpi=_PRINT_DPI, metadata={"Date": None})


def cell(value: object) -> str:
    """A value as a reader wants it: four digits of a real number, separators in a whole one."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    if isinstance(value, numbers.Real):
        return "" if math.isnan(value) else f"{value:.4g}"
    return "" if value is None else str(value)


def versions(*packages: str) -> dict[str, str]:
    """The versions of soslasso, Python and the named packages."""
    found = {name: metadata.version(name) for name in ("numpy", "scipy", "numba", *packages)}
    return {"soslasso": soslasso.__version__, "Python": platform.python_version(), **found}


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader("soslasso.report")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_uri=data_uri, cell=cell)
    return environment


def render_page(package: str, template: str, /, **context: Any) -> str:
    """Fill `templates/<template>` of `package`, escaping every value.

    The template may extend `base.html` (give `title`, fill the block `content`) and import the macros
    `figure`, `table`, `facts` and `notice` from `parts.html`.
    """
    return _environment(package).get_template(template).render(version=soslasso.__version__, **context)
