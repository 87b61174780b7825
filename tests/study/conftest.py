import pytest

from tests.study.lab import Lab, leave_out_pictures


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def no_pictures(monkeypatch):
    """For tests of the other outputs, since drawing takes longer than these studies' fitting."""
    leave_out_pictures(monkeypatch)
