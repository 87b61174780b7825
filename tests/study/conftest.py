import pytest

from tests.study.lab import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def no_pictures(monkeypatch):
    """For tests of the other outputs, since drawing takes longer than these studies' fitting."""
    monkeypatch.setattr(
        "soslasso.study.outputs.write_report", lambda result, folder: (folder / "report.html").write_text("")
    )
