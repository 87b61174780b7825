"""Fits whose answers are known, and the traps that other solvers fall into."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from soslasso import Proximal, Sets, path
from soslasso.penalties import L1, L1L2, MCP, SCAD, SOS, Lq
from tests.reference import LOSSES, correlated, random_case, response


def data(n, p, rho=0.5, loss="squared", noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = correlated(rng, n, p, rho)
    return X, response(rng, X, loss, noise)


def dense(fit):
    return fit.coef.toarray()


def test_column_order_does_not_matter():
    X, y = data(100, 30, rho=0.99)
    order = np.random.default_rng(1).permutation(30)
    np.testing.assert_allclose(dense(path(X[:, order], y)), dense(path(X, y))[:, order], atol=1e-8)


@pytest.mark.parametrize("fraction", [1e-5, 1e-12])
def test_a_tiny_alpha_recovers_a_noise_free_truth(fraction):
    X, truth = np.random.default_rng(0).normal(size=(60, 120)), np.append([3, -2, 1, 4, -1], np.zeros(115))
    np.testing.assert_allclose(dense(path(X, X @ truth, fractions=[fraction]))[0], truth, atol=10 * fraction)


@pytest.mark.parametrize("penalty", [L1(), SOS(np.arange(300) // 5), MCP()])
def test_too_few_iterations_give_every_result_and_one_warning(penalty):
    X, y = data(60, 300, rho=0.95, loss="logistic", noise=2)
    with pytest.warns(ConvergenceWarning, match=r"of \d\.\d\de-\d\d, where tol=1e-09.*max_iter=1") as caught:
        fit = path(X, y, penalty, "logistic", max_iter=1, tol=1e-9)
    assert len(caught) == 1
    assert len(fit.converged) == fit.coef.shape[0] == 100 and not fit.converged.all()
    assert (fit.converged == (fit.error <= 1e-9)).all()
    assert (fit.status == np.where(fit.converged, "converged", "max_iter")).all()
    if penalty.convex:
        assert (fit.objective - fit.gap <= path(X, y, penalty, "logistic").objective + 1e-14).all()


@pytest.mark.parametrize("make", [L1, lambda d=None: SOS(np.arange(20) // 4, 0.5, d), lambda d=None: MCP(3, d)])
def test_no_penalty_is_least_squares(make):
    X, y = data(100, 20)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(100)]), y)[0]
    for fit in path(X, y, make(), alphas=[0.1, 0]), path(X, y, make(np.zeros(20)), alphas=[1]):
        np.testing.assert_allclose(np.append(dense(fit)[-1], fit.intercept[-1]), expected, atol=1e-7)
        assert fit.converged.all() and np.isnan(fit.gap[-1])


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("kind", ["l1", "l1l2", "sos"])
def test_a_warm_start_gives_the_cold_answer(loss, kind):
    case = random_case(1, loss, kind, 2, weighted=True, standardize=True)
    cold, other = case.fit(fractions=[0.2]), case.fit(fractions=[0.03])
    for start in other, cold:
        warm = case.fit(alphas=cold.alphas, coef_init=start.coef)
        np.testing.assert_allclose(dense(warm), dense(cold), atol=1e-5)
        np.testing.assert_allclose(warm.intercept, cold.intercept, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
@pytest.mark.parametrize("penalty", [L1(), SOS(np.arange(80) // 4), MCP()])
def test_units_of_y_scale_the_coefficients(scale, penalty):
    X, y = data(40, 80)
    fit = path(X, y, penalty, n_alphas=10, alpha_min_ratio=0.05)
    scaled = path(X, scale * y, penalty, alphas=scale * fit.alphas)
    np.testing.assert_allclose(dense(scaled) / scale, dense(fit), atol=1e-6)


@pytest.mark.parametrize("penalty", [MCP(), SCAD(), Lq()])
@pytest.mark.parametrize(("n", "p", "n_alphas"), [(50, 200, 100), (50, 200, 17), (100, 3000, 17)])
def test_a_nonconvex_fit_at_one_alpha_is_the_paths(penalty, n, p, n_alphas):
    X, y = data(n, p, rho=0.8, noise=1)
    fit = path(X, y, penalty, n_alphas=n_alphas)
    for index in n_alphas // 3, 2 * n_alphas // 3, n_alphas - 1:
        single = path(X, y, penalty, alphas=[fit.alphas[index]])
        np.testing.assert_allclose(dense(single)[0], dense(fit)[index], atol=1e-4)


@pytest.mark.parametrize("penalty", [MCP(), SCAD()])
def test_folded_concave_penalties_return_the_oracle(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 400))
    y = X[:, :4] @ [3, -4, 5, 3] + 0.3 * rng.normal(size=150)
    oracle = np.linalg.lstsq(np.column_stack([X[:, :4], np.ones(150)]), y)[0][:4]
    np.testing.assert_allclose(dense(path(X, y, penalty, alphas=[0.3]))[0], np.append(oracle, np.zeros(396)), atol=1e-6)


@pytest.mark.parametrize("penalty", [L1(), SOS(np.arange(10) // 2), MCP()])
def test_separable_classes_end_with_finite_coefficients(penalty):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 10)) + 20 * y[:, None]
    fit = path(X, y, penalty, "logistic", alpha_min_ratio=1e-7)
    assert np.isfinite(fit.coef.data).all() and fit.converged.all() and fit.n_iter.max() < 100


def test_given_alphas_keep_their_order_and_repeats():
    X, y = data(30, 50)
    fit, falling = path(X, y, alphas=[0.1, 5, 0.01, 0.1]), path(X, y, alphas=[5, 0.1, 0.01])
    assert fit.alphas.tolist() == [0.1, 5, 0.01, 0.1]
    np.testing.assert_allclose(dense(fit), dense(falling)[[1, 0, 2, 1]], atol=1e-10)


@pytest.mark.parametrize("kind", ["l1", "l1l2", "group", "sos"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "multinomial"])
def test_the_grid_starts_where_the_first_penalised_coefficient_enters(kind, loss):
    case = random_case(4, loss, kind, 2, weighted=True)
    fit = case.fit(fractions=[1, 0.999])
    top, below = np.count_nonzero(dense(fit)[:, case.penalty.weights > 0], axis=1)
    assert top == 0 < below and fit.alphas[0] == fit.alpha_max


def test_the_grids_ends():
    (wide, y), (tall, tall_y) = data(20, 30), data(30, 20)
    for fit, ratio in (path(wide, y), 0.01), (path(tall, tall_y), 1e-4):
        np.testing.assert_allclose(fit.alphas, np.geomspace(1, ratio, 100) * fit.alphas[0])
    squares = np.linalg.svd(wide - wide.mean(axis=0), compute_uv=False)[:19] ** 2 / 20
    np.testing.assert_allclose(path(wide, y, L1L2(0)).alphas[[0, -1]], squares[[0, -1]])


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_sos_at_ratio_one_is_a_lasso_for_each_task(loss):
    case = random_case(0, loss, "sos", 3)
    case.penalty.l1_ratio = 1
    fit = case.fit(fractions=[0.1])
    for X, y, coef in zip(case.Xs, case.ys, fit.task_coef(), strict=True):
        np.testing.assert_allclose(coef, dense(path(X, y, loss=loss, alphas=fit.alphas))[0], atol=1e-6)


def test_an_active_set_keeps_exact_zeros_inside():
    X, y = data(60, 100)
    sets = Sets.from_lists([range(start, start + 20) for start in range(0, 81, 10)], n_features=100)
    fit = path(X, y, SOS(sets, 0.5), fractions=[0.6])
    assert fit.active_sets().tolist() == [0]  # set 1 overlaps it, but has no share
    assert 0 < np.count_nonzero(dense(fit)[0, :20]) < 20 and not dense(fit)[0, 20:].any()


def test_ista_and_fista_meet_their_textbook_rates():
    X, y = data(60, 120, rho=0.9)
    best = path(X, y, fractions=[0.01])
    scale = np.linalg.norm(X - X.mean(axis=0), 2) ** 2 / 60 * (dense(best) ** 2).sum()
    k, excess = np.arange(1, 301), {}
    for accelerated in False, True:
        solver = Proximal(accelerated, backtracking=False, restart=False)
        fit = path(X, y, alphas=best.alphas, solver=solver, max_iter=300, warn=False)
        assert fit.history[0][0] == pytest.approx(y.var() / 2)
        excess[accelerated] = fit.history[0][1:] - best.objective[0]
    assert (np.diff(excess[False]) <= 0).all() and (excess[False] <= scale / (2 * k)).all()
    assert (excess[True] <= 2 * scale / (k + 1) ** 2).all() and excess[True][-1] < excess[False][-1] / 100


def test_restarts_speed_fista_up():
    X, y = data(100, 30, rho=0.9)
    counts = [path(X, y, fractions=[0.01], solver=Proximal(restart=restart)).n_iter[0] for restart in (True, False)]
    assert counts[0] < counts[1]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("mean", [0.5, 1e4])
@pytest.mark.parametrize("order", "CF")
def test_a_tall_task_gives_the_same_fit_from_its_gram_matrix(order, mean, intercept, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.array(rng.normal(size=(6001, 12)) + mean, order=order)
    y = X[:, :4] @ rng.normal(size=(4, 2)) + rng.normal(size=(6001, 2))
    monkeypatch.setattr("soslasso.data.compress._WORK_PER_CALL", 144 * 2500)
    fit = path(X, y, n_alphas=20, fit_intercept=intercept)
    monkeypatch.setattr("soslasso.solvers.regression.worth_compressing", lambda *sizes: False)
    direct = path(X, y, alphas=fit.alphas, fit_intercept=intercept)
    np.testing.assert_allclose(fit.objective, direct.objective, rtol=1e-9)
    np.testing.assert_allclose(fit.predict(X[:50]), direct.predict(X[:50]), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", ["l1", "sos"])
@pytest.mark.parametrize(("storage", "solver"), [("dense", "auto"), ("csr", "auto"), ("csr", "ista")])
@pytest.mark.parametrize("weighted", [False, True])
def test_restarting_at_the_optimum_moves_nothing(loss, kind, storage, solver, weighted):
    case = random_case(2, loss, kind, 2, weighted)
    best = case.fit(fractions=[0.2], tol=1e-9)
    again = case.fit(storage, alphas=best.alphas, coef_init=best.coef, solver=solver, max_iter=1, warn=False)
    np.testing.assert_allclose(dense(again), dense(best), atol=1e-6)
    np.testing.assert_allclose(again.intercept, best.intercept, atol=1e-6)


def test_only_a_single_alpha_is_polished_unless_asked():
    X, y = data(60, 100, loss="logistic", noise=2)

    def worst_error(fractions, **options):
        return path(X, y, SOS(np.arange(100) // 5), "logistic", fractions=fractions, tol=1e-3, **options).error.max()

    assert worst_error([0.1]) <= 1e-9 < worst_error([0.1], polish=False) <= 1e-3
    for fractions in [0.3, 0.1], [0.5, 0.3, 0.2, 0.1]:
        assert worst_error(fractions, polish=True) <= 1e-9 < worst_error(fractions) <= 1e-3


@pytest.mark.parametrize("loss", LOSSES)
def test_a_wild_start_does_a_convex_fit_no_harm(loss):
    X, y = data(50, 80, loss=loss)
    cold = path(X + 1, y, loss=loss, fractions=[0.1])
    start = 1e4 * np.random.default_rng(0).normal(size=cold.coef.shape[1])
    warm = path(X + 1, y, loss=loss, alphas=cold.alphas, coef_init=start)
    np.testing.assert_allclose(warm.objective, cold.objective, rtol=1e-10)
