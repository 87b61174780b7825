import tarfile

import pandas as pd
import pytest

from tests.released.make import ARCHIVE


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A folder with what release 0.1.0 wrote. Copy anything that a test will change."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def table(stored):
    return pd.read_csv(stored / "table.csv")
