"""Each page's `python` blocks, and the soslasso commands of its `sh` blocks, run top to bottom in an empty folder.

Blocks marked `py` or `shell` need a cluster or the reader's own files.
"""

import contextlib
import os
import re
import shlex
import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

from soslasso.cli import app

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```(python|sh)\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def command(line):
    words = shlex.split(os.path.expandvars(line), comments=True)[1:]
    ran = CliRunner().invoke(app, words[: words.index(">")] if ">" in words else words)
    assert ran.exit_code == 0, ran.output


def _as_python(language, code):
    if language == "python":
        return code
    lines = code.replace("\\\n", "").splitlines()
    return "\n".join(f"_command({line!r})" if line.startswith("soslasso ") else "" for line in lines)


def blocks(page, languages=("python", "sh")):
    """The code of each block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    found = [match for match in BLOCK.finditer(text) if match[2] in languages]
    codes = ["\n" * text.count("\n", 0, m.start(3)) + _as_python(m[2], textwrap.dedent(m[3])) for m in found]
    return [code for code in codes if code.strip()]


def run_blocks(codes, name, folder):
    from matplotlib import pyplot

    namespace = {"__name__": "__main__", "_command": command}
    try:
        with contextlib.chdir(folder):
            for code in codes:
                if "SOSLASSO_DATA" in code and "SOSLASSO_DATA" not in os.environ:
                    pytest.skip("The rest of the page needs SOSLASSO_DATA")
                exec(compile(code, name, "exec"), namespace)
    finally:
        pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    run_blocks(blocks(page), str(page), tmp_path)
