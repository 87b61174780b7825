import os
import signal
import warnings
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


@pytest.fixture(scope="session", autouse=True)
def _commands_print_their_warnings():
    """Elsewhere a warning fails its test. A command's warnings are part of its output, unless a fit fell short."""
    from sklearn.exceptions import ConvergenceWarning
    from typer.testing import CliRunner

    invoke = CliRunner.invoke

    def as_in_a_shell(*args, **kwargs):
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.simplefilter("error", ConvergenceWarning)
            return invoke(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CliRunner, "invoke", as_in_a_shell)
        yield
