import os
from pathlib import Path

import pytest

# One thread per test process, since the suite runs a process per core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data/` and `wisc/`."""
    if "SOSLASSO_DATA" not in os.environ:
        pytest.skip("SOSLASSO_DATA is not set")
    return Path(os.environ["SOSLASSO_DATA"])
