"""Each page's `python` blocks run top to bottom, in an empty folder. Blocks marked `py` need a cluster."""

import contextlib
import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    """The code of each block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return ["\n" * text.count("\n", 0, m.start(2)) + textwrap.dedent(m[2]) for m in BLOCK.finditer(text)]


def run_blocks(codes, name, folder):
    from matplotlib import pyplot

    namespace = {"__name__": "__main__"}
    try:
        with contextlib.chdir(folder):
            for code in codes:
                exec(compile(code, name, "exec"), namespace)
    finally:
        pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    run_blocks(blocks(page), str(page), tmp_path)
