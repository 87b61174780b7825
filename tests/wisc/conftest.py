import pytest

from tests.wisc.lab import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
