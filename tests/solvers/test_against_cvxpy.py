import itertools

import numpy as np
import pytest

from soslasso import Sets
from soslasso.penalties import SOS, Group
from soslasso.solvers import Proximal
from soslasso.solvers.walk import Walk
from tests.reference import CONVEX, LOSSES, STORAGES, Case, correlated, random_case, random_penalty, response

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

CROSSED = list(itertools.product(LOSSES, CONVEX, (1, 3), (False, True), (True, False)))


def check(case, fit):
    assert fit.converged.all()
    for index in (1, len(fit.alphas) - 1):
        optimum = case.optimum(fit.alphas[index])
        scale = max(abs(optimum), 1 if case.loss == "poisson" else 0)
        assert abs(fit.objective[index] - optimum) <= 1e-6 * scale
        assert fit.objective[index] - fit.gap[index] <= optimum + 1e-8 * scale  # CVXPY's own error
    assert abs(case.objective(fit, index) - fit.objective[index]) <= fit.gap[index] + 1e-8 * scale


@pytest.mark.parametrize(("loss", "kind", "n_tasks", "weighted", "intercept"), CROSSED)
def test_objectives_match_in_every_storage(loss, kind, n_tasks, weighted, intercept):
    seed = CROSSED.index((loss, kind, n_tasks, weighted, intercept))
    case = random_case(seed, loss, kind, n_tasks, weighted, fit_intercept=intercept, standardize=seed % 3 == 0)
    fits = [case.fit(storage, n_alphas=6, alpha_min_ratio=0.02) for storage in STORAGES]
    check(case, fits[seed % len(fits)])
    for fit in fits:
        assert fit.converged.all()
        np.testing.assert_allclose(fit.alphas, fits[0].alphas, rtol=1e-9)
        np.testing.assert_allclose(fit.objective, fits[0].objective, rtol=1e-6, atol=1e-6 * (loss == "poisson"))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", CONVEX)
def test_bounds(loss, kind):
    case = random_case(7, loss, kind, 2, weighted=True, standardize=True)
    rng, size = np.random.default_rng(1), len(case.scales())
    boxes = [(0, np.inf), (-np.inf, 0), (-np.inf, np.inf), (0, 0)]
    if kind not in ("group", "sos", "owl"):
        boxes += [(-0.05, 0.1), (0.02, 0.3), (-np.inf, -0.01), (0.1, 0.1)]
    lower, upper = case.options["bounds"] = tuple(np.array(boxes)[rng.integers(len(boxes), size=size)].T)
    fit = case.fit("csr", n_alphas=6, alpha_min_ratio=0.02)
    check(case, fit)
    assert (fit.coef.toarray() >= lower).all() and (fit.coef.toarray() <= upper).all()


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("kind", ["l1", "sos", "owl"])
def test_several_responses(loss, kind):
    case, rng = random_case(3, loss, "l1", 2), np.random.default_rng(0)
    case.ys = [np.column_stack([y, rng.permutation(y)]) for y in case.ys]
    case.penalty = random_penalty(rng, kind, len(case.scales()), weighted=True)
    check(case, case.fit(n_alphas=5, alpha_min_ratio=0.05))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", CONVEX)
@pytest.mark.parametrize("solver", ["ista", "fista", Proximal(restart=False)])
def test_proximal_gradient(loss, kind, solver):
    case = random_case(11, loss, kind, weighted=True, standardize=True)
    check(case, case.fit(solver=solver, n_alphas=3, alpha_min_ratio=0.2))


@pytest.mark.parametrize("storage", ["dense", "csr"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("loss", LOSSES)
def test_features_chosen_together_across_tasks_and_outputs(loss, l1_ratio, storage):
    rng = np.random.default_rng(5)
    Xs = [correlated(rng, n, 30) * rng.uniform(0.5, 2, 30) * (rng.random((n, 30)) < 0.4) for n in (25, 32)]
    case = Case(Xs, [response(rng, X, loss) for X in Xs], loss, None, {"bounds": (0, np.inf)} if l1_ratio else {})
    case.penalty = SOS(Sets.from_labels(np.arange(len(case.scales())) % 30), l1_ratio)
    check(case, case.fit(storage, n_alphas=8, alpha_min_ratio=0.02))


@pytest.mark.parametrize("rho", [0, 0.99])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_wide_group_lasso(loss, rho):
    rng = np.random.default_rng(6)
    X = correlated(rng, 30, 120, rho)
    X[:, 1], X[:, 7] = X[:, 0], 3.0
    penalty = Group(Sets.from_labels(np.arange(120) // 6), (np.arange(120) != 50).astype(float))
    case = Case([X], [response(rng, X, loss)], loss, penalty)
    check(case, case.fit(n_alphas=8, alpha_min_ratio=0.02))


@pytest.mark.parametrize("failing", [[2], [3, 6], [11]])
def test_only_the_alphas_that_fall_short_are_solved_again(failing, monkeypatch):
    case, certify, lengths = random_case(4, "logistic", "l1"), Walk._certify, []
    expected = case.fit(n_alphas=13, alpha_min_ratio=0.02)

    def doubting(walk, alphas, attempt):
        verdict = certify(walk, alphas, attempt)
        if not lengths:
            verdict.error[failing] = 1.0
        lengths.append(len(alphas))
        return verdict

    monkeypatch.setattr(Walk, "_certify", doubting)
    fit = case.fit(n_alphas=13, alpha_min_ratio=0.02)
    assert lengths == [12, failing[-1] - failing[0] + 1]
    np.testing.assert_allclose(fit.objective, expected.objective, rtol=1e-6)
    check(case, fit)
