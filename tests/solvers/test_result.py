"""Reading a path: its table, other alphas, names, and a limit on its size."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, Group
from soslasso.solvers.walk import Walk
from tests.estimators.simulated import classification, regression, tasks

X, Y = regression(60, 12)
POSITIVE = np.exp(Y / 4)
PROBLEMS = {
    **{loss: (X, POSITIVE, loss) for loss in ("squared", "poisson", "gamma", "tweedie", "negative-binomial")},
    **{loss: (X, Y, loss) for loss in ("huber", "quantile")},
    "cox": (X, sl.Survival(POSITIVE, np.arange(60) % 4 > 0), "cox"),
    "logistic": (*classification(), "logistic"),
    "multinomial": (*classification(labels=("a", "b", "c")), "multinomial"),
    "responses": (X, np.column_stack([Y, POSITIVE]), "squared"),
    "tasks": (*tasks(classification), "logistic"),
}


def fitted(name, penalty=None, **options):
    X, y, loss = PROBLEMS[name]
    return sl.path(X, y, penalty, loss, **{"n_alphas": 20, "alpha_min_ratio": 0.02} | options)


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie", "negative-binomial", "huber", "quantile"])
def test_deviance_explained_is_the_score_on_the_training_rows(loss):
    X, y, _ = PROBLEMS[loss]
    penalty = L1(np.arange(12) > 0)
    model = sl.SparseRegressor(penalty, 0.02, loss=loss).fit(X, y)
    assert sl.path(X, y, penalty, loss, alphas=[0.02]).deviance_explained[0] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_constant_y_has_no_deviance_to_explain(loss):
    assert np.isnan(sl.path(X, np.full(60, 3.0), loss=loss, n_alphas=2).deviance_explained).all()


@pytest.mark.parametrize("name", PROBLEMS)
def test_predictions_at_other_alphas(name):
    fit, X = fitted(name), PROBLEMS[name][0]
    wanted = [5 * fit.alphas[0], 0.75 * fit.alphas[3] + 0.25 * fit.alphas[4], fit.alphas[-1]]
    results = fit.predict(X), fit.predict(X, alpha=wanted), fit.predict(X, alpha=wanted[1])
    for own, several, one in zip(*results, strict=True) if fit.multi_task else [results]:
        expected = np.stack([own[:, 0], 0.75 * own[:, 3] + 0.25 * own[:, 4], own[:, -1]], axis=1)
        np.testing.assert_allclose(several, expected, atol=1e-12)
        np.testing.assert_allclose(one, expected[:, 1], atol=1e-12)


def test_interpolation_starts_from_alpha_max_on_any_grid():
    top = sl.alpha_grid(X, Y)[0]
    fit = sl.path(X, Y, alphas=[0.9 * top, 10 * top, 3 * top, 0.9 * top], polish=True)
    for alpha in (0.95 * top, 2 * top):
        np.testing.assert_allclose(fit.coefficients(alpha), sl.Lasso(alpha).fit(X, Y).coefficients(), atol=1e-10)


@pytest.mark.parametrize(
    ("options", "alpha", "message"),
    [
        ({"alphas": [0.5, 0.1]}, 0.05, r"0.05 is beyond this path, which runs from 0.5 to 0.1. Fit it with"),
        ({"alphas": [0.5, 0.1]}, 0.6, "beyond this path"),
        ({"alphas": [0.5, 0.1]}, 1e3, "beyond this path"),
        ({"penalty": "ridge"}, 1e9, "beyond this path"),
        ({"penalty": "mcp"}, 0.3, "a fit by MCP can jump"),
        ({"penalty": "mcp", "alphas": [12.0], "coef_init": np.full(12, 1e3)}, 20.0, "beyond this path"),
        ({}, -1, "alpha must be a number"),
    ],
)
def test_an_alpha_that_the_path_cannot_speak_for(options, alpha, message):
    spread = np.array([0.01, *np.ones(11)])  # a column that a start can hold on to
    fit = sl.path(X * spread, Y + 30 * X[:, 0] * ("coef_init" in options), **options)
    with pytest.raises(ValueError, match=message):
        fit.coefficients(alpha)


def test_a_nonconvex_path_is_read_at_its_own_alphas_and_above():
    fit = fitted("squared", MCP())
    np.testing.assert_array_equal(fit.coefficients(fit.alphas[7])[1:], fit.task_coef(7)[0])
    assert not fit.coefficients(2 * fit.alphas[0])[1:].any()


def test_coefficients_by_name():
    frame, names = pd.DataFrame(X[:, :3], columns=list("uvw")), ["(intercept)", "u", "v", "w"]
    labels = PROBLEMS["multinomial"][1]
    for model, y, loss, index, columns in [
        (sl.Lasso(0.01), Y, "squared", names, None),
        (sl.SparseRegressor(alpha=0.01), PROBLEMS["responses"][1], "squared", names, [0, 1]),
        (sl.SparseClassifier(), labels == "a", "logistic", names, None),
        (sl.SparseClassifier(), labels, "multinomial", names, ["a", "b", "c"]),
        (sl.SparseCox(), PROBLEMS["cox"][1], "cox", names[1:], None),
    ]:
        found = model.fit(frame, y).coefficients()
        assert found.index.tolist() == index and (found.ndim == 1 if columns is None else list(found) == columns)
        np.testing.assert_array_equal(found.loc["v"], np.squeeze(model.coef_[..., 1]))
        assert found.equals(sl.path(frame, y, loss=loss, alphas=[0.01]).coefficients(0.01))


def test_coefficients_of_tasks():
    Xs, ys = [pd.DataFrame(X[:, :2], columns=["u", "v"]), X[:, :3]], [Y, -Y]
    model = sl.SparseRegressor(alpha=0.1).fit(Xs, ys)
    for first, second in (model.coefficients(), sl.path(Xs, ys, alphas=[0.1]).coefficients(0.1)):
        assert first.to_dict() == {"(intercept)": model.intercept_[0], "u": model.coef_[0][0], "v": model.coef_[0][1]}
        assert second[["(intercept)", "x2"]].tolist() == [model.intercept_[1], model.coef_[1][2]]


@pytest.mark.parametrize(
    ("name", "penalty"),
    [*((name, None) for name in PROBLEMS), ("squared", MCP()), ("responses", Group()), ("logistic", L1L2())],
)
def test_max_size_cuts_the_path_before_the_first_larger_fit(name, penalty):
    whole, cut = (fitted(name, penalty, max_size=limit, tol=1e-10) for limit in (None, 2))
    count = np.argmax(whole.size > 2)
    np.testing.assert_array_equal(cut.alphas, whole.alphas[:count])
    np.testing.assert_allclose(cut.coef.toarray(), whole.coef.toarray()[:count], atol=1e-4)
    assert cut.stopped_early and "stopped early" in repr(cut) and not whole.stopped_early


def test_max_size_spares_the_work(monkeypatch):
    solved, certify = [], Walk._certify
    monkeypatch.setattr(
        Walk, "_certify", lambda walk, alphas, *more: solved.extend(alphas) or certify(walk, alphas, *more)
    )
    grid = sl.alpha_grid(X, Y)
    fit = sl.path(X, Y, alphas=[*grid, 0], max_size=2)
    assert len(fit.alphas) < 20 and min(solved) >= grid[len(fit.alphas) + 8] and 1.0 not in solved


def test_max_size_on_any_grid():
    alphas = [0.0, 2.0, 0.001, 50.0, 2.0]
    assert sl.path(X, Y, alphas=alphas, max_size=3).alphas.tolist() == [2.0, 50.0, 2.0]
    assert sl.path(X, Y, alphas=[0, 50], max_size=0).alphas.tolist() == [50.0]
    assert not sl.path(X, Y, alphas=alphas, max_size=12).stopped_early
    with pytest.raises(ValueError, match=r"max_size=3, but at the largest alpha, .* already has 12 nonzero"):
        sl.path(X, Y, "ridge", max_size=3)
    with pytest.raises(ValueError, match="max_size must be a whole number"):
        sl.path(X, Y, max_size=0.5)


@pytest.mark.parametrize("standardize", [True, False])
def test_the_plot_ranks_features_whatever_their_units(standardize):
    scaled = X[:, :3] * [1e4, 1, 1e-3]
    fit = sl.path(scaled, Y, loss="huber", standardize=True, alphas=[5, 0.5, 0])
    ax = fit.plot(Figure().subplots(), standardize=standardize)
    effects = fit.task_coef()[0] * scaled.std(axis=0)
    order = np.argsort(-abs(effects))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [f"x{j}" for j in order]
    assert ax.lines[0].get_ydata()[-1] == pytest.approx((effects if standardize else fit.task_coef()[0])[order[0]])
    assert "huber loss" in ax.get_title("left")
    ax.figure.draw_without_rendering()
    (top,) = ax.child_axes
    assert [label.get_text() for label in top.get_xticklabels()] == [str(size) for size in fit.size[::-1]]
    assert top.transData.transform((0.5, 0))[0] == pytest.approx(ax.transData.transform((0.5, 0))[0])
