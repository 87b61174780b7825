"""The losses for amounts, counts, outliers and survival, against their formulas and CVXPY."""

import itertools

import numpy as np
import pytest
from scipy import stats

import soslasso as sl
from soslasso.losses import Gamma, Huber, NegativeBinomial, Quantile, Tweedie
from soslasso.losses.evaluate import evaluate
from soslasso.penalties import L1, MCP, SCAD, SOS, Lq
from tests.outcomes import OUTCOMES, outcome, outcome_case, terms
from tests.reference import CONVEX, STORAGES
from tests.solvers import hostile
from tests.solvers.test_answers import data, dense

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
GRID = {"n_alphas": 5, "alpha_min_ratio": 0.05}
CROSSED = list(itertools.product(OUTCOMES, CONVEX, (1, 2)))


def check(case, fits, index=-1):
    """Every fit's gap is true, and those that claim to have converged have."""
    optimum, scale = case.optimum(fits[0].alphas[index]), fits[0].null_objective - hostile.saturated_loss(case)
    for fit in fits:
        assert optimum - 1e-7 * scale <= fit.objective[index] <= optimum + fit.gap[index] + 1e-7 * scale
        assert not fit.converged[index] or fit.gap[index] <= 1e-6 * scale
    assert case.objective(fits[0], index) == pytest.approx(fits[0].objective[index], abs=1e-6 * scale)


@pytest.mark.parametrize(("name", "kind", "n_tasks"), CROSSED)
def test_objectives_match_cvxpy_in_every_storage(name, kind, n_tasks):
    seed = CROSSED.index((name, kind, n_tasks))
    options = {"standardize": seed % 3 == 0, "fit_intercept": seed % 5 > 0} | (
        {"bounds": (0, np.inf)} if seed % 7 == 0 else {}
    )
    case = outcome_case(seed, name, kind, n_tasks, weighted=n_tasks > 1, **options)
    fits = [case.fit(storage, **GRID) for storage in STORAGES]
    stopped = [case.fit(**GRID, **short, warn=False) for short in ({"max_iter": 1}, {"solver": "ista", "max_iter": 9})]
    check(case, fits + stopped, -1 - seed % 2)


@pytest.mark.parametrize("name", OUTCOMES)
@pytest.mark.parametrize("penalty", [MCP(8), SCAD(8), Lq()], ids=repr)
def test_nonconvex_fits_are_stationary(name, penalty):
    case = outcome_case(1, name, "l1")
    case.penalty = penalty
    assert hostile.audit(case, case.fit(fractions=[0.4])) == "stationary"


@pytest.mark.parametrize("name", OUTCOMES)
@pytest.mark.parametrize("spread", [0.5, 4])
def test_rows_match_their_formulas(name, spread):
    rng = np.random.default_rng(0)
    for _ in range(10):
        (loss, (y,)), margin = outcome(rng, name, [rng.normal(size=40)]), spread * rng.normal(size=40)
        weight = rng.dirichlet(np.ones(40))
        value, local = evaluate(loss.on_rows(np.asarray(y), weight), margin)
        above, least, pull, _ = terms(loss, y, margin, weight)
        assert value == pytest.approx(above, rel=1e-11)
        assert loss.saturated(loss.coded(np.asarray(y), 1), weight) == pytest.approx(least, rel=1e-11)
        np.testing.assert_allclose(local.residual, pull, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("penalty", [L1(), SOS(np.arange(30) // 3)], ids=["l1", "sos"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e9, 0), (1, 1e6)])
def test_default_parameters_follow_the_units_of_y(loss, penalty, scale, shift):
    X, y = data(50, 30)
    fit, other = (sl.path(X, own, penalty, loss, tol=1e-9, **GRID) for own in (y, scale * y + shift))
    np.testing.assert_allclose(dense(other) / scale, dense(fit), atol=1e-4)


def test_mcps_default_gamma_follows_the_units_of_a_quantile():
    X, y = data(80, 10)
    fit, other = (sl.path(X, scale * y, "mcp", "quantile", **GRID) for scale in (1, 1000))
    np.testing.assert_allclose(dense(other) / 1000, dense(fit), atol=1e-3)


@pytest.mark.parametrize(
    ("loss", "name"), [(Huber(), "delta"), (Quantile(), "bandwidth"), (NegativeBinomial(), "theta")], ids=repr
)
def test_parameters_come_from_the_training_rows_and_their_weights(loss, name):
    rng = np.random.default_rng(0)
    X, y, counts = rng.normal(size=(60, 4)), rng.negative_binomial(2, 0.1, 60), rng.integers(4, size=60)
    weighted = sl.path(X, np.where(counts, y, 10**6), loss=loss, sample_weight=counts, **GRID)
    repeated = sl.path(X.repeat(counts, axis=0), y.repeat(counts), loss=loss, **GRID)
    assert getattr(weighted.fitted_loss, name) == pytest.approx(getattr(repeated.fitted_loss, name))
    assert getattr(loss, name) is None

    folds = [(np.arange(40), np.arange(40, 60)), (np.arange(20, 60), np.arange(20))]
    model = sl.SparseRegressorCV(loss=loss, alphas=weighted.alphas, cv=folds, tol=1e-10).fit(X, y)
    fit = sl.path(X[:40], y[:40], loss=loss, alphas=weighted.alphas, tol=1e-10)
    expected = [terms(fit.fitted_loss, y[40:], margin, np.full(20, 1 / 20))[0] for margin in fit.predict(X[40:]).T]
    np.testing.assert_allclose(model.cv_loss_[0], expected, rtol=1e-4)


def test_default_parameters_recover_those_of_the_noise():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(40_000, 1)), rng.uniform(0.5, 5, 40_000)
    counts = rng.poisson(rng.gamma(3, exposure / 3))
    model = sl.SparseRegressor(loss="negative-binomial").fit(X, counts, offset=np.log(exposure))
    assert model.loss_.theta == pytest.approx(3, rel=0.06)
    assert sl.SparseRegressor(loss="negative-binomial").fit(X, counts.clip(0, 1)).loss_.theta > 1e5
    assert sl.SparseRegressor(loss="huber").fit(X, 2 * X[::-1, 0]).loss_.delta == pytest.approx(2.69, rel=0.02)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_a_quantile_has_that_share_of_y_below_it(q):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 5))
    y = 300 * X[:, 0] + 100 * rng.exponential(size=4000)
    model = sl.SparseRegressorCV(loss=Quantile(q), n_alphas=20).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(q, abs=0.015)


def test_default_parameters_measure_the_noise_and_not_the_signal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 20))
    huber = sl.SparseRegressor(loss="huber").fit(X, 30 * X[:, 0] + rng.normal(size=5000))
    assert huber.loss_.delta == pytest.approx(1.345, rel=0.06)
    counts = sl.SparseRegressor(loss="negative-binomial").fit(X, rng.poisson(rng.gamma(3, np.exp(1 + X[:, 0]) / 3)))
    assert counts.loss_.theta == pytest.approx(3, rel=0.2)


def test_an_exact_fit_leaves_a_bandwidth_that_can_be_solved():
    X = np.random.default_rng(0).normal(size=(200, 10))
    assert sl.path(X, X[:, 0], loss="quantile").converged.all()
    assert sl.SparseRegressorCV(loss="quantile").fit(X, np.maximum(X[:, 0] - 0.5, 0)).cv_converged_.all()


def test_outliers_move_hubers_fit_far_less_than_least_squares():
    X, y = data(100, 5)
    spoilt = y + 1e4 * (np.arange(100) < 5)
    clean, huber, squared = (
        sl.SparseRegressor(alpha=0, loss=loss).fit(X, own).coef_
        for own, loss in [(y, "huber"), (spoilt, "huber"), (spoilt, "squared")]
    )
    assert np.abs(huber - clean).max() < 0.3 and np.abs(squared - clean).max() > 50


@pytest.mark.parametrize("loss", OUTCOMES[:-1])
@pytest.mark.parametrize("level", [0, 3])
def test_a_constant_outcome_gives_the_empty_model(loss, level):
    X, y = data(30, 5)[0], np.full(30, level + (loss == "gamma"))
    model = sl.SparseRegressor(alpha=1e-6, loss=loss).fit(X, y)
    assert model.converged_ and not model.coef_.any()
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)


def test_the_negative_binomials_aic_is_from_its_likelihood():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5))
    y = rng.poisson(rng.gamma(2, np.exp(X[:, 0])))
    model = sl.SparseRegressorIC(loss=NegativeBinomial(2), criterion="aic", n_alphas=10, tol=1e-12).fit(X, y)
    expected = -2 * stats.nbinom.logpmf(y, 2, 2 / (2 + model.predict(X))).sum() + 2 * np.count_nonzero(model.coef_)
    assert model.aic_.min() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (sl.SparseRegressor(loss=Gamma()), [1, 2, 0, 4], "y contains 0 at index 2; the Gamma loss"),
        (sl.SparseRegressor(loss="tweedie"), [1, -2, 0, 4], "y contains -2 at index 1"),
        (sl.SparseRegressor(loss="negative-binomial"), [1, 2, 0, -4], "y contains -4 at index 3"),
        (sl.SparseRegressor(loss=Tweedie(2)), [1, 2, 3, 4], "Tweedie's power"),
        (sl.SparseRegressor(loss=Quantile(50)), [1, 2, 3, 4], "Quantile's q"),
        (sl.SparseRegressor(loss=Huber(0)), [1, 2, 3, 4], "Huber's delta"),
        (sl.SparseRegressor(loss="cox"), [1, 2, 3, 4], "use SparseCox"),
        (sl.SparseRegressorIC(loss="huber"), [1, 2, 3, 4], "no likelihood for AIC or BIC"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), y)
