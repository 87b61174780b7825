import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import soslasso as sl
from soslasso.penalties import L1L2, MCP, SOS
from tests.estimators.simulated import classification, regression

ESTIMATORS = [
    sl.Lasso(),
    sl.ElasticNet(),
    sl.MultiTaskLasso(),
    sl.LassoCV(alphas=10),
    sl.ElasticNetCV(alphas=10),
    sl.MultiTaskLassoCV(alphas=5, cv=3),
    sl.SparseRegressor(),
    sl.SparseRegressor(MCP()),
    sl.SparseRegressor(loss="poisson"),
    sl.SparseRegressor(loss="tweedie"),
    sl.SparseRegressor(loss="huber"),
    sl.SparseClassifier(),
    sl.SOSLasso(),
    sl.SOSLassoClassifier(),
    sl.RelaxedLasso(),
    sl.AdaptiveLasso(),
    sl.ConstrainedLasso(),
    sl.BasisPursuit(max_rss=1e9),
    sl.SparseRegressorCV(n_alphas=10),
    sl.SparseClassifierCV(n_alphas=10),
    sl.SparseRegressorIC(n_alphas=10),
    sl.SparseClassifierIC(n_alphas=10),
]


@pytest.mark.filterwarnings("ignore:The smallest alpha on the grid did best")  # some of these data have no noise
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    check_estimator(estimator, on_skip=None)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


SETS = sl.Sets.from_lists([[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8, 9]], n_features=10)


@pytest.mark.parametrize(
    ("estimator", "parameter", "values"),
    [
        (sl.SparseRegressor(SOS(SETS), 0.1), "penalty__l1_ratio", [0.2, 0.8]),
        (sl.SparseClassifier(L1L2(), 0.05), "penalty__l1_ratio", [0.2, 0.8]),
        (sl.SparseRegressorCV(MCP(), n_alphas=5, cv=2), "penalty__gamma", [1.5, 30.0]),
        (sl.SOSLasso(SETS, 0.1), "l1_ratio", [0.2, 0.8]),
        (sl.SOSLassoClassifier(np.arange(10) // 2), "alpha", [0.01, 0.1]),
        (sl.ConstrainedLasso(), "radius", [1.0, 5.0]),
        (sl.BasisPursuit(), "max_rss", [30.0, 100.0]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_search_in_a_pipeline_then_pickle(estimator, parameter, values):
    X, y = classification() if is_classifier(estimator) else regression()
    before = pickle.dumps(estimator)
    name = f"{type(estimator).__name__.lower()}__{parameter}"
    scoring = "neg_log_loss" if is_classifier(estimator) else "r2"
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {name: values}, cv=3, scoring=scoring)
    search.fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    direct = clone(estimator).set_params(**{parameter: search.best_params_[name]})
    direct.fit(StandardScaler().fit_transform(X), y)
    np.testing.assert_allclose(search.best_estimator_[-1].coef_, direct.coef_, atol=1e-9)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    assert pickle.dumps(estimator) == before


def test_a_plain_fit_loads_no_heavy_library():
    script = (
        "import sys, numpy, soslasso\nsoslasso.Lasso(0.1).fit(numpy.eye(3), numpy.arange(3.0))\nprint(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    heavy = {"matplotlib", "nilearn", "sklearn.model_selection", "sklearn.linear_model", "sklearn.metrics"}
    assert not heavy & set(loaded.stdout.split())
