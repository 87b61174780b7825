"""The Python blocks of release 0.1.0's manual still run."""

import json
import tarfile

import pytest

from tests.released.make import ARCHIVE
from tests.test_docs import ROOT, blocks, run_blocks

with tarfile.open(ARCHIVE) as archive:
    MANUAL = json.load(archive.extractfile("./manual.json"))


def is_run_already(page):
    """Whether today's page has all of these blocks."""
    today = blocks(ROOT / page, ["python"]) if (ROOT / page).exists() else []
    return {code.strip() for code in MANUAL[page]} <= {code.strip() for code in today}


@pytest.mark.parametrize("page", [page for page in MANUAL if not is_run_already(page)])
def test_page_runs(page, tmp_path):
    run_blocks(MANUAL[page], f"{page} of 0.1.0", tmp_path)
