"""Every kind of model that release 0.1.0 saved opens whole, and does all that it did."""

import json

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.base import clone

import soslasso as sl
from tests.released import recipes

ESTIMATORS = {name: data for name, (_, data) in recipes.estimators().items()}
PATHS = {f"path-{name}": data for name, (_, data) in recipes.paths().items()}
TABLES = [f"table-{name}" for name in recipes.tables()]
PARTS = [f"sets-{name}" for name in recipes.sets()] + [f"penalty-{name}" for name in recipes.penalties()]
NAMES = [*ESTIMATORS, *PATHS, *TABLES, *PARTS]


def features(table, name):
    if name in TABLES:
        return recipes.table_for(table, name.removeprefix("table-"))
    return None if name in PARTS else recipes.arguments(table, (ESTIMATORS | PATHS)[name])[0]


def test_no_stored_model_is_left_out(stored):
    assert {file.stem for file in (stored / "models").iterdir()} == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_attributes_and_answers_are_as_they_were(stored, table, name, tmp_path):
    expected = json.loads((stored / "models" / f"{name}.json").read_text())
    model = sl.load(stored / "models" / name)
    sl.save(model, tmp_path / "again")
    for copy in (model, sl.load(tmp_path / "again")):
        recipes.assert_holds(recipes.flatten(copy), expected["attributes"])
        recipes.assert_holds(recipes.answers(copy, features(table, name)), expected["answers"])
        assert repr(copy)


@pytest.mark.parametrize("name", [*ESTIMATORS, *PATHS])
def test_plots_and_intervals(stored, table, name):
    model = sl.load(stored / "models" / name)
    for method in ("plot", "plot_cv"):
        if hasattr(model, method):
            assert np.ravel(getattr(model, method)())[0].has_data()
            pyplot.close("all")
    if hasattr(model, "predictive_interval"):
        X = features(table, name)
        lower, upper = model.predictive_interval(X).T
        assert ((lower < model.predict(X)) & (model.predict(X) < upper)).all()


def outcome(model, X):
    values = model.frequencies_ if isinstance(model, sl.StabilitySelection) else model.coef_
    return np.concatenate([np.ravel(part) for part in values] if isinstance(X, list) else [np.ravel(values)])


@pytest.mark.filterwarnings("ignore:The chains have not mixed")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_can_be_fitted_again(stored, table, name):
    model, (X, y) = sl.load(stored / "models" / name), recipes.arguments(table, ESTIMATORS[name])
    before = outcome(model, X)
    # A later release may tune or sample in another way, but one objective has one optimum.
    is_determined = not {"cv", "n_draws", "n_pairs", "penalty_level"} & set(model.get_params(deep=False))
    for refitted in (clone(model).fit(X, y), model.fit(X, y)):
        if is_determined:
            np.testing.assert_allclose(outcome(refitted, X), before, atol=5e-3)
        else:
            assert np.corrcoef(outcome(refitted, X), before)[0, 1] > 0.9


@pytest.mark.parametrize("name", recipes.penalties())
def test_a_penalty_gives_the_fit_that_it_gave(stored, table, name):
    penalty, fitted = (sl.load(stored / "models" / f"{kind}-{name}") for kind in ("penalty", "SparseRegressor"))
    fit = sl.path(*recipes.arguments(table, "amount"), penalty, alphas=[fitted.alpha])
    np.testing.assert_allclose(fit.task_coef()[0], fitted.coef_, atol=5e-3)
