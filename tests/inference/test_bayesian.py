import _thread
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import integrate, optimize, signal, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from soslasso import BayesianLasso, Ridge
from soslasso.inference import gibbs
from soslasso.inference.diagnostics import diagnose

PRIORS = {"laplace": 1.0, "gaussian": 0.0, "elastic-net": 0.3}
arviz_warns_on_import = pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing")


def draw(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, 1.2 * X[:, 0] + rng.normal(size=n) + 5


class Quadrature:
    """The posterior on a grid of b = coef / sigma and log sigma, straight from the model's definition."""

    def __init__(self, X, y, r):
        X, y, p = X - X.mean(axis=0), y - y.mean(), X.shape[1]
        steps = np.linspace(-6, 6, 161)
        self.b = np.stack(np.meshgrid(*[np.sinh(steps) / 10] * p), axis=-1).reshape(-1, p)
        area = np.sqrt(1 + (10 * self.b) ** 2).prod(axis=1)
        sigma, self.r = np.geomspace(0.01, 100, 150) * y.std(), r
        fitted = self.b @ X.T
        misfit = y @ y / sigma**2 - 2 * np.outer(fitted @ y, 1 / sigma) + (fitted**2).sum(axis=1)[:, None]
        likelihood = area[:, None] * sigma ** (1.0 - len(y)) * np.exp(-misfit / 2)
        self.over_sigma = [likelihood @ sigma**power for power in range(3)]

    def moments(self, lam):
        """The marginal likelihood, and it times the means of sigma, coef and coef squared."""
        z = lam * self.b
        prior = np.prod(lam * np.exp(-self.r * np.abs(z) - (1 - self.r) * z**2 / 2), axis=1)
        mass, first, second = (prior * each for each in self.over_sigma)
        return np.hstack([mass.sum(), first.sum(), first @ self.b, second @ self.b**2])


def assert_mean(draws, expected):
    error = draws.std(axis=(0, 1)) / np.sqrt(diagnose(draws)[1])
    np.testing.assert_array_less(np.abs(draws.mean(axis=(0, 1)) - expected), 4 * error)


@pytest.mark.filterwarnings("ignore:X fits y exactly")
@parametrize_with_checks([BayesianLasso()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("lam", [1.7, "hyperprior"])
def test_matches_numerical_integration(prior, p, lam):
    X, y = draw(9, p)
    options = {"prior": prior, "l1_ratio": 0.3, "hyperprior": (2, 0.7), "n_draws": 10_000, "random_state": 0}
    model, grid = BayesianLasso(lam, **options).fit(X, y), Quadrature(X, y, PRIORS[prior])
    if lam == "hyperprior":
        lams = np.geomspace(0.02, 8, 50)
        weighted = np.array([grid.moments(lam) * lam**4 * np.exp(-0.7 * lam**2) for lam in lams])
        assert_mean(model.lam_draws_, np.average(lams, weights=weighted[:, 0]))
        moments = weighted.sum(axis=0)
    else:
        moments = grid.moments(lam)
    sigma, mean, square = np.split(moments[1:] / moments[0], [1, 1 + p])
    assert_mean(model.sigma_draws_, sigma)
    assert_mean(model.coef_draws_, mean)
    assert_mean(model.coef_draws_**2, square)


@pytest.mark.parametrize("prior", PRIORS)
def test_marginal_lam_maximises_the_integrated_likelihood(prior):
    X, y = draw(14, 2)
    grid = Quadrature(X, y, PRIORS[prior])
    best = optimize.minimize_scalar(lambda lam: -np.log(grid.moments(lam)[0]), bounds=(0.1, 10)).x
    model = BayesianLasso("marginal", prior=prior, l1_ratio=0.3, n_draws=4000, random_state=0).fit(X, y)
    assert model.lam_ == pytest.approx(best, rel=0.02)


def test_wide_gaussian_posterior_and_predictive_are_the_conjugate_ones():
    X, y = draw(15, 40)
    new = draw(3, 40, seed=1)[0]
    model = BayesianLasso(2.0, prior="gaussian", n_draws=5000, random_state=0).fit(X, y)
    ridge, centred = Ridge(4.0).fit(X, y), X - X.mean(axis=0)
    assert_mean(model.coef_draws_, ridge.coef_)
    assert_mean(model.intercept_draws_, ridge.intercept_)
    covariance = np.linalg.inv(centred.T @ centred + 4 * np.eye(40))
    scale = np.sqrt((y - y.mean()) @ (y - ridge.predict(X)) / 14) * special.stdtrit(14, [0.05, 0.95])
    credible = ridge.coef_[:, None] + np.outer(np.sqrt(covariance.diagonal()), scale)
    np.testing.assert_allclose(model.credible_interval(0.9), credible, atol=0.03 * np.ptp(credible[0]))
    shifted = new - X.mean(axis=0)
    spread = np.sqrt(1 + 1 / 15 + np.sum(shifted @ covariance * shifted, axis=1))
    predictive = ridge.predict(new)[:, None] + np.outer(spread, scale)
    np.testing.assert_allclose(model.predictive_interval(new, 0.9), predictive, atol=0.02 * np.ptp(predictive[0]))


def test_wide_laplace_posterior_matches_importance_sampling_from_the_prior():
    X, y = draw(6, 9)
    model = BayesianLasso(4.0, n_draws=5000, random_state=0).fit(X, y)
    b = np.random.default_rng(0).laplace(scale=1 / 4, size=(200_000, 9))
    fitted, y = b @ (X - X.mean(axis=0)).T, y - y.mean()
    linear, square = fitted @ y, (fitted**2).sum(axis=1)

    def weight(sigma):
        return sigma**-6 * np.exp(-(y @ y / sigma**2 - 2 * linear / sigma + square) / 2)

    sigmas = np.geomspace(0.1, 50, 60)
    sums = [np.append(w.sum(), sigma * w @ b) for sigma in sigmas for w in [weight(sigma)]]
    moments = integrate.trapezoid(sums, sigmas, axis=0)
    np.testing.assert_allclose(model.coef_, moments[1:] / moments[0], atol=0.02)


def test_published_diabetes_figures(shared):
    published = json.loads((shared / "data/regression/published.json").read_text())
    data = np.load(shared / "data/regression/diabetes.npz")
    marginal = BayesianLasso("marginal", random_state=0).fit(data["X"], data["y"])
    drawn = BayesianLasso(hyperprior=(1, 1.78), n_draws=5000, random_state=0).fit(data["X"], data["y"])
    ours = {"lambda": marginal.lam_, "lambda_median": drawn.lam_}
    ours["lambda_interval_95"] = np.quantile(drawn.lam_draws_, [0.025, 0.975])
    for source in (published[f"park_casella_2008_{name}"] for name in ("marginal_likelihood", "hyperprior")):
        for name, value in source["published"].items():
            np.testing.assert_allclose(ours[name], value, atol=source["abs_tol"][name], rtol=0)


def test_draws_follow_the_seed_and_not_the_threads_or_the_units():
    X, y = draw(30, 4)
    expected = BayesianLasso(random_state=0).fit(X, y).coef_draws_
    np.testing.assert_array_equal(BayesianLasso(random_state=0, n_jobs=2).fit(X, y).coef_draws_, expected)
    assert not np.allclose(BayesianLasso(random_state=1).fit(X, y).coef_draws_, expected)
    assert not np.allclose(expected[0], expected[1])
    rescaled = BayesianLasso(random_state=0).fit(X * 1e8, y * 1e-8)
    np.testing.assert_allclose(rescaled.coef_draws_ * 1e16, expected, atol=1e-6)
    scales = np.array([1e-8, 1, 5, 1e8])
    plain, scaled = (BayesianLasso(standardize=True, random_state=0).fit(x, y) for x in (X, X * scales))
    np.testing.assert_allclose(scaled.coef_ * scales, plain.coef_, atol=1e-6)


def test_degenerate_data():
    X, y = draw(20, 3)
    constant = BayesianLasso(random_state=0).fit(X, np.full(20, 0.1))
    assert not constant.coef_draws_.any()
    np.testing.assert_allclose(constant.predictive_interval(X), 0.1)
    with pytest.warns(UserWarning, match="fits y exactly"):
        exact = BayesianLasso(random_state=0).fit(X, X @ [1, 0, -2])
    np.testing.assert_allclose(exact.coef_, [1, 0, -2], atol=1e-9)
    X[:, 1], X[:, 2] = 0.1, X[:, 0]
    model = BayesianLasso(random_state=0).fit(X, y)
    assert not model.coef_draws_[:, :, 1].any()
    assert_mean(model.coef_draws_[:, :, 0] - model.coef_draws_[:, :, 2], 0)
    assert BayesianLasso(random_state=0).fit(X[:, [1]], y).intercept_ == pytest.approx(y.mean())


def test_marginal_likelihood_without_a_maximum_is_reported():
    X, y = draw(30, 3)
    with pytest.warns(UserWarning, match="no sign of any effect"):
        BayesianLasso("marginal", random_state=0).fit(X, y - Ridge(0).fit(X, y).predict(X))


def test_short_chains_warn():
    with pytest.warns(ConvergenceWarning, match="Raise n_draws"):
        assert not BayesianLasso(n_draws=20, n_warmup=0, random_state=0).fit(*draw(20, 3)).converged_


@arviz_warns_on_import
def test_diagnostics_match_arviz():
    arviz = pytest.importorskip("arviz")
    noise = np.random.default_rng(0).standard_t(3, (4, 2001))
    sticky = signal.lfilter([1], [1, -0.8], noise)
    for draws in (noise, sticky, noise * [[1], [1], [1], [3]], noise + np.linspace(0, 2, 2001)):
        r_hat, ess = diagnose(draws)
        assert r_hat == pytest.approx(float(arviz.rhat(draws)), abs=1e-4)
        assert ess == pytest.approx(float(arviz.ess(draws)), rel=0.03)


def test_one_chain_that_drifts_is_caught():
    """ArviZ gives NaN for a single chain, though its two halves can be compared."""
    noise = np.random.default_rng(0).normal(size=(1, 1000))
    assert diagnose(noise)[0] < 1.01 < 1.2 < diagnose(noise + np.linspace(0, 3, 1000))[0]


@arviz_warns_on_import
def test_export_table_and_plot_carry_the_names():
    arviz = pytest.importorskip("arviz")
    X, y = draw(30, 2)
    model = BayesianLasso(1.0, random_state=0).fit(pd.DataFrame(X, columns=["dose", "age"]), y)
    exported = model.to_arviz()
    np.testing.assert_array_equal(exported.posterior["coef"].sel(feature="age"), model.coef_draws_[:, :, 1])
    assert set(arviz.summary(exported).index) == {"coef[dose]", "coef[age]", "intercept", "sigma"}
    assert model.summary().loc["dose", "lower"] > 0
    assert [label.get_text() for label in model.plot(Figure().subplots()).get_yticklabels()] == [
        "dose",
        "age",
    ]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_the_chains_after_the_batch_in_hand(monkeypatch, n_jobs):
    batches, sweep = [], gibbs.sweep

    def interrupted(*arguments):
        batches.append(len(arguments[-2]))
        if len(batches) == 1:
            _thread.interrupt_main()
        return sweep(*arguments)

    monkeypatch.setattr(gibbs, "sweep", interrupted)
    with pytest.raises(KeyboardInterrupt):
        BayesianLasso(n_warmup=100_000, n_jobs=n_jobs).fit(*draw(100, 200))
    assert sum(batches) < 5000


@pytest.mark.parametrize("options", [{"lam": 0}, {"prior": "t"}, {"hyperprior": (0, 1)}, {"hyperprior": (1,)}])
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BayesianLasso(**options).fit(*draw(10, 2))


def test_weights_must_be_counts():
    with pytest.raises(ValueError, match="whole numbers"):
        BayesianLasso().fit(*draw(10, 2), sample_weight=np.full(10, 0.1))
