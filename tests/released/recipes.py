"""What the stored models were fitted to and how, and what is recorded of each.

`make.py` runs this file under release 0.1.0, so it may use only names that the release had.
"""

import dataclasses
import json

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import model_selection
from sklearn.base import BaseEstimator

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, SCAD, SOS, Group, Lq

N_ROWS, FEATURES = 48, [*"abcdef"]
# These take no argument, or else the features.
DESCRIBING = ("summary", "credible_interval", "confidence_interval", "adjusted_p_values", "get_support", "task_coef")
PREDICTING = ("predict", "predict_proba", "decision_function", "transform")


def simulate():
    """One table, with a target of each kind."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N_ROWS, len(FEATURES))), columns=FEATURES)
    signal, noise = 2 * table["a"] - table["c"], rng.normal(size=(3, N_ROWS))
    return table.assign(
        amount=3 + signal + noise[0],
        other=table["a"] + noise[1],
        count=rng.poisson(np.exp(0.5 + signal / 4)),
        side=np.where(signal + 2 * noise[1] > 0, "up", "down"),
        grade=pd.qcut(signal + 2 * noise[2], 3, labels=["low", "mid", "high"]).astype(str),
        city=rng.choice(["Lyon", "Málaga", "Oslo"], N_ROWS),
        site=np.repeat(["north", "south"], N_ROWS // 2),
        litter=np.arange(N_ROWS) // 3,
        weight=rng.integers(1, 4, N_ROWS),
    ).round(4)


def arguments(table, data):
    """X and y: `data` names the target, and after a slash how the features are given."""
    target, _, layout = data.partition("/")
    X, y = table[FEATURES], table[["amount", "other"] if target == "both" else target].to_numpy()
    if layout == "tasks":
        return [X.to_numpy()[:26], X.to_numpy()[26:]], [y[:26], y[26:]]
    return (sparse.csc_array(X.to_numpy()) if layout == "sparse" else X), y


def sets():
    line = np.arange(len(FEATURES), dtype=float)[:, None]
    return {
        "labels": sl.Sets.from_labels([*"xxyyzz"]),
        "lists": sl.Sets.from_lists([[0, 1, 2], [2, 3], [3, 4, 5]], len(FEATURES), names=["first", 2, "third"]),
        "coordinates": sl.Sets.from_coordinates([line, line], 2, 1),
    }


def penalties():
    return {
        "L1": L1(),
        "L1-weights": L1(weights=[1, 0, 1, 2, 9, 1]),
        "L1L2": L1L2(0.3),
        "ridge": L1L2(0.0),
        "SOS": SOS(sets()["lists"], 0.4, set_weights=[1, 2, 1]),
        "Group": Group([1, 1, 2, 2, 3, 3]),
        "SCAD": SCAD(),
        "SCAD-gamma": SCAD(15.0),
        "MCP": MCP(),
        "MCP-gamma": MCP(12.0),
        "Lq": Lq(),
    }


def estimators():
    """Each unfitted estimator, and its data."""
    lists, shared = sets()["lists"], sets()["coordinates"]
    tuned = {"n_alphas": 5, "alpha_min_ratio": 0.05, "cv": 3}
    chains = {"n_chains": 2, "n_draws": 40, "n_warmup": 20}
    shuffled = model_selection.KFold(3, shuffle=True, random_state=0)
    stratified = model_selection.StratifiedKFold(3)
    predefined = model_selection.PredefinedSplit(np.arange(N_ROWS) % 3)
    made = {
        "AdaptiveLasso": (sl.AdaptiveLasso(0.1), "amount"),
        "BasisPursuit": (sl.BasisPursuit(90.0), "amount"),
        "BayesianLasso": (sl.BayesianLasso(**chains, random_state=0), "amount"),
        "BayesianLasso-state": (sl.BayesianLasso(1.0, **chains, random_state=np.random.RandomState(0)), "amount"),
        "ConstrainedLasso": (sl.ConstrainedLasso(2.0), "amount"),
        "DebiasedLasso": (sl.DebiasedLasso(), "amount"),
        "ElasticNet": (sl.ElasticNet(0.1), "amount"),
        "ElasticNetCV": (sl.ElasticNetCV(l1_ratio=[0.5, 0.9], alphas=5, cv=predefined), "amount"),
        "Lasso": (sl.Lasso(0.1, warm_start=True), "amount"),
        "Lasso-sparse": (sl.Lasso(0.1, positive=True), "amount/sparse"),
        "Lasso-responses": (sl.Lasso(0.1), "both"),
        "LassoCV": (sl.LassoCV(alphas=5, cv=shuffled), "amount"),
        "LinearRegression": (sl.LinearRegression(), "amount"),
        "LinearRegression-responses": (sl.LinearRegression(fit_intercept=False), "both"),
        "LinearRegression-sparse": (sl.LinearRegression(), "amount/sparse"),
        "MultiTaskLasso": (sl.MultiTaskLasso(0.1), "both"),
        "RelaxedLasso": (sl.RelaxedLasso(0.2, 0.5), "amount"),
        "Ridge": (sl.Ridge(2.0), "amount"),
        "RidgeCV": (sl.RidgeCV(store_cv_results=True), "both"),
        "RidgeCV-splitter": (sl.RidgeCV(cv=model_selection.ShuffleSplit(3, random_state=0)), "amount"),
        "SOSLasso": (sl.SOSLasso(lists, 0.1), "amount"),
        "SOSLasso-tasks": (sl.SOSLasso(shared, 0.1, warm_start=True), "amount/tasks"),
        "SOSLassoClassifier": (sl.SOSLassoClassifier(lists, 0.03, class_weight="balanced"), "side"),
        "SOSLassoClassifier-tasks": (sl.SOSLassoClassifier(shared, 0.05), "side/tasks"),
        "SparseClassifier-classes": (sl.SparseClassifier(alpha=0.03, class_weight={"low": 2.0}), "grade"),
        "SparseClassifier-default-SCAD": (sl.SparseClassifier(SCAD(), 0.1), "side"),
        "SparseClassifier-default-MCP": (sl.SparseClassifier(MCP(), 0.1), "side"),
        "SparseClassifierCV": (sl.SparseClassifierCV(**tuned | {"cv": stratified}, scoring="roc_auc"), "side"),
        "SparseClassifierCV-tasks": (sl.SparseClassifierCV([SOS(shared, 0.2), SOS(shared)], **tuned), "side/tasks"),
        "SparseClassifierIC": (sl.SparseClassifierIC(n_alphas=5, alpha_min_ratio=0.05), "side"),
        "SparseRegressor-counts": (sl.SparseRegressor(alpha=0.05, loss="poisson", standardize=True), "count"),
        "SparseRegressor-bounds": (sl.SparseRegressor(alpha=0.1, bounds=(-0.5, np.inf)), "amount"),
        "SparseRegressor-proximal": (sl.SparseRegressor(alpha=0.1, solver=sl.Proximal(restart=False)), "amount"),
        "SparseRegressorCV": (sl.SparseRegressorCV([L1(), L1L2(0.3)], **tuned, rule="1se"), "amount"),
        "SparseRegressorCV-relaxed": (sl.SparseRegressorCV(**tuned, relax=[0.0, 1.0], adaptive=1.0), "amount"),
        "SparseRegressorCV-counts": (sl.SparseRegressorCV(**tuned, loss="poisson"), "count"),
        "SparseRegressorIC": (sl.SparseRegressorIC(n_alphas=5, criterion="ebic"), "amount"),
        "StabilitySelection": (sl.StabilitySelection(n_pairs=30, random_state=np.random.default_rng(0)), "amount"),
        "StabilitySelection-sets": (sl.StabilitySelection(Group(lists), by="set", n_pairs=30, random_state=0), "side"),
    }
    for name, penalty in penalties().items():
        made[f"SparseRegressor-{name}"] = sl.SparseRegressor(penalty, 0.2), "amount"
    return made


def paths():
    """The options of each call of `path`, and its data."""
    overlapping = SOS(sets()["coordinates"])
    return {
        "squared": ({}, "amount"),
        "responses": ({"penalty": SOS(sets()["lists"])}, "both"),
        "poisson": ({"loss": "poisson", "penalty": L1L2()}, "count"),
        "logistic": ({"loss": "logistic", "penalty": MCP()}, "side"),
        "multinomial": ({"loss": "multinomial"}, "grade"),
        "history": ({"solver": "fista"}, "amount/sparse"),
        "tasks": ({"loss": "logistic", "penalty": overlapping}, "side/tasks"),
        "multinomial-tasks": ({"loss": "multinomial", "penalty": overlapping}, "grade/tasks"),
    }


def tables():
    """The options of each call of `fit_table`, and the columns that it gets beside the features."""
    return {
        "regression": ({"target": "amount", "unpenalized": ["b"], "stability": True}, ["city"]),
        "counts": ({"target": "count", "kind": "counts", "weights": "weight"}, ["weight"]),
        "two-classes": ({"target": "side", "penalty": "scad", "alpha": 0.1}, ["site"]),
        "balanced": ({"target": "side", "balance": True, "alpha": 0.05, "groups": "litter"}, ["litter"]),
        "three-classes": ({"target": "grade", "alpha": 0.05}, ["city"]),
        "tasks": ({"target": "amount", "task": "site", "alpha": 0.1}, ["site"]),
        "imputed": ({"target": "amount", "missing": "impute", "alpha": 0.1}, ["city"]),
        "least-squares": ({"target": "amount", "penalty": "least-squares"}, ["city"]),
    }


def table_for(table, name):
    options, extra = tables()[name]
    table = table[[*FEATURES, *extra, options["target"]]].copy()
    table.insert(0, "sample", [f"S{row:02}" for row in range(len(table))])
    if options.get("missing"):
        table.loc[[3, 17], "a"] = np.nan
    return table


def flatten(value, place=""):
    """Every number and word that is public in a value, by the way to it."""
    if sparse.issparse(value):
        value = value.toarray()
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return {place: type(value).__name__}
    if isinstance(value, pd.DataFrame):
        value = value.reset_index().to_dict("list")
    if isinstance(value, np.ndarray | np.generic | pd.Series):
        value = np.asarray(value).tolist()
    if dataclasses.is_dataclass(value) or hasattr(value, "__dict__"):
        public = {name: item for name, item in vars(value).items() if not name.startswith("_")}
        value = public | {"__class__": type(value).__name__}
    if isinstance(value, list | tuple) and any(not _is_plain(item) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {way: leaf for key, item in value.items() for way, leaf in flatten(item, f"{place}/{key}").items()}
    return {place: value}


def _is_plain(value):
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def answers(model, X):
    """What a model's methods return."""
    found = {name: getattr(model, name)(X) for name in PREDICTING if hasattr(model, name)}
    for name in DESCRIBING:
        if hasattr(model, name):
            try:
                found[name] = getattr(model, name)()
            except ValueError:  # least squares has no summary of sparse features or of several responses
                assert isinstance(model, BaseEstimator) and name == "summary"
    if isinstance(model, sl.PathResult) and isinstance(model.penalty, SOS):
        found["active_sets"] = model.active_sets()
    return flatten(found)


def assert_holds(found, expected):
    """All that was recorded is there and unchanged. There may be more."""
    assert not set(expected) - set(found)
    for place, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[place], value, rtol=1e-9, atol=1e-12, err_msg=place, strict=True)
        else:
            assert json.loads(json.dumps(found[place])) == value, place
