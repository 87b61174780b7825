import json

import numpy as np
import pytest

import soslasso as sl
from tests.estimators.simulated import regression


def rss(model, X, y):
    return np.sum((y - model.predict(X)) ** 2)


@pytest.mark.parametrize("shape", [(60, 10), (30, 80)])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("alpha", [0.5, 0.02])
def test_three_forms_agree(shape, scale, alpha):
    X, y = regression(*shape)
    unscaled = sl.Lasso(alpha).fit(X, y).coef_
    y = scale * y
    lasso = sl.Lasso(alpha * scale).fit(X, y)
    for form in sl.ConstrainedLasso(abs(lasso.coef_).sum()), sl.BasisPursuit(rss(lasso, X, y)), lasso:
        form.fit(X, y)
        np.testing.assert_allclose(form.coef_ / scale, unscaled, rtol=0, atol=1e-8)
        assert form.intercept_ / scale == pytest.approx(lasso.intercept_ / scale, abs=1e-8)
        assert getattr(form, "alpha_", alpha * scale) / scale == pytest.approx(alpha, rel=1e-8)


def test_exact_fit_recovers_a_sparse_signal():
    X, y = regression(30, 80, noise=0)
    expected = np.r_[2, -1.5, 1, np.zeros(77)]
    np.testing.assert_allclose(sl.BasisPursuit().fit(X, y).coef_, expected, atol=1e-8)


def test_slack_and_impossible_bounds():
    X, y = regression()
    solution, (least,), *_ = np.linalg.lstsq(np.column_stack([X, np.ones(60)]), y)
    np.testing.assert_allclose(sl.ConstrainedLasso(1e6).fit(X, y).coef_, solution[:-1], atol=1e-8)
    assert not sl.BasisPursuit(1.01 * 60 * y.var()).fit(X, y).coef_.any()
    with pytest.raises(ValueError, match=str(least)[:4]):
        sl.BasisPursuit(least / 2).fit(X, y)


@pytest.fixture
def published(shared):
    def load(name):
        folder = shared / "data" / "regression"
        entry = json.loads((folder / "published.json").read_text())[name]
        return entry, np.load(folder / entry["data"])

    return load


def test_elements_of_statistical_learning_table_3_3(published):
    entry, data = published("esl_table_3_3_lasso")
    X, y, train = data["X"], data["y"], data["train"]
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    model = sl.SparseRegressor(alpha=entry["settings"]["lambda"], standardize=True).fit(Z[train], y[train])
    errors = (y[~train] - model.predict(Z[~train])) ** 2
    ours = {
        "intercept": model.intercept_,
        "coef": model.coef_,
        "test_error": errors.mean(),
        "test_error_se": errors.std(ddof=1) / np.sqrt(len(errors)),
    }
    for name, figure in entry["published"].items():
        np.testing.assert_allclose(ours[name], figure, rtol=0, atol=entry["abs_tol"][name])


def test_efron_lasso_path(published):
    entry, data = published("efron_2004_lasso_path")
    X, y, figures = data["X"], data["y"], entry["published"]
    entered = (sl.path(X, y, n_alphas=1000).coef.toarray() != 0).argmax(axis=0)
    assert len(set(entered)) == 10
    assert (np.argsort(entered) + 1).tolist() == figures["entry_order"]
    t_ols = abs(sl.Lasso(0).fit(X, y).coef_).sum()
    assert t_ols == pytest.approx(figures["t_ols"], abs=entry["abs_tol"]["t_ols"])
    bounded = sl.ConstrainedLasso(1000).fit(X, y)
    assert (np.flatnonzero(bounded.coef_) + 1).tolist() == figures["active_at_t_1000"]
    assert bounded.alpha_ == pytest.approx(entry["settings"]["lambda_at_t_1000"], abs=1e-6)
