"""Every penalty's value and prox, against its formula written again here and a search."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from sklearn.base import clone

from soslasso import Sets, path
from soslasso.penalties import L1, L1L2, MCP, SCAD, SOS, Group, Lq
from tests.reference import LOSSES, Case, random_case, random_penalty, solve


def scad(gamma):
    def formula(t, a):
        middle = (a * gamma * t - (t**2 + a**2) / 2) / (gamma - 1)
        return np.where(t <= a, a * t, np.where(t <= a * gamma, middle, a**2 * (gamma + 1) / 2))

    return formula


def mcp(gamma):
    return lambda t, a: np.where(t <= a * gamma, a * t - t**2 / (2 * gamma), a**2 * gamma / 2)


# A new separable penalty needs one row: an instance, and its formula in t = abs(w) and a = alpha * weight.
SEPARABLE = [
    (L1(), lambda t, a: a * t),
    (L1L2(0.3), lambda t, a: a * (0.3 * t + 0.7 * t**2 / 2)),
    (L1L2(0), lambda t, a: a * t**2 / 2),
    (SCAD(3.7), scad(3.7)),
    (SCAD(2.1), scad(2.1)),
    (MCP(3), mcp(3)),
    (MCP(1.2), mcp(1.2)),
    (Lq(), lambda t, a: a * np.sqrt(t)),
    (Lq(0.1), lambda t, a: a * t**0.1),
    (Lq(0.9), lambda t, a: a * t**0.9),
]
each_separable = pytest.mark.parametrize(("penalty", "formula"), SEPARABLE, ids=[repr(row[0]) for row in SEPARABLE])


@each_separable
def test_value_is_the_formula(penalty, formula):
    rng = np.random.default_rng(0)
    w, weights = 3 * rng.normal(size=50), rng.integers(4, size=50) / 2
    assert penalty.value(w, 0.7) == pytest.approx(formula(np.abs(w), 0.7).sum())
    weighted = clone(penalty).set_params(weights=weights)
    assert weighted.value(w, 0.7) == pytest.approx(formula(np.abs(w), 0.7 * weights).sum())


@each_separable
@pytest.mark.parametrize("step", [0.1, 1, 1.1, 1.2, 2.7, 3, 10])
def test_prox_is_no_worse_than_a_search(penalty, formula, step):
    v, grid = np.linspace(-9, 9, 181), np.linspace(-9, 9, 18001)
    u = penalty.prox(v, 0.8, step)
    searched = ((grid - v[:, None]) ** 2 / 2 + step * formula(np.abs(grid), 0.8)).min(axis=1)
    assert ((u - v) ** 2 / 2 + step * formula(np.abs(u), 0.8) <= searched + 1e-12).all()


@each_separable
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", "fista"])
def test_fits_are_stationary(penalty, formula, loss, solver):
    case = random_case(5, loss, "l1", standardize=False)
    X, y = np.tile(case.Xs[0][:, :6], (2, 1)), np.append(case.ys[0], np.roll(case.ys[0], 1))
    fit = path(X, y, penalty, loss, fractions=[0.5, 0.2], solver=solver, tol=1e-9)
    w, alpha, margin = fit.task_coef()[0], fit.alphas[-1], fit.predict(X)[:, -1]
    mean = {"squared": margin, "logistic": 1 / (1 + np.exp(-margin)), "poisson": np.exp(margin)}.get(loss)
    if loss == "multinomial":
        mean, y = np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True), np.eye(3)[y]
    pull, t = (X.T @ (y - mean)).T / len(X), np.abs(w)
    slope = (formula(t[t > 0] * (1 + 1e-6), alpha) - formula(t[t > 0] * (1 - 1e-6), alpha)) / (2e-6 * t[t > 0])
    assert (t > 0).any()
    np.testing.assert_allclose(pull[t > 0], np.sign(w[t > 0]) * slope, atol=3e-5)
    assert (np.abs(pull[t == 0]) <= formula(np.array(1e-12), alpha) / 1e-12 + 3e-5).all()
    np.testing.assert_allclose((y - mean).mean(axis=0), 0, atol=3e-5)


@each_separable
@pytest.mark.parametrize("scale", [0.2, 1, 5])
def test_squared_loss_fits_are_coordinatewise_minima(penalty, formula, scale):
    case = random_case(2, "squared", "l1")
    X, y = scale * case.Xs[0], case.ys[0]
    fit = path(X, y, penalty, n_alphas=8, alpha_min_ratio=0.05, tol=1e-9)
    curvature, grid = X.var(axis=0), np.linspace(-20, 20, 4001)[:, None] / scale
    for w, alpha, margin in zip(fit.coef.toarray(), fit.alphas, fit.predict(X).T, strict=True):
        pull, move = X.T @ (y - margin) / len(X), grid - w
        change = curvature * move**2 / 2 - pull * move + formula(np.abs(grid), alpha) - formula(np.abs(w), alpha)
        assert change.min() > -1e-8
    if np.isfinite(fit.alpha_max):
        assert fit.coef[[0]].nnz == 0 < path(X, y, penalty, fractions=[0.999]).coef.nnz


def test_the_set_norm_of_disjoint_sets():
    assert SOS([1, 1, 2, 2], l1_ratio=0).value([0, 1, 0, 1], 1) == pytest.approx(2)
    assert SOS([1, 1, 2, 2], l1_ratio=0).value([1, 1, 0, 0], 1) == pytest.approx(np.sqrt(2))
    assert Group([1, 1, 2, 2]).value([1, 1, 0, 0], 1) == pytest.approx(2)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(12))
def test_set_penalties_match_cvxpy(seed):
    rng = np.random.default_rng(seed)
    penalty = random_penalty(rng, "group" if seed < 3 else "sos", 24, weighted=seed % 2 == 1)
    if seed % 4 == 3:
        penalty.set_weights[0] = 0
    v, u = rng.normal(size=24) * (rng.random(24) < 0.8), cp.Variable(24)
    case = Case([], [], "squared", penalty)
    assert penalty.value(v, 0.3) == pytest.approx(0.3 * solve(*case.penalty_at(cp.Constant(v))), rel=1e-7)
    value, constraints = case.penalty_at(u)
    solve(cp.sum_squares(u - v) / 2 + 2 * 0.3 * value, constraints)
    np.testing.assert_allclose(penalty.prox(v, 0.3, step=2), u.value, atol=1e-4)


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        (L1L2(1.5), "l1_ratio"),
        (SOS([0, 0, 1], -0.1), "l1_ratio"),
        (SCAD(2), "SCAD's gamma"),
        (MCP(1), "MCP's gamma"),
        (Lq(1), "q must"),
        (L1([1, -1, 1]), "weights contains -1 at index 1"),
        (L1([1, np.nan, 1]), "weights contains NaN at index 1"),
        (L1([1, 1]), "for 2 features, but X has 3"),
        (Group([0, 1]), "sets is for 2 features, but X has 3"),
        (Group([0, 1, 1], set_weights=[1]), "there are 2 sets"),
    ],
)
def test_bad_parameters_are_named(penalty, message):
    with pytest.raises(ValueError, match=message):
        penalty.prox(np.ones(3), 1)
    with pytest.raises(ValueError, match=message):
        path(np.eye(3), [1, 2, 3], penalty)


def test_penalties_clone_and_pickle():
    penalty = SOS(Sets.from_labels([0, 0, 1]), 0.2, weights=np.array([1.0, 2, 3]))
    for other in clone(penalty), pickle.loads(pickle.dumps(penalty)):
        assert other.value([1, 2, 3], 1) == penalty.value([1, 2, 3], 1)
    with pytest.raises(ValueError, match="no parameter 'gamma'"):
        penalty.set_params(gamma=3)


def test_lists_of_indices_are_not_taken_for_labels():
    X = np.random.default_rng(0).normal(size=(20, 4))
    with pytest.raises(ValueError, match=r"tasks of \(2, 2\) features.*Sets\.from_lists"):
        path(X, X[:, 0], Group([[0, 1], [2, 3]]))
