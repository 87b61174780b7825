import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, RepeatedKFold, RepeatedStratifiedKFold

import soslasso as sl
from soslasso.tabular import Column, TableModel
from tests.damage import count_refusals

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(40, 4)), columns=[*"abcd"])
Y = 2 * X["a"].to_numpy() + RANDOM.normal(size=40)
LABELS = np.where(Y > 0, "up", "down").astype(object)
ESTIMATORS = [name for name in sl.__all__ if hasattr(getattr(sl, name), "get_params")]
ARGUMENTS = {
    "SOSLasso": {"sets": [1, 1, 2, 2], "alpha": 0.1},
    "SOSLassoClassifier": {"sets": sl.Sets.from_lists([[0, 1], [1, 2]], 4), "alpha": 0.01},
    "BasisPursuit": {"max_rss": 80},
    "BayesianLasso": {"random_state": np.random.RandomState(0)},
    "LassoCV": {"cv": KFold(3, shuffle=True, random_state=0)},
    "SparseRegressorCV": {"penalty": [sl.penalties.L1(), sl.penalties.L1L2(0.3)], "cv": 3},
    "StabilitySelection": {"n_pairs": 5, "random_state": np.random.default_rng(0)},
}


def assert_same(left, right):
    if sparse.issparse(left):
        left, right = left.toarray(), right.toarray()
    if isinstance(left, np.random.RandomState | np.random.Generator):
        assert left.random() == right.random()
    elif hasattr(left, "__dict__"):
        assert type(left) is type(right)
        assert_same(vars(left), vars(right))
    elif isinstance(left, dict):
        assert left.keys() == right.keys()
        assert_same(list(left.values()), [right[key] for key in left])
    elif isinstance(left, list | tuple):
        assert type(left) is type(right)
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(left, right, strict=isinstance(left, np.ndarray))


def round_trip(model, tmp_path):
    sl.save(model, tmp_path / "model")
    loaded = sl.load(tmp_path / "model")
    assert_same(model, loaded)
    return loaded


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_comes_back(name, tmp_path):
    model = getattr(sl, name)(**ARGUMENTS.get(name, {}))
    y = LABELS if is_classifier(model) else np.column_stack([Y, -Y]) if name.startswith("MultiTask") else Y
    y = sl.Survival(np.exp(-Y), np.arange(40) % 4 > 0) if "Cox" in name else y
    loaded = round_trip(model.fit(X, y), tmp_path)
    use = "predict" if hasattr(model, "predict") else "transform"
    np.testing.assert_array_equal(getattr(loaded, use)(X), getattr(model, use)(X))
    assert clone(loaded).get_params().keys() == model.get_params().keys()


def test_a_path_over_tasks_comes_back(tmp_path):
    penalty = sl.penalties.SOS(sl.Sets.from_coordinates([np.arange(4.0)[:, None]] * 2, 2, 1))
    fit = sl.path([X, X[:30]], [LABELS, LABELS[:30]], penalty, "logistic", n_alphas=4, alpha_min_ratio=0.1)
    loaded = round_trip(fit, tmp_path)
    assert_same(loaded.predict([X, X]), fit.predict([X, X]))
    assert_same(loaded.active_sets(), fit.active_sets())


@pytest.mark.parametrize("kind", [RepeatedKFold, RepeatedStratifiedKFold])
def test_a_splitter_that_repeats_another_comes_back(kind, tmp_path):
    splitter = kind(n_splits=2, n_repeats=2, random_state=0)
    sl.save(sl.SparseClassifierCV(cv=splitter), tmp_path / "model")
    assert_same(list(sl.load(tmp_path / "model").cv.split(X, LABELS)), list(splitter.split(X, LABELS)))


@pytest.mark.parametrize("kind", [pd.Series, dict])
def test_named_weights_keep_their_names(kind, tmp_path):
    weights = kind({"d": 1.0, "c": 1.0, "b": 0.0, "a": 100.0})
    sl.save(sl.SparseRegressor(sl.penalties.L1(weights), 0.5), tmp_path / "model")
    assert sl.load(tmp_path / "model").fit(X, Y).coef_.nonzero()[0].tolist() == [1]


def test_a_loss_given_as_an_object_comes_back_and_predicts_tables(tmp_path):
    model = sl.SparseRegressor(alpha=0.1, loss=sl.losses.Poisson()).fit(X, np.abs(Y))
    assert isinstance(round_trip(model, tmp_path).loss, sl.losses.Poisson)
    np.testing.assert_allclose(TableModel.load(tmp_path / "model").predict(X)["prediction"], model.predict(X))


def test_code_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match=r"SparseRegressorCV\.scoring is a function"):
        sl.save(sl.SparseRegressorCV(scoring=lambda model, X, y: 0), tmp_path / "model")
    with pytest.raises(ValueError, match="A dict cannot be saved"):
        sl.save({}, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def rewritten(tmp_path, member, change):
    sl.save(sl.path(X, Y, n_alphas=3), tmp_path / "path")
    with zipfile.ZipFile(tmp_path / "path") as old, zipfile.ZipFile(tmp_path / "model", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return tmp_path / "model"


def as_npy(array):
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=True)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("model.json", lambda text: text.replace(b'"version": 2', b'"version": 3'), "version 3.*Upgrade"),
        ("model.json", lambda text: text.replace(b"PathResult", b"Study"), "unknown class, 'Study'"),
        ("model.json", lambda _: b"[" * 100_000, "damaged"),
        ("0.npy", lambda _: as_npy(np.array([{}])), "allow_pickle"),
        ("2.npy", lambda data: as_npy(np.load(io.BytesIO(data)) + 1000), "indices"),
    ],
)
def test_altered_files_are_refused(tmp_path, member, change, cause):
    with pytest.raises(ValueError, match=cause):
        sl.load(rewritten(tmp_path, member, change))


def test_damaged_files_are_refused_or_unchanged(tmp_path):
    original = TableModel("y", "logistic", [Column("a")], np.ones((1, 1, 1)), np.ones((1, 1)), classes=("down", "up"))
    sl.save(original, tmp_path / "model")
    assert count_refusals(lambda file: assert_same(original, sl.load(file)), tmp_path / "model") > 50
