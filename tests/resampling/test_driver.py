"""The nested driver, against plain loops over scikit-learn's estimators."""

import pickle

import numpy as np
import pytest
from sklearn import linear_model, metrics

from soslasso.data import Preprocessed
from soslasso.losses import get_loss
from soslasso.penalties import L1, L1L2, SOS
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.choice import Choice, CVResult
from soslasso.resampling.condense import condense
from soslasso.resampling.driver import Driver, count_fits
from soslasso.resampling.executors.threads import Threads
from soslasso.resampling.folds import UntrainableFoldError, deal_folds
from soslasso.resampling.grids import given_grid, grid_down_to, relative_grid
from soslasso.resampling.metrics import score
from soslasso.resampling.pieces import Workload
from soslasso.resampling.splits import LabelledFolds
from soslasso.tuning import Problem
from tests.estimators.simulated import classification, regression, tasks

ALPHAS, RATIOS = [1.0, 0.3, 0.1, 0.03, 0.003], [0.2, 1.0]


def uneven_folds(n):
    return np.random.default_rng(1).choice(4, n, p=[0.1, 0.2, 0.3, 0.4])


def fill(X, weight):
    return np.where(np.isnan(X), np.nanmean(X[weight > 0], axis=0), X)


def predict(X, y, train, ratio, alpha):
    X = fill(X, train)
    return linear_model.ElasticNet(alpha, l1_ratio=ratio, tol=1e-12).fit(X[train], y[train]).predict(X)


def pooled_losses(X, y, labels, usable):
    squares = np.zeros((len(RATIOS), len(ALPHAS)))
    for fold in np.unique(labels[usable]):
        for at in np.ndindex(squares.shape):
            errors = y - predict(X, y, usable & (labels != fold), RATIOS[at[0]], ALPHAS[at[1]])
            squares[at] += np.sum(errors[labels == fold] ** 2)
    return squares / (2 * usable.sum())


@pytest.mark.parametrize(("n", "gaps"), [(70, False), (70, True), (1500, False), (1500, True)])
def test_nested_cross_validation_equals_a_plain_loop(n, gaps):
    (X, y), labels = regression(n, noise=2), uneven_folds(n)
    if gaps:
        X[::5, 0] = np.nan
    problem, splits = Problem(Preprocessed(X, fill) if gaps else X, y, tol=1e-12), LabelledFolds([labels])
    candidates = [Candidate(L1L2(ratio), given_grid(ALPHAS)) for ratio in RATIOS]
    work = Workload(problem, candidates, splits, condensed=condense(problem, splits))
    assert (work.condensed is not None) == (n > 1000 and not gaps)
    driver = Driver(Threads(work, 2))
    found = driver.nested()
    for fold in range(4):
        losses = pooled_losses(X, y, labels, labels != fold)
        ratio, alpha = np.unravel_index(losses.argmin(), losses.shape)
        assert found.choices[fold] == (ratio, alpha)
        expected = predict(X, y, labels != fold, RATIOS[ratio], ALPHAS[alpha])[labels == fold]
        np.testing.assert_allclose(found.margins[0][labels == fold, 0], expected, atol=1e-5)
    np.testing.assert_allclose(found.table.mean_and_error()[0], pooled_losses(X, y, labels, labels >= 0), rtol=1e-5)
    assert driver.n_fits == count_fits(work)


def shuffled(y):
    return lambda seed: [np.random.default_rng(seed).permutation(own) for own in y]


def sos_workload(y=None):
    X, real = tasks(classification)
    problem = Problem(X, y or real, "logistic", class_weight="balanced", standardize=True, tol=1e-10)
    sets = [np.arange(6) // 2, np.arange(8) // 2]
    candidates = [Candidate(SOS(sets, ratio), relative_grid(problem, SOS(sets), 6, 0.05)) for ratio in (0.2, 0.8)]
    return Workload(problem, candidates, LabelledFolds([np.arange(40) % 4, np.arange(50) % 3]))


def test_a_permutation_is_the_whole_analysis_of_its_labels():
    work = sos_workload()
    work.relabel = shuffled(work.problem.y)
    driver = Driver(Threads(work))
    for seed, margins in zip([3, 4], driver.permuted([3, 4]), strict=True):
        expected = Driver(Threads(sos_workload(work.relabel(seed)))).nested().margins
        np.testing.assert_allclose(np.vstack(margins), np.vstack(expected), atol=1e-3)
    assert driver.n_fits == 2 * count_fits(work, permuted=True)


def test_a_candidate_is_unmoved_by_those_that_shared_its_columns():
    X, y = regression(60, 3000)
    X[:, :5] += 1e5  # products with these depend on which columns a fit has asked for
    problem, splits = Problem(X, y), LabelledFolds([np.arange(60) % 3])
    candidates = [Candidate(penalty, relative_grid(problem, L1(), 30)) for penalty in (L1L2(0.1), L1())]
    work = pickle.loads(pickle.dumps(Workload(problem, candidates, splits)))
    together, alone = (Driver(Threads(own)).table() for own in (work, Workload(problem, candidates[1:], splits)))
    np.testing.assert_array_equal(together.loss[:, 1:], alone.loss)


def test_data_are_checked_once_and_measured_once_for_each_split(monkeypatch):
    from soslasso.data import Dataset

    work, calls = sos_workload(), []
    designs = Dataset.designs
    monkeypatch.setattr(Dataset, "__init__", None)
    monkeypatch.setattr(Dataset, "designs", lambda *a, **options: calls.append(1) or designs(*a, **options))
    Driver(Threads(work)).nested()
    assert len(calls) == len(work.splits) == 10


def test_a_given_alpha_is_the_only_choice():
    X, y = regression()
    problem = Problem(X, y)
    grid = grid_down_to(problem, None, 1e-5)
    found = Driver(
        Threads(Workload(problem, [Candidate(None, grid)], LabelledFolds([np.arange(60) % 3], nested=False)))
    )
    found = found.nested()
    assert {model.alpha for model in found.models} == {1e-5}
    assert found.table.choose() == Choice(0, len(grid) - 1)


@pytest.mark.parametrize("n_folds", [3, 19, 20, 45])
def test_no_table_has_seen_its_test_fold(n_folds):
    labels = np.arange(90) % n_folds
    problem, splits = Problem(*regression(90)), LabelledFolds([labels])
    scored = np.zeros((n_folds + 1, 90))
    for split in range(len(splits)):
        (train,) = splits.fold(split).train
        for table, (rows,), (weights,) in splits.held_out(split, problem):
            assert table not in labels[train] and not set(rows) & set(train)
            scored[table, rows] += weights
    expected = labels != np.arange(n_folds + 1)[:, None]
    np.testing.assert_allclose(scored, expected / expected.sum(axis=1, keepdims=True))
    assert len(splits) <= 10 * n_folds


def test_a_class_in_two_folds_cannot_be_nested():
    labels = np.arange(60) % 4
    problem = Problem(regression()[0], np.where((labels < 2) & (np.arange(60) < 20), "rare", "common"), "logistic")
    LabelledFolds([labels], nested=False).check(problem, "abcd")
    with pytest.raises(UntrainableFoldError, match="Fold a and b leaves no training rows in class 'rare'"):
        LabelledFolds([labels]).check(problem, "abcd")


def test_dealt_folds_share_out_the_strata_and_keep_groups_whole():
    strata, groups = np.arange(120) // 60, np.arange(120) // 3
    labels = deal_folds(5, strata, groups, np.random.RandomState(0))
    assert (np.ptp(labels.reshape(-1, 3), axis=1) == 0).all()
    assert np.bincount(labels * 2 + strata).tolist() == [12] * 10


def test_repeats_do_not_shrink_the_standard_error():
    loss, ones = np.random.default_rng(0).random((10, 1, 3)), np.ones((10, 1, 3), bool)
    table = CVResult(loss, ones, ones, ones, np.ones(10))
    mean, error = CVResult.of_repeats([table] * 4).mean_and_error()
    np.testing.assert_allclose(mean, loss.mean(axis=0))
    np.testing.assert_allclose(error, table.mean_and_error()[1], rtol=0.05)


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    margins, weights, counts = rng.normal(size=(50, 3)), rng.random(50), rng.poisson(2, 50).astype(float)
    one, labels, chances = margins[:, :1], np.arange(50) % 3, get_loss("multinomial").mean(margins)
    for name, loss, y, own, reference, predicted in [
        ("r2", "squared", counts, one, metrics.r2_score, one),
        ("log_loss", "multinomial", labels, margins, metrics.log_loss, chances),
        ("log_loss", "logistic", labels % 2, one, metrics.log_loss, 1 / (1 + np.exp(-one))),
        ("balanced_accuracy", "multinomial", labels, margins, metrics.balanced_accuracy_score, margins.argmax(1)),
    ]:
        found = score(name, get_loss(loss), y, own, weights)
        assert found == pytest.approx(reference(y, predicted, sample_weight=weights))
    expected = metrics.d2_tweedie_score(counts, np.exp(one), sample_weight=weights, power=1)
    assert score("deviance_explained", get_loss("poisson"), counts, one, weights) == pytest.approx(expected)
    assert np.isnan(score("r2", get_loss(), np.ones(50), one))
