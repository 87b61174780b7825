import math

import numpy as np
import pytest
from scipy import sparse, stats

import soslasso as sl
from soslasso.penalties import L1L2
from tests.estimators.simulated import classification, counts, regression, tasks


def test_criteria_match_a_hand_calculation():
    X, y = regression(100, 10)
    model = sl.SparseRegressorIC(n_alphas=20, ebic_gamma=0.5).fit(X, y)
    variance = np.linalg.lstsq(np.column_stack([X, np.ones(100)]), y)[1][0] / 89
    misfit = -2 * stats.norm.logpdf(y[:, None], model.path_.predict(X), np.sqrt(variance)).sum(axis=0)
    size = np.count_nonzero(model.path_.coef.toarray(), axis=1)
    assert model.noise_variance_ == pytest.approx(variance)
    np.testing.assert_allclose(model.aic_, misfit + 2 * size)
    np.testing.assert_allclose(model.bic_, misfit + np.log(100) * size)
    np.testing.assert_allclose(model.ebic_ - model.bic_, [math.log(math.comb(10, k)) for k in size], atol=1e-9)
    assert model.alpha_ == model.alphas_[model.bic_.argmin()]
    np.testing.assert_allclose(model.coef_, sl.Lasso(model.alpha_).fit(X, y).coef_, atol=1e-8)


@pytest.mark.parametrize("criterion", ["aic", "bic", "ebic"])
@pytest.mark.parametrize("seed", range(4))
def test_wide_data_do_not_drift_to_the_fullest_model(criterion, seed):
    X, y = regression(30, 100, seed)
    model = sl.SparseRegressorIC(criterion=criterion, alpha_min_ratio=1e-4, standardize=True).fit(X, y)
    assert model.df_[-1] >= 28
    assert model.coef_[:2].all() and np.count_nonzero(model.coef_) < 20


@pytest.mark.filterwarnings("ignore:The smallest alpha on the grid did best")  # of two
@pytest.mark.parametrize("noise", [0.05, 3])
def test_noise_of_wide_data_is_estimated_on_the_high_side(noise):
    estimate = sl.SparseRegressorIC(n_alphas=2).fit(*regression(150, 300, noise=noise)).noise_variance_
    assert 0.8 < estimate / noise**2 < 2


def test_given_noise_variance_and_tasks():
    X, y = tasks()
    settings = {"alphas": [1, 0.1], "noise_variance": 0.3}
    alone = [sl.SparseRegressorIC(**settings).fit(*task).aic_ for task in zip(X, y, strict=True)]
    np.testing.assert_allclose(sl.SparseRegressorIC(**settings).fit(X, y).aic_, sum(alone))


def test_logistic_and_poisson_use_their_likelihoods():
    X, y = classification(labels=(0, 1))
    model = sl.SparseClassifierIC(n_alphas=8).fit(X, y)
    likelihood = stats.bernoulli.logpmf(y, model.predict_proba(X)[:, 1]).sum()
    assert model.bic_.min() == pytest.approx(-2 * likelihood + np.log(60) * np.count_nonzero(model.coef_))
    X, y, offset = counts()
    model = sl.SparseRegressorIC(n_alphas=8, loss="poisson", criterion="aic").fit(X, y, offset)
    likelihood = stats.poisson.logpmf(y, model.predict(X, offset)).sum()
    assert model.aic_.min() == pytest.approx(-2 * likelihood + 2 * np.count_nonzero(model.coef_))


@pytest.mark.parametrize(
    "settings",
    [
        {"penalty": L1L2(0.0)},
        {"penalty": L1L2(0.3, weights=[0, 1, 2, 1, 1, 1]), "standardize": True},
        {"bounds": (-0.5, 5)},
    ],
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(settings):
    X, y = regression(20, 6)

    def fitted(y):
        return sl.SparseRegressor(alpha=0.3, tol=1e-13, **settings).fit(X, y).predict(X)

    divergence = sum((fitted(y + step) - fitted(y)) @ step for step in 1e-3 * np.eye(20)) / 1e-6
    assert sl.SparseRegressorIC(alphas=[0.3], **settings).fit(X, y).df_[0] == pytest.approx(divergence - 1, abs=1e-3)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_constant_and_duplicate_columns_change_nothing(store):
    random = np.random.default_rng(2)
    G = random.binomial(2, 0.3, (100, 30))
    y = G[:, :4].sum(axis=1) + random.normal(size=100)
    plain = sl.SparseRegressorIC(n_alphas=20).fit(G, y)
    padded = sl.SparseRegressorIC(n_alphas=20).fit(store(np.c_[G, G, np.zeros((100, 15)), np.full((100, 15), 0.1)]), y)
    assert padded.noise_variance_ == pytest.approx(plain.noise_variance_)
    np.testing.assert_array_equal(padded.df_, plain.df_)
    assert padded.alpha_ == pytest.approx(plain.alpha_)
