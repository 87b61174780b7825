import numpy as np
import pytest

from soslasso.tuning import choose, mean_and_error


def test_standard_error_is_that_of_the_mean():
    losses = np.random.default_rng(0).random((5, 3))
    np.testing.assert_allclose(mean_and_error(losses)[1], losses.std(axis=0, ddof=1) / np.sqrt(5))


def test_one_standard_error_takes_the_largest_alpha_within_reach():
    mean = np.array([[5, 2.9, 2.5, 2, 3]])
    losses, support = np.array([mean - 1, mean + 1]), np.arange(5).reshape(1, 1, 5)
    assert choose(losses, support, "min") == (0, 3)
    assert choose(losses, support, "1se") == (0, 1)


def test_ties_go_to_the_sparser_model():
    losses = np.array([[[2, 1 + 1e-15, 1], [2, 2, 1]]])
    assert choose(losses, np.array([[[0, 4, 9], [0, 1, 5]]])) == (0, 1)
    assert choose(losses, np.array([[[0, 4, 9], [0, 1, 3]]])) == (1, 2)


def test_scores_that_are_not_finite_never_win():
    support = np.zeros((1, 1, 3))
    assert choose(np.array([[[np.nan, np.inf, 7]]] * 2), support, "1se") == (0, 2)
    with pytest.raises(ValueError, match="finite"):
        choose(np.full((2, 1, 3), np.nan), support)
