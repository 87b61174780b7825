"""Nonconvex classifiers on wide data, where a feature or two can separate a fold's classes."""

import numpy as np
import pytest

import soslasso as sl
from soslasso.penalties import MCP, SCAD


def nearly_separable(seed=0, n=60):
    """Skewed features, as in expression data. The first separates the classes but for two rows."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = rng.normal(size=(n, 300))
    X[:, :6] += 1.5 * y[:, None]
    X[:, 0] = np.where(y, rng.uniform(1, 9, n), rng.uniform(0, 0.9, n))
    X[:2, 0] = 4, 0.1
    return X, y


@pytest.mark.parametrize("penalty", [SCAD(), "mcp"])
def test_golub_is_predicted_about_as_well_as_by_the_lasso(shared, penalty):
    golub = np.load(shared / "data/regression/golub.npz")
    model = sl.SparseClassifierCV(penalty, standardize=True).fit(golub["X"], golub["y"])
    assert model.tuning_loss_ < 0.27  # the lasso's is 0.20
    assert model.score(golub["X"], golub["y"]) > 0.95
    assert model.penalty_.gamma == model.path_.penalty.gamma > 100


@pytest.mark.parametrize("settings", [{"penalty": MCP()}, {"penalty": MCP(3)}, {"penalty": SCAD()}, {"relax": 0}])
def test_a_fit_that_separates_the_classes_never_wins(settings):
    X, y = nearly_separable()
    X[:2, 0] = 0.1, 4
    model = sl.SparseClassifierCV(**settings, standardize=True, n_alphas=30, scoring="accuracy").fit(X, y)
    assert np.median(np.abs(model.decision_function(X))) < 15


def test_a_given_gamma_stands():
    model = sl.SparseClassifierCV(MCP(12), standardize=True, n_alphas=30).fit(*nearly_separable())
    assert model.path_.penalty.gamma == 12


@pytest.mark.parametrize("settings", [{"penalty": MCP(3)}, {"relax": 0}])
def test_the_empty_model_is_a_candidate_in_every_fold(settings):
    model = sl.SparseClassifierCV(**settings, standardize=True, n_alphas=20).fit(*nearly_separable())
    np.testing.assert_allclose(model.cv_loss_[:, 0], np.log(2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_criterion_does_not_reward_separation():
    X, y = nearly_separable()
    model = sl.SparseClassifierIC(MCP(), standardize=True, n_alphas=30).fit(X, y)
    assert model.coef_.any() and np.median(np.abs(model.decision_function(X))) < 15
    assert model.criterion_.min() < model.criterion_[model.alphas_ == model.alpha_]
