"""Losses that users write, against CVXPY and against the losses that have conjugates."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import soslasso as sl
from soslasso.losses import Logistic, Loss, Multinomial, Poisson, Squared
from soslasso.penalties import L1, L1L2, MCP, SOS
from tests.reference import CONVEX, Case, random_case, solve
from tests.solvers.test_against_cvxpy import check
from tests.solvers.test_answers import data, dense

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
GRID = {"n_alphas": 4, "alpha_min_ratio": 0.05}


@dataclass(eq=False, repr=False)
class Huber(Squared):
    """It has a learnt parameter and flat rows, and must inherit none of least squares' shortcuts."""

    delta: float | None = None
    curvature_bound = 1.0

    @property
    def parameters(self):
        return (self.delta,)

    def with_defaults(self, ys, weights, offsets):
        return Huber(self.delta or float(np.mean([y.std() for y in ys])) / 2)

    @staticmethod
    def evaluate(rows, margin, out):
        delta = rows.parameters[0]
        for i in range(len(margin)):
            error = rows.y[i] - margin[i]
            clipped = min(max(error, -delta), delta)
            out.losses[i] = clipped * (error - clipped / 2)
            out.residual[i] = rows.weight[i] * clipped
            out.diagonal[i] = rows.weight[i] * (error == clipped)


class HuberCase(Case):
    def _loss(self, w, b):
        total, ends = 0, np.cumsum([0] + [X.shape[1] for X in self.Xs])
        for task, (X, y) in enumerate(zip(self.Xs, self.ys, strict=True)):
            margin = X @ w[ends[task] : ends[task + 1]] + b[task, 0] + self.options["offset"][task]
            total += self.row_weights(task) @ cp.huber(y - margin, self.loss.delta) / 2
        return total


class Cox(Loss):
    """Breslow's partial likelihood, for y = (time, event) with no ties. Its rows depend on one another."""

    has_intercept, coupling_depth = False, 3

    def output_shape(self, y, n_classes):
        return ()

    def coded(self, y, n_outputs):
        return np.array([y[:, 1], np.argsort(-y[:, 0])], dtype=float)

    @staticmethod
    def evaluate(rows, margin, out):
        n, top = len(margin), margin.max()
        risk, at_risk, hazard = out.coupling[n : 2 * n], 0.0, 0.0
        for at in range(n):  # from the last time to the first
            i = int(rows.y[n + at])
            risk[at] = rows.weight[i] * np.exp(margin[i] - top)
            at_risk += risk[at]
            out.losses[i] = rows.y[i] * np.log(at_risk / risk[at])
            out.diagonal[i] = rows.y[i] * rows.weight[i] / at_risk
            out.coupling[at], out.coupling[2 * n + at] = i, out.diagonal[i] / at_risk
        for at in range(n - 1, -1, -1):
            i = int(rows.y[n + at])
            hazard += out.diagonal[i]
            out.diagonal[i] = risk[at] * hazard
            out.residual[i] = rows.y[i] * rows.weight[i] - out.diagonal[i]

    @staticmethod
    def couple(coupling, change, out):
        n, total = len(change), 0.0
        sums = np.empty(n)
        for at in range(n):
            total += coupling[n + at] * change[int(coupling[at])]
            sums[at] = total * coupling[2 * n + at]
        total = 0.0
        for at in range(n - 1, -1, -1):
            total += sums[at]
            out[int(coupling[at])] += coupling[n + at] * total


def without_conjugate(kind):
    return type(f"Plain{kind.__name__}", (kind,), {"has_conjugate": False, "quadratic": False})()


@pytest.mark.parametrize("kind", CONVEX)
@pytest.mark.parametrize("loss", [Squared, Logistic, Poisson, Multinomial])
def test_the_tangent_plane_gives_a_true_gap(loss, kind):
    case = random_case(8, loss.name, kind, 2, weighted=True, standardize=True)
    best = case.fit(polish=True, **GRID)
    case.loss = without_conjugate(loss)
    for options in {}, {"storage": "csr"}, {"max_iter": 1}, {"tol": 0.01}, {"solver": "ista", "max_iter": 20}:
        fit = case.fit(alphas=best.alphas, warn="max_iter" not in options, **options)
        assert (fit.objective - fit.gap <= best.objective + 1e-12).all()
        assert (fit.objective >= best.objective - best.gap - 1e-12).all()


@pytest.mark.parametrize("kind", CONVEX)
@pytest.mark.parametrize(
    ("storage", "solver", "options"),
    [("dense", "auto", {}), ("csr", "auto", {"bounds": (0, np.inf)}), ("dense", "fista", {"fit_intercept": False})],
)
def test_hubers_loss_matches_cvxpy(kind, storage, solver, options):
    case = random_case(3, "squared", kind, 2, weighted=True, standardize=True, **options)
    case = HuberCase(case.Xs, case.ys, Huber(0.3), case.penalty, case.options)
    check(case, case.fit(storage, solver=solver, **GRID))


@pytest.mark.parametrize("penalty", [L1(), SOS(np.arange(30) // 3), MCP()])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_a_learnt_parameter_follows_the_units_of_y(penalty, scale, shift):
    X, y = data(50, 30)
    fit = sl.path(X, y, penalty, Huber(), **GRID)
    other = sl.path(X, scale * y + shift, penalty, Huber(), alphas=scale * fit.alphas)
    np.testing.assert_allclose(dense(other) / scale, dense(fit), atol=1e-4)


def test_parameters_are_learnt_from_the_training_rows_alone():
    (X, y), loss = data(40, 10), Huber()
    fit = sl.path(X, y, loss=loss, sample_weight=np.arange(40) < 30, **GRID)
    assert fit.loss == "huber" and loss.delta is None
    assert fit.fitted_loss.delta == pytest.approx(y[:30].std() / 2)

    folds = [(np.arange(30), np.arange(30, 40)), (np.arange(10, 40), np.arange(10))]
    model = sl.SparseRegressorCV(loss=loss, alphas=fit.alphas, cv=folds).fit(X, y)
    expected = [cp.huber(y[30:] - margin, fit.fitted_loss.delta).value.mean() / 2 for margin in fit.predict(X[30:]).T]
    np.testing.assert_allclose(model.cv_loss_[0], expected, rtol=1e-5)
    assert model.loss_.delta == pytest.approx(y.std() / 2) and 0.5 < model.score(X, y) < 1


@pytest.mark.parametrize("penalty", [L1(), L1L2(0.2), SOS(np.arange(40) // 4)], ids=["l1", "l1l2", "sos"])
@pytest.mark.parametrize(("store", "solver"), [(np.array, "auto"), (sparse.csr_array, "auto"), (np.array, "fista")])
def test_a_loss_whose_rows_depend_on_one_another(penalty, store, solver):
    rng, n = np.random.default_rng(0), 25
    X = (rng.normal(size=(n, 40)) + 1) * (rng.random((n, 40)) < 0.5)
    time, event = rng.exponential(np.exp(X[:, 1] - X[:, 0])), rng.random(n) < 0.7
    fit = sl.path(store(X), np.column_stack([time, event]), penalty, Cox(), solver=solver, **GRID)
    w = cp.Variable(40)
    loss = sum(cp.log_sum_exp(X[time >= time[i]] @ w) - X[i] @ w for i in event.nonzero()[0]) / n
    known = SOS(sl.Sets.from_labels(penalty.sets)) if hasattr(penalty, "sets") else penalty
    value, constraints = Case([], [], "", known).penalty_at(w)
    optimum = solve(loss + fit.alphas[-1] * value, constraints)
    assert fit.objective[-1] == pytest.approx(optimum, rel=1e-6) and not fit.intercept.any()
    assert fit.objective[-1] - fit.gap[-1] <= optimum + 1e-8
    assert solver == "fista" or fit.n_iter.max() < 30  # as only the true Hessian allows


def test_a_loss_that_is_not_measured_from_its_least_value_is_refused():
    class Sunk(Loss):
        @staticmethod
        def evaluate(rows, margin, out):
            for i in range(len(margin)):
                out.losses[i] = margin[i] * (margin[i] / 2 - rows.y[i])
                out.residual[i] = rows.weight[i] * (rows.y[i] - margin[i])
                out.diagonal[i] = rows.weight[i]

    X, y = data(20, 5)
    for centre in 0, y.mean():
        with pytest.raises(ValueError, match="sunk loss"):
            sl.path(X, y - centre, loss=Sunk())


def test_a_loss_object_is_saved_with_its_model(tmp_path):
    X, y = data(30, 5, loss="poisson")
    model = sl.SparseRegressor(alpha=0.05, loss=Poisson()).fit(X, y)
    sl.save(model, tmp_path / "model")
    assert sl.load(tmp_path / "model").score(X, y) == model.set_params(loss="poisson").fit(X, y).score(X, y)
