import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from soslasso import LinearRegression, StabilitySelection
from soslasso.inference.entry_order import EntryOrder
from soslasso.inference.stability_bound import false_selection_bound, lowest_threshold
from soslasso.penalties import L1, L1L2, MCP, SCAD, SOS, Group, Lq
from soslasso.resampling.halves import Halves
from soslasso.tuning import Problem


def draw(n=100, p=200, strong=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 2 * X[:, :strong].sum(axis=1) + rng.normal(size=n)


def select(*data, penalty=None, loss="squared", groups=None, **options):
    options = {"n_pairs": 10, "random_state": 0} | options
    return StabilitySelection(penalty, loss, **options).fit(*data, groups=groups)


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([StabilitySelection(n_pairs=5)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_frequencies_repeat_with_the_five_strong_features_on_top():
    X, y = draw()
    model = select(X, y, n_pairs=50)
    assert list(model.get_support(indices=True)) == [0, 1, 2, 3, 4]
    assert model.bound_ <= 1
    assert model.frequencies_.sum() == pytest.approx(model.n_selected_)
    np.testing.assert_array_equal(select(X, y, n_pairs=50, n_jobs=2).frequencies_, model.frequencies_)
    assert (select(X, y, n_pairs=50, random_state=1).frequencies_ != model.frequencies_).any()


def test_units_and_sparse_storage_change_nothing():
    X, y = draw(60, 40, 3)
    expected = select(X, y).frequencies_
    rescaled = X * np.geomspace(1e-6, 1e6, 40)
    for same in (rescaled, sparse.csr_array(rescaled), sparse.csc_matrix(X)):
        np.testing.assert_array_equal(select(same, 1e-5 * y).frequencies_, expected)


def test_a_half_selects_the_first_features_of_the_exact_lasso_path():
    X, _ = draw(80, 30)
    y, rows = X[:, :8] @ 0.6 ** np.arange(8), np.arange(40)
    order = EntryOrder(Problem(X, y, standardize=True), L1(), by_set=False)
    active = lars_path(stats.zscore(X[rows]), y[rows] - y[rows].mean(), method="lasso", max_iter=6)[1]
    assert list(order.first(6, [rows])[0]) == active


@pytest.mark.parametrize("penalty", [L1L2(0.5), L1L2(0.0), MCP(), SCAD(), Lq(), SOS(np.arange(40) // 4)])
def test_every_penalty_finds_the_strong_features(penalty):
    model = select(*draw(160, 40, 3), penalty=penalty)
    assert set(np.argsort(-model.frequencies_)[:3]) <= {0, 1, 2, 3}
    assert model.get_support()[:3].all()


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson", "responses"])
def test_every_loss_finds_the_strong_features(loss):
    X, y = draw(200, 30, 2)
    target = {
        "logistic": np.where(y > 1, "high", "low"),
        "multinomial": np.digitize(y, [-1, 1]),
        "poisson": np.random.default_rng(0).poisson(np.exp(y / 4)),
        "responses": X[:, :2] + 0.1 * X[:, 2:4][::-1],
    }[loss]
    model = select(X, target, loss=loss.replace("responses", "squared"), max_false=0.2)
    assert list(model.get_support(indices=True)) == [0, 1]


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_sets_are_selected_across_tasks(l1_ratio):
    (X, _), (Z, _) = draw(60, 40), draw(50, 60, seed=1)
    penalty = SOS([np.arange(40) // 2, np.arange(60) // 3], l1_ratio=l1_ratio)
    model = select([X, Z], [X[:, 4] + X[:, 11], Z[:, 7] - Z[:, 16]], penalty=penalty, by="set", n_selected=2)
    assert list(model.selected_sets_) == [2, 5]
    assert [list(each) for each in model.get_support(indices=True)] == [[4, 5, 10, 11], [6, 7, 8, 15, 16, 17]]
    np.testing.assert_array_equal(model.transform([X, Z])[0], X[:, [4, 5, 10, 11]])
    assert model.plot(Figure().subplots()).patches[0].get_width() == 1


def test_unpenalised_features_are_kept_without_using_up_the_selection():
    X, y = draw(80, 30, 2)
    weights = (np.arange(30) < 28).astype(float)
    for penalty in (L1(weights), Group(np.arange(30), weights=weights)):
        model = select(X, y, penalty=penalty, n_selected=2)
        assert list(model.get_support(indices=True)) == [0, 1, 28, 29]
        assert model.frequencies_[:28].sum() == pytest.approx(2)


def test_false_selections_on_noise_are_within_the_bound():
    rng = np.random.default_rng(0)
    fits = [select(rng.normal(size=(40, 100)), rng.normal(size=40), max_false=2) for _ in range(12)]
    assert np.mean([fit.get_support().sum() for fit in fits]) <= fits[0].bound_


def test_bounds_by_hand():
    assert false_selection_bound(20, 1000, 0.7, 50, "none") == pytest.approx(1)
    assert false_selection_bound(20, 1000, 0.7, 50, "unimodal") == pytest.approx(0.4 / 0.78)
    assert false_selection_bound(20, 1000, 0.9, 50, "unimodal") == pytest.approx(0.4 * 0.44 / 1.02)
    assert false_selection_bound(7, 10, 0.9, 50, "unimodal") == pytest.approx(4.9 / 0.8)
    assert lowest_threshold(20, 1000, 1.001, 50, "none") == 0.7


def test_halves_are_disjoint_and_respect_classes_groups_and_zero_weights():
    rng, labels, groups = np.random.default_rng(0), np.arange(66) < 12, np.arange(66) // 3
    weights = (groups < 20).astype(float)
    for names in (None, groups):
        splitter = Halves(weights, labels, names, "")
        for _ in range(20):
            first, second = splitter.draw(rng)
            assert sorted([*first, *second]) == list(range(60))
            assert labels[first].sum() == labels[second].sum() == 6
            assert names is None or not set(groups[first]) & set(groups[second])


def test_groups_keep_repeated_rows_from_passing_for_evidence():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 8)
    X, y = rng.normal(size=(20, 200))[groups], rng.normal(size=20)[groups]
    assert select(X, y, n_selected=8).get_support().sum() >= 4
    assert select(X, y, n_selected=8, groups=groups).get_support().sum() <= 1


def test_works_in_a_searched_pipeline_and_keeps_names():
    X, y = draw(60, 20, 2)
    frame = pd.DataFrame(X).add_prefix("gene$")
    steps = make_pipeline(StabilitySelection(L1L2(), n_pairs=3, n_selected=2, random_state=0), LinearRegression())
    search = GridSearchCV(steps, {"stabilityselection__penalty__l1_ratio": [0.5, 1]}, cv=2).fit(frame, y)
    model = search.best_estimator_[0]
    assert list(model.get_feature_names_out()) == ["gene$0", "gene$1"]
    assert model.plot(Figure().subplots()).get_yticklabels()[0].get_text() == r"gene\$0"


def test_unconverged_halves_give_one_warning():
    with pytest.warns(ConvergenceWarning, match="halves") as caught:
        assert not select(*draw(40, 30), solver="ista", max_iter=1, n_pairs=2, n_jobs=2).converged_
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "set"}, "needs a penalty with sets"),
        ({"n_selected": 15}, "lower n_selected"),
        ({"n_selected": 21}, "only 20"),
        ({"threshold": 0.5}, "threshold"),
        ({"threshold": 0.55, "max_false": 0.01}, "Raise one"),
        ({"groups": np.zeros(40)}, "2 groups"),
        ({"groups": np.arange(39)}, "groups has shape"),
        ({"groups": np.r_[np.nan, np.arange(39)]}, "none missing"),
        ({"loss": "logistic", "groups": np.arange(40) // 4}, "class 1"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        select(draw(40, 20)[0], (np.arange(40) < 4).astype(int), **options)


@pytest.mark.parametrize(
    ("labels", "loss"),
    [(["a", "b"], "logistic"), ([0, 1], "logistic"), ([*"abc"], "multinomial"), ([0, 1, 2], "squared")],
)
def test_the_loss_follows_from_y(labels, loss):
    X = np.random.default_rng(0).normal(size=(60, 30))
    y = np.array(labels)[X[:, 0].argsort().argsort() * len(labels) // 60]
    found, told = (StabilitySelection(loss=name, n_pairs=5, random_state=0).fit(X, y) for name in ("auto", loss))
    np.testing.assert_array_equal(found.frequencies_, told.frequencies_)
    assert found.get_support()[0]
