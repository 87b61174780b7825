import pytest

from tests.study.reading.scanner import Scanner


@pytest.fixture
def scanner(tmp_path):
    return Scanner(tmp_path)
