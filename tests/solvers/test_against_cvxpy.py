import itertools

import numpy as np
import pytest

from soslasso.solvers import Proximal
from tests.reference import CONVEX, LOSSES, STORAGES, random_case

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
    if kind not in ("group", "sos"):
        boxes += [(-0.05, 0.1), (0.02, 0.3), (-np.inf, -0.01), (0.1, 0.1)]
    lower, upper = case.options["bounds"] = tuple(np.array(boxes)[rng.integers(len(boxes), size=size)].T)
    fit = case.fit("csr", n_alphas=6, alpha_min_ratio=0.02)
    check(case, fit)
    assert (fit.coef.toarray() >= lower).all() and (fit.coef.toarray() <= upper).all()


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("kind", ["l1", "sos"])
def test_several_responses(loss, kind):
    from tests.reference import random_penalty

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
