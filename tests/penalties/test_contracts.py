"""Penalties that users write, against CVXPY."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import isotonic_regression
from sklearn.feature_selection import SelectFromModel

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, Norm, Penalty, Separable
from soslasso.solvers.terms import ElasticTerm
from tests.reference import LOSSES, Case, random_case
from tests.solvers.test_against_cvxpy import check
from tests.solvers.test_answers import data, dense

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
GRID = {"n_alphas": 4, "alpha_min_ratio": 0.05}


@dataclass(eq=False, repr=False)
class Steep(Separable):
    """a (t + t^1.5): a kink, and no bound on the slope."""

    weights: object = None

    @staticmethod
    def scalar_value(t, a, shape):
        return a * (t + t**1.5)

    def derivatives(self, t, a):
        return a * (1 + 1.5 * np.sqrt(t)), 0.75 * a / np.sqrt(np.maximum(t, 1e-12))

    @staticmethod
    def threshold(v, a, step, shape):
        return ((np.sqrt(2.25 * (a * step) ** 2 + 4 * max(v - a * step, 0.0)) - 1.5 * a * step) / 2) ** 2

    def convex_form(self, u, d):
        return d @ (cp.abs(u) + cp.power(cp.abs(u), 1.5))


class Rounded(L1):
    """Huber's function of t, with its knee at 0.1: no kink, and a bounded slope."""

    @staticmethod
    def scalar_value(t, a, shape):
        return a * (t - np.minimum(t, 0.1) + 5 * np.minimum(t, 0.1) ** 2)

    def derivatives(self, t, a):
        return a * np.minimum(10 * t, 1), 10 * a * (t < 0.1)

    @staticmethod
    def threshold(v, a, step, shape):
        return max(v - a * step, v / (1 + 10 * a * step))

    def convex_form(self, u, d):
        return 5 * d @ cp.huber(u, 0.1)


class Halved(L1L2):
    """Half a lasso, whatever its l1_ratio."""

    @staticmethod
    def scalar_value(t, a, shape):
        return a * t / 2

    def derivatives(self, t, a):
        return a / 2, 0.0

    @staticmethod
    def threshold(v, a, step, shape):
        return max(v - a * step / 2, 0.0)

    def convex_form(self, u, d):
        return d @ cp.abs(u) / 2


@dataclass(eq=False, repr=False)
class Sorted(Norm):
    """The features' norms across outputs, in falling order, with weights that fall from 2 to 1."""

    weights: object = None
    n_outputs: int = 1

    def norm(self, W):
        return np.linspace(2, 1, W.shape[1]) @ -np.sort(-np.linalg.norm(W, axis=0))

    def dual_norm(self, Z):
        return (-np.sort(-np.linalg.norm(Z, axis=0)).cumsum() / np.linspace(2, 1, Z.shape[1]).cumsum()).max()

    def shrink(self, V, strength):
        sizes = np.linalg.norm(V, axis=0)
        order, shrunk = np.argsort(-sizes), np.empty(len(sizes))
        shrunk[order] = isotonic_regression(sizes[order] - strength * np.linspace(2, 1, len(sizes)), increasing=False).x
        return V * np.maximum(shrunk, 0) / np.where(sizes > 0, sizes, 1)

    def convex_form(self, u, d):
        sizes = cp.norm(cp.reshape(cp.multiply(d, u), (self.n_outputs, -1), order="C"), axis=0)
        count = sizes.shape[0]
        return cp.sum(sizes) + sum(cp.sum_largest(sizes, k) for k in range(1, count)) / (count - 1)


class OwnCase(Case):
    def penalty_at(self, u):
        return self.penalty.convex_form(u, self.penalty.weights), []


def own_case(kind, seed, loss, n_tasks, **options):
    case = random_case(seed, loss, "l1", n_tasks, weighted=True, **options)
    return OwnCase(case.Xs, case.ys, loss, kind(weights=case.penalty.weights), case.options)


@pytest.mark.parametrize("kind", [Steep, Rounded, Halved])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("storage", "solver", "bounded"), [("dense", "auto", False), ("csr", "auto", True), ("dense", "fista", True)]
)
def test_a_convex_sum_is_solved_as_what_it_is(kind, loss, storage, solver, bounded):
    case = own_case(kind, 7, loss, 2, standardize=True)
    if bounded:
        boxes = np.array([(0, np.inf), (-np.inf, np.inf), (-0.05, 0.1), (0.02, 0.3), (-np.inf, -0.01)])
        case.options["bounds"] = tuple(boxes[np.arange(len(case.scales())) % len(boxes)].T)
    fit = case.fit(storage, solver=solver, **GRID)
    check(case, fit)
    early = case.fit(storage, solver=solver, alphas=fit.alphas, max_iter=1, warn=False)
    assert (early.objective - early.gap <= fit.objective + 1e-12).all()


def test_screening_keeps_every_column_that_a_convex_sum_needs():
    X, y = data(150, 30_000)
    fit, lasso = sl.path(X, y, Halved(), n_alphas=12), sl.path(X, y, n_alphas=12)
    np.testing.assert_allclose(fit.alphas, 2 * lasso.alphas)
    np.testing.assert_allclose(fit.objective, lasso.objective, rtol=1e-6)


def test_only_a_kink_selects():
    X, y = data(40, 10)
    assert sl.path(X, y, Rounded(), **GRID).alpha_max == np.inf
    assert sl.path(X, y, Steep(), **GRID).alpha_max == pytest.approx(sl.path(X, y, **GRID).alpha_max)
    assert [penalty.selects for penalty in (L1(), MCP(), Steep(), L1L2(0), Rounded())] == [True] * 3 + [False] * 2
    chooser = SelectFromModel(sl.SparseRegressor(Steep(), 0.01)).fit(X, y)
    assert (chooser.get_support() == (chooser.estimator_.coef_ != 0)).all()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("storage", "bounds"), [("dense", None), ("csr", (0, np.inf))])
def test_a_norm_needs_only_its_prox_and_dual(loss, storage, bounds):
    case = own_case(Sorted, 11, loss, 1 if loss == "multinomial" else 2, standardize=True, bounds=bounds)
    case.penalty.n_outputs = case.n_outputs
    fit = case.fit(storage, **GRID)
    check(case, fit)
    top, below = np.count_nonzero(dense(case.fit(fractions=[1, 0.99]))[:, case.penalty.weights > 0], axis=1)
    assert top == 0 < below


def test_a_norm_has_a_value_and_a_prox():
    W = np.array([[3.0, 0.0], [4.0, 1.0]])
    assert Sorted().value(W, 2) == pytest.approx(2 * (2 * 5 + 1))
    np.testing.assert_allclose(Sorted().prox(W, 0.5), W * [4 / 5, 1 / 2])
    np.testing.assert_allclose(Sorted([0, 1]).prox(W, 0.25), W * [1, 1 / 2])


class OnlyTheValue(L1):
    scalar_value = staticmethod(Steep.scalar_value)


class OnlyTheThreshold(L1):
    threshold = staticmethod(Steep.threshold)


class Mislabelled(MCP):
    convex = True


class Opaque(Penalty):
    _value = _prox = None


@pytest.mark.parametrize(
    ("penalty", "options", "message"),
    [
        (OnlyTheValue(), {}, "OnlyTheValue cannot be fitted: derivatives does not give the slope"),
        (OnlyTheThreshold(), {}, "threshold does not match"),
        (Mislabelled(), {}, "it is not convex"),
        (Opaque(), {}, "No solver can fit Opaque"),
        (Sorted(), {"bounds": (-1, 1)}, "Sorted with bounds other than 0 and infinity"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(penalty, options, message):
    with pytest.raises(ValueError, match=message):
        sl.path(*data(20, 5), penalty, **options)


def test_a_clearly_negative_gap_is_an_error(monkeypatch):
    conjugate = ElasticTerm.conjugate
    monkeypatch.setattr(ElasticTerm, "conjugate", lambda *given: np.subtract(conjugate(*given), [[0], [1e-6]]))
    with pytest.raises(ValueError, match=r"duality gap is negative at alpha=0\.1.*L1 or the squared loss"):
        sl.path(*data(20, 5), alphas=[0.1])
