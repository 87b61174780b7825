import numpy as np
import pytest
from scipy import sparse

from soslasso.linalg.rank import ColumnRank


@pytest.mark.parametrize("shape", [(6, 25), (30, 12), (3000, 30), (40, 2000)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("centre", [True, False])
def test_rank_of_any_columns_in_any_units(shape, store, centre):
    rng = np.random.default_rng(0)
    n, p = shape
    X = rng.binomial(2, 0.3, shape).astype(float)
    X[:, :6] = np.column_stack([X[:, 6], X[:, 7] - X[:, 8], 2 - X[:, 9], np.ones(n), np.zeros(n), X[:, 6]])
    among = np.arange(p) != 11
    stored = store(X * 10.0 ** rng.integers(-5, 6, p))
    rank = ColumnRank(lambda features: stored[:, features], among, centre)
    for share in np.linspace(0, 1, 30):
        used = among & (rng.random(p) < share * np.where(np.arange(p) < 30, 1, 0.01))
        assert rank(used) == np.linalg.matrix_rank(np.column_stack([np.full(n, centre), X[:, used]])) - centre
