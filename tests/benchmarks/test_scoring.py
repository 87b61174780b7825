import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import soslasso as sl
from benchmarks.peers import scoring
from benchmarks.peers.entrants.soslasso import arguments
from benchmarks.peers.problem import Problem
from benchmarks.peers.problems import CASES, Case, censored, simulated


@pytest.mark.parametrize("seed", range(4))
def test_overlap_norm_matches_its_dual_in_cvxpy(seed):
    rng = np.random.default_rng(seed)
    members = rng.random((60, 120)) < 0.1
    members[rng.integers(60, size=120), np.arange(120)] = True
    w = rng.normal(size=120) * (rng.random(120) < 0.5) * 10.0 ** rng.uniform(-4, 0, 120)
    u = cp.Variable(120)
    dual = cp.Problem(cp.Maximize(w @ u), [cp.norm(u[np.flatnonzero(row)]) <= 1 for row in members])
    expected = dual.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    assert scoring.overlap_norm(w, sparse.csr_array(members.astype(float))) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("settings", "penalty"),
    [
        ({"l1_ratio": 0.5}, sl.penalties.L1L2(0.5)),
        ({"loss": "logistic"}, sl.penalties.L1()),
        ({"loss": "multinomial"}, sl.penalties.L1()),
        ({"penalty": "group", "group_size": 5}, sl.penalties.Group(np.arange(30) // 5)),
        ({"penalty": "mcp", "gamma": 3.0}, sl.penalties.MCP(3)),
        ({"penalty": "scad", "gamma": 3.7}, sl.penalties.SCAD(3.7)),
    ],
)
def test_the_harness_and_the_library_share_an_objective_and_a_grid(settings, penalty):
    problem = Case("small", simulated(60, 30), settings, n_alphas=8, depth=0.05).build()
    fit = sl.path(problem.X, problem.y, penalty, problem.loss, n_alphas=8, alpha_min_ratio=0.05)
    np.testing.assert_allclose(problem.alphas, fit.alphas)
    objectives = scoring.objectives(problem, fit.coef, fit.intercept, problem.alphas)
    np.testing.assert_allclose(objectives, fit.objective, rtol=1e-6)
    assert scoring.null_objective(problem) == pytest.approx(objectives[0])


@pytest.mark.parametrize(
    "settings",
    [{"loss": "cox"}, {"loss": "cox", "ties": "breslow"}, {"loss": "gamma"}]
    + [{"loss": loss, "parameter": 1.3, "quantile": 0.8} for loss in ("tweedie", "huber", "quantile")],
)
def test_the_harness_measures_other_losses_as_the_library_does(settings):
    source = censored(simulated(300, 10), n_strata=2) if settings["loss"] == "cox" else simulated(300, 10)
    problem = Case("small", source, settings, n_alphas=4, depth=0.05).build()
    fit = sl.path(*arguments(problem), alphas=problem.alphas)
    gains = scoring.null_objective(problem) - scoring.objectives(problem, fit.coef, fit.intercept, problem.alphas)
    np.testing.assert_allclose(gains, fit.null_objective - fit.objective, atol=1e-9)
    assert problem.alphas[0] == pytest.approx(fit.alpha_max, rel=0.01)


@pytest.mark.parametrize(("work", "bound"), [("constrained", 0.5), ("pursuit", 0.5)])
def test_breaking_a_constraint_gains_nothing(work, bound):
    column = np.array([1.0, -1.0])
    problem = Problem(column[:, None], column, work=work, bound=bound)  # both are solved by w = 0.5
    smaller, solution, larger = (scoring.objectives(problem, [[w]], np.zeros(1), None)[0] for w in (0.4, 0.5, 0.6))
    assert solution <= min(smaller, larger)
    assert solution < max(smaller, larger)


@pytest.mark.parametrize("name", ["lasso-drawn-small", "lasso-drawn-sparse"])
def test_a_problem_reaches_the_workers_unchanged(name, tmp_path):
    problem = CASES[name].build(seed=1)
    problem.save(tmp_path)
    loaded = Problem.load(tmp_path)
    assert abs(loaded.X - problem.X).max() == 0
    np.testing.assert_array_equal(loaded.y, problem.y)
    np.testing.assert_array_equal(loaded.alphas, problem.alphas)


def test_the_seed_changes_drawn_problems_only():
    assert CASES["lasso-drawn-small"].build(0).X.shape != CASES["lasso-drawn-small"].build(1).X.shape
    np.testing.assert_array_equal(CASES["fit-tiny"].build(0).X, CASES["fit-tiny"].build(1).X)
