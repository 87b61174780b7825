"""Inside scikit-learn's selectors, and under its metadata routing."""

import numpy as np
import pytest
import sklearn
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import soslasso as sl

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 12))
Y = X[:, :6] @ [9, 7, 0.5, 0.5, 0.4, 0.4] + RNG.normal(size=200) / 4
GROUPS = RNG.permutation(200) // 20


@pytest.mark.parametrize(
    "model",
    [
        sl.SparseRegressor(alpha=0.1),
        sl.SparseRegressorCV(rule="1se"),
        sl.SparseRegressorIC(),
        sl.SparseClassifier(alpha=0.003),
        sl.SOSLasso(np.arange(12) // 2, 0.1),
    ],
    ids=repr,
)
def test_select_from_model_keeps_what_was_selected(model):
    chooser = SelectFromModel(model).fit(X, Y > 0 if sklearn.base.is_classifier(model) else Y)
    selected = np.ravel(chooser.estimator_.coef_) != 0
    assert chooser.get_support().tolist() == selected.tolist() and 2 < selected.sum() < 12


@pytest.mark.parametrize("model", [sl.LassoCV(alphas=5), sl.ElasticNetCV(alphas=5), sl.SparseRegressorCV(alphas=5)])
def test_routed_groups_reach_the_inner_folds(model):
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, Y, cv=GroupKFold(3), params={"groups": GROUPS}, return_estimator=True)
        search = GridSearchCV(model, {"rule": ["min", "1se"]}, cv=GroupKFold(2)).fit(X, Y, groups=GROUPS)
        assert search.best_score_ > 0.9
    train = next(GroupKFold(3).split(X, Y, GROUPS))[0]
    expected = sklearn.clone(model).fit(X[train], Y[train], groups=GROUPS[train])
    np.testing.assert_array_equal(found["estimator"][0].cv_loss_, expected.cv_loss_)


def test_routed_groups_reach_stability_selection():
    selection = sl.StabilitySelection(n_pairs=5, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline(StandardScaler(), selection, sl.Ridge()).fit(X, Y, groups=GROUPS)
    expected = sklearn.clone(selection).fit(X, Y, groups=GROUPS)
    np.testing.assert_array_equal(selection.frequencies_, expected.frequencies_)
