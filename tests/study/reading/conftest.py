import pytest

from tests.study.reading.cortex import Cortex
from tests.study.reading.scanner import Scanner


@pytest.fixture
def scanner(tmp_path):
    return Scanner(tmp_path)


@pytest.fixture
def cortex(tmp_path):
    return Cortex(tmp_path)
