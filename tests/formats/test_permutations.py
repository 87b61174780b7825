import numpy as np
import pytest
import scipy.io

from soslasso.formats.permutations import read_permutations, restrict_orders


def test_orders_follow_the_toolbox_rule():
    rng = np.random.default_rng(0)
    y, keep = rng.normal(size=12), rng.random(12) < 0.7
    orders = rng.permuted(np.tile(np.arange(12), (5, 1)), axis=1)
    for p, order in zip(orders, restrict_orders(orders, keep), strict=True):
        np.testing.assert_array_equal(y[keep][order], y[p[keep[p]]])


def test_short_orders_repeat_in_blocks():
    assert restrict_orders(np.array([[2, 0, 1]]), np.ones(6, bool)).tolist() == [[2, 0, 1, 5, 3, 4]]
    with pytest.raises(ValueError, match=r"3 rows.* 7 rows"):
        restrict_orders(np.array([[2, 0, 1]]), np.ones(7, bool))


def test_reading(tmp_path):
    def read(*entries):
        table = np.array(list(entries), [("subject", object), ("permutation_index", object)])
        scipy.io.savemat(tmp_path / "p.mat", {"P": table})
        return read_permutations(tmp_path / "p.mat")

    index = np.array([[2, 1], [1, 3], [3, 2]])
    np.testing.assert_equal(read((8.0, index), ("ab", index)), dict.fromkeys(["8", "ab"], index.T - 1))
    with pytest.raises(ValueError, match="subject 8: column 1 is not a permutation of 1 to 3"):
        read((8, index - 1))
    with pytest.raises(ValueError, match="subject 8 twice"):
        read((8, index), (8, index))
