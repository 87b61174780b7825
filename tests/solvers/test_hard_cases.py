"""Shapes and data that break simple solvers, and the routes that only large problems take."""

import numpy as np
import pytest
from scipy import sparse

from soslasso import Sets, path
from soslasso.penalties import L1, L1L2, SOS, Group
from soslasso.solvers import basis_pursuit, constrained_lasso
from tests.reference import STORAGES, Case, correlated, response
from tests.solvers.optimality import assert_path_is_optimal
from tests.solvers.test_answers import data, dense

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def assert_optimal(X, y, penalty, loss="squared", **grid):
    case = Case([X], [y], loss, penalty)
    fit = case.fit(**grid)
    assert fit.converged.all()
    assert fit.objective[-1] == pytest.approx(case.optimum(fit.alphas[-1]), rel=2e-6, abs=1e-9)
    return fit


def assert_meets_optimality_conditions(X, y, fit, ratio=1.0, group_size=1):
    """On every column and at every alpha, from nothing but the returned coefficients."""
    margin = fit.predict(X)
    mean = margin if fit.loss == "squared" else 1 / (1 + np.exp(-margin))
    pull = (X.T @ (y[:, None] - mean)).T / len(y) / fit.alphas[:, None] - (1 - ratio) * dense(fit)
    pull, w = (own.reshape(len(fit.alphas), -1, group_size) for own in (pull / np.sqrt(group_size), dense(fit)))
    norms = np.linalg.norm(w, axis=2)
    assert np.linalg.norm(pull, axis=2).max() < ratio + 1e-3
    assert np.abs(pull[norms > 0] - ratio * w[norms > 0] / norms[norms > 0, None]).max() < 1e-3


def test_the_support_reaches_n_on_a_coarse_grid():
    fit = assert_optimal(*data(20, 200, noise=2), L1(), n_alphas=3, alpha_min_ratio=1e-4)
    assert fit.coef[[-1]].nnz == 19


def test_x_scaled_down():
    X, y = data(40, 80)
    np.testing.assert_allclose(dense(path(1e-5 * X, y)) * 1e-5, dense(path(X, y)), atol=1e-8)


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("awkward", [False, True])
def test_tall_with_duplicate_and_constant_columns(noise, awkward):
    X, y = data(3000, 12, noise=noise)
    if awkward:
        X[:, 5], X[:, 6], X[:, 7] = X[:, 0], 3, X[:, 1] - X[:, 2]
    assert_meets_optimality_conditions(X, y, path(X, y))


@pytest.mark.parametrize("ratio", [0, 0.5, 0.99, 0.999999])
def test_sos_with_nearly_separable_classes_and_uneven_scales(ratio):
    X, y = data(40, 60, loss="logistic", noise=0.01)
    X = X * np.geomspace(0.01, 100, 60)[np.random.default_rng(0).permutation(60)]
    sets = Sets.from_lists([range(start, start + 10) for start in range(0, 51, 5)], n_features=60)
    assert_optimal(X, y, SOS(sets, ratio), "logistic", n_alphas=20, alpha_min_ratio=1e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("shape", [(15_000, 27), (90, 50_000), (300, 3000)])
def test_group_lasso_in_every_shape(shape, loss):
    X, y = data(*shape, loss=loss, noise=1.5)
    size = 3 if shape[1] == 27 else 5
    fit = path(X, y, Group(np.arange(shape[1]) // size), loss, n_alphas=20, alpha_min_ratio=0.05, tol=1e-9)
    assert_meets_optimality_conditions(X, y, fit, group_size=size)


@pytest.mark.parametrize("ratio", [0, 0.5, 0.9, 1])
def test_sos_on_very_wide_subjects(ratio):
    rng = np.random.default_rng(0)
    Xs = [rng.standard_normal((90, 50_000), dtype=np.float32) for _ in range(2)]
    sets = Sets.from_coordinates([np.arange(50_000.0)] * 2, diameter=40, overlap=20, shape="cube")
    ys = [X[:, 100:110].sum(axis=1) > 0 for X in Xs]
    case = Case(Xs, ys, "logistic", SOS(sets, ratio))
    assert_path_is_optimal(case, case.fit("float32", n_alphas=10, alpha_min_ratio=0.1), every=3)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("storage", ["dense", "fortran", "float32"])
@pytest.mark.parametrize("ratio", [1, 0.5, 0.01])
def test_screening_loses_no_column(loss, storage, ratio):
    X, y = data(101, 20_000, rho=0.8, loss=loss)
    X = STORAGES[storage](X * np.random.default_rng(1).uniform(0.3, 2, 20_000))
    assert_meets_optimality_conditions(X, y, path(X, y, L1L2(ratio), loss, n_alphas=40, tol=1e-10), ratio)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_support_too_large_to_factor(loss):
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 8000), density=0.002, rng=rng, format="csr")
    y = X @ rng.normal(size=8000) + rng.normal(size=4000)
    y = y if loss == "squared" else (y > 0).astype(float)
    fit = path(X, y, loss=loss, n_alphas=10, alpha_min_ratio=0.05, tol=1e-9)
    assert fit.coef[[-1]].nnz > 2000
    assert_meets_optimality_conditions(X, y, fit)


@pytest.mark.parametrize("storage", ["dense", "csr"])
@pytest.mark.parametrize("shape", [(30, 100), (71, 2000), (100, 10)])
def test_bounds_at_the_far_end_give_the_least_squares_fit_of_least_norm(shape, storage):
    rng = np.random.default_rng(0)
    X = correlated(rng, *shape, 0.9) + 10
    y = response(rng, X, "squared")
    least = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    rss = np.sum((y - y.mean() - (X - X.mean(axis=0)) @ least) ** 2)
    near = path(X, y, fractions=[1e-9])
    stored = STORAGES[storage](X)
    for fit in constrained_lasso(stored, y, 1e6), basis_pursuit(stored, y, rss), basis_pursuit(stored, y, rss + 1e-27):
        np.testing.assert_allclose(dense(fit), dense(near), atol=1e-5)
        assert fit.converged[0]


def test_exposures_of_very_different_sizes_do_not_pass_for_convergence():
    X, y = data(50, 20, loss="poisson")
    offset = np.append(np.zeros(45), np.full(5, -400.0))
    y[45:] = 0
    fit = path(X, y, loss="poisson", offset=offset, n_alphas=5)
    expected = path(X[:45], y[:45], loss="poisson", alphas=fit.alphas * 50 / 45)
    assert (fit.gap <= 1e-6 * np.abs(fit.null_objective)).all()
    np.testing.assert_allclose(dense(fit), dense(expected), atol=1e-3)
