"""The table of conversions in docs/methods.md."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import soslasso as sl
from soslasso.penalties import L1L2, MCP, SOS, Group

N, P = 40, 5
ROW, COLUMN = np.ogrid[1 : N + 1, 1 : P + 1]
X = COLUMN * np.sin(ROW * COLUMN + COLUMN**2)
Y = 3 * (X[:, 0] - X[:, 1] / 4 + X[:, 3] / 20 + np.cos(ROW[:, 0] ** 2))


def glmnet_elastic_net(lam, a, factors):
    alpha = lam * (a + (1 - a) / Y.std())
    return sl.SparseRegressor(L1L2(lam * a / alpha, factors * P / factors.sum()), alpha, standardize=True)


# The intercept and coefficients that glmnet 5.0 and skglm 0.5 print for X and Y (or Y > 0).
RECORDED = {
    "glmnet(lambda=0.3)": (
        sl.SparseRegressor(alpha=0.3, standardize=True),
        [0.629958, 2.279021, -0.611047, 0, 0.062163, 0],
    ),
    "glmnet(lambda=0.3, alpha=0.4, penalty.factor=c(1, 2, 3, 0, 4))": (
        glmnet_elastic_net(0.3, 0.4, np.array([1, 2, 3, 0, 4])),
        [0.620684, 2.537108, -0.691377, 0, 0.165963, 0],
    ),
    "glmnet(family='binomial', lambda=0.05, alpha=0.4)": (
        sl.SparseClassifier(L1L2(0.4), 0.05, standardize=True),
        [0.607703, 1.522123, -0.466117, 0, 0.023785, -0.003584],
    ),
    "coef(glmnet(relax=TRUE), s=0.3, gamma=0.25)": (
        sl.RelaxedLasso(0.3, 0.25, standardize=True),
        [0.624002, 2.590906, -0.765407, 0, 0.138256, 0],
    ),
    "skglm.GroupLasso([2, 3], alpha=0.5)": (
        sl.SparseRegressor(Group([0, 0, 1, 1, 1], set_weights=[1, 1]), 0.5),
        [0.643386, 1.763362, -0.727184, -0.007648, 0.106708, 0.004299],
    ),
    "skglm.MCPRegression(alpha=0.5, gamma=5)": (
        sl.SparseRegressor(MCP(5), 0.5),
        [0.618409, 2.702705, -0.630532, 0, 0.10636, 0],
    ),
    "skglm.SparseLogisticRegression(alpha=0.05)": (
        sl.SparseClassifier(alpha=0.05),
        [0.565699, 1.327924, -0.446179, 0, 0.03721, -0.01409],
    ),
}


def parameters(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize("call", RECORDED)
def test_other_packages(call):
    model, expected = RECORDED[call]
    model.fit(X, Y > 0 if isinstance(model, sl.SparseClassifier) else Y)
    np.testing.assert_allclose(parameters(model), expected, atol=2e-5)


WEIGHTS = 1 + ROW[:, 0] % 4 * 2 * (Y > 0)


# From glmnet 5.0, at lambda = 0.3 and alpha = 0.4.
@pytest.mark.parametrize(
    ("weights", "intercept", "offset", "expected"),
    [
        (WEIGHTS, True, 0, [1.519468, 1.700359, -0.357729, 0, 0.118354, 0]),
        (None, False, 0, [0, 3.885237, -0.333987, 0.069929, 0.211953, 0.032394]),
        (WEIGHTS, False, 0, [0, 3.868718, -0.092093, 0.251416, 0.159523, 0.019313]),
        (None, True, X[:, 2], [0.628764, 2.418028, -0.7058, -0.91588, 0.11861, 0]),
    ],
)
def test_glmnet_with_weights_an_offset_or_no_intercept(weights, intercept, offset, expected):
    data, y = (X, Y) if intercept else (X + 1, Y + 4)
    centre = np.average(y - offset, weights=weights) if intercept else 0
    sd = np.sqrt(np.average((y - offset - centre) ** 2, weights=weights))
    alpha = 0.3 * (0.4 + 0.6 / sd)
    model = sl.SparseRegressor(L1L2(0.3 * 0.4 / alpha), alpha, standardize=True, fit_intercept=intercept)
    np.testing.assert_allclose(parameters(model.fit(data, y, weights, offset)), expected, atol=2e-6)


def test_scikit_learn_logistic_regression():
    theirs = LogisticRegression(C=0.5, tol=1e-12).fit(X, Y > 0)
    ours = sl.SparseClassifier(L1L2(0), 1 / (0.5 * N)).fit(X, Y > 0)
    np.testing.assert_allclose(parameters(ours), parameters(theirs), atol=1e-4)


def minimiser(w, penalty, loss_scale=1.0):
    b = cp.Variable()
    cp.Problem(cp.Minimize(loss_scale * cp.sum_squares(Y - X @ w - b) + penalty)).solve(solver=cp.CLARABEL)
    return np.append(b.value, w.value)


@pytest.mark.parametrize(
    ("norm", "model"),
    [
        (cp.norm1, sl.Lasso(30 / (2 * N))),
        (cp.sum_squares, sl.Ridge(30)),
        (cp.sum_squares, sl.SparseRegressor(L1L2(0), 30 / N)),
    ],
)
def test_textbook_forms(norm, model):
    w = cp.Variable(P)
    np.testing.assert_allclose(parameters(model.fit(X, Y)), minimiser(w, 30 * norm(w)), atol=1e-5)


def test_sos_literature():
    lam, gamma, sets = 0.4, 0.7, [[0, 1, 2], [1, 2, 3, 4]]
    parts = [np.eye(P)[:, members] @ cp.Variable(len(members)) for members in sets]
    penalty = lam * sum((1 - gamma) * cp.norm1(part) + gamma * cp.norm(part) for part in parts)
    model = sl.SparseRegressor(SOS(sl.Sets.from_lists(sets, n_features=P), 1 - gamma), lam).fit(X, Y)
    np.testing.assert_allclose(parameters(model), minimiser(sum(parts), penalty, 1 / (2 * N)), atol=2e-4)
