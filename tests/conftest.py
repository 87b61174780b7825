import os
import signal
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


@pytest.fixture(scope="session", autouse=True)
def _hear_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and their child processes would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
