"""Figures that glmnet 5.0 printed for the same data, at thresh = 1e-15 and epsnr = 1e-14."""

import numpy as np
import pytest

import soslasso as sl
from soslasso.losses import Cox
from soslasso.penalties import L1, Group

ROW, COLUMN = np.arange(1, 61), np.arange(1, 7)
X = np.sin(0.37 * np.outer(ROW**2, COLUMN) + COLUMN) * [1, 2, 0.5, 3, 1, 1]
M = X[:, 0] - X[:, 1] / 3 + X[:, 3] / 10 + np.cos(1.3 * ROW**2)
OFFSET, WEIGHTS, FOLDS = np.cos(ROW) / 2, 1 + ROW % 3, 1 + ROW % 5
TIMES = sl.Survival(np.ceil(4 * np.exp(-M)), ROW % 4 > 0)
ALPHAS = [0.2, 0.1, 0.05, 0.01]

# The arguments, then Df (summed over classes and responses) and dev.ratio.
TABLES = {
    "gaussian": ({"y": M}, [3, 4, 5, 6], [0.615475, 0.682462, 0.70356, 0.711281]),
    "no intercept": (
        {"y": M + 1, "fit_intercept": False, "standardize": False},
        [3, 4, 4, 6],
        [0.451244, 0.475299, 0.484866, 0.494202],
    ),
    "binomial": (
        {"y": M > 0, "loss": "logistic", "sample_weight": WEIGHTS, "offset": OFFSET},
        [1, 2, 2, 5],
        [0.30979, 0.4346, 0.515782, 0.601223],
    ),
    "an unpenalised column": (
        {"y": M > 0, "loss": "logistic", "offset": OFFSET, "penalty": L1([0, 1.2, 1.2, 1.2, 1.2, 1.2])},
        [1, 1, 2, 5],
        [0.525249, 0.525249, 0.528125, 0.592763],
    ),
    "poisson": (
        {"y": np.floor(np.exp(M)), "loss": "poisson", "offset": OFFSET},
        [4, 5, 5, 5],
        [0.59478, 0.626737, 0.638627, 0.643103],
    ),
    "gamma": ({"y": np.exp(M), "loss": "gamma"}, [3, 4, 4, 5], [0.622719, 0.701751, 0.725044, 0.732436]),
    "multinomial": (
        {"y": np.digitize(M, [-0.5, 0.5]), "loss": "multinomial"},
        [2, 7, 8, 11],
        [0.08043, 0.228281, 0.339433, 0.431397],
    ),
    "breslow": ({"y": TIMES, "loss": Cox("breslow")}, [2, 4, 4, 6], [0.153308, 0.219139, 0.238644, 0.245333]),
    "efron": ({"y": TIMES, "loss": Cox("efron")}, [2, 4, 4, 6], [0.144904, 0.203227, 0.219002, 0.224695]),
    "mgaussian": (
        {"y": np.column_stack([M, X[:, 2] + np.cos(ROW)]), "penalty": Group(set_weights=np.ones(6))},
        [8, 10, 12, 12],
        [0.477224, 0.534071, 0.553551, 0.56135],
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_table_of_a_path(name):
    options, sizes, explained = TABLES[name]
    table = sl.path(X, alphas=ALPHAS, tol=1e-12, **{"standardize": True} | options).table()
    assert (table["alpha"].tolist(), table["size"].tolist()) == (ALPHAS, sizes)
    np.testing.assert_allclose(table["deviance_explained"], explained, atol=2e-6)


def test_coefficients_between_two_alphas():
    fit = sl.path(X, M > 0, loss="logistic", alphas=ALPHAS, standardize=True, tol=1e-12)
    np.testing.assert_allclose(fit.coefficients(0.07), [0.131592, 2.115175, -0.054077, 0, 0, 0, 0], atol=2e-6)


@pytest.mark.parametrize(
    ("estimator", "y", "top", "indices", "cvm_and_cvup", "preval"),
    [
        (sl.SparseRegressorCV, M, 0.5, [9, 4], [0.4274094, 0.468753], [[0.980331, 1.127157], [0.883635, 1.093262]]),
        (
            sl.SparseClassifierCV,
            M > 0,
            0.3,
            [4, 2],
            [0.8190853, 0.9196107],
            [[2.11011, 1.048942], [1.502815, 0.864733]],
        ),
    ],
)
def test_cv_glmnet(estimator, y, top, indices, cvm_and_cvup, preval):
    alphas = top * 0.7 ** np.arange(12)
    model = estimator(alphas=alphas, cv=FOLDS, standardize=True, keep_predictions=True, tol=1e-12).fit(X, y)
    assert [model.alpha_min_, model.alpha_1se_] == alphas[indices].tolist()
    np.testing.assert_allclose([2 * model.tuning_loss_, 2 * model.one_se_loss_], cvm_and_cvup, atol=1e-6)
    for rule, expected in zip(("min", "1se"), preval, strict=True):
        found = model.with_rule(rule).cv_predictions_[:2]
        np.testing.assert_allclose(found if found.ndim == 1 else np.log(found[:, 1] / found[:, 0]), expected, atol=2e-6)
