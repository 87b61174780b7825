import pickle

import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut

import soslasso as sl
from soslasso.penalties import SOS
from soslasso.tuning import Fold, Problem, fit_fold, held_out_loss, make_folds
from tests.estimators.simulated import classification, regression, tasks

RUNS = [np.arange(40) % 4, np.arange(50) % 3 + 1]


@pytest.mark.parametrize("cv", [None, 2, LeaveOneGroupOut()])
@pytest.mark.parametrize(("make", "loss"), [(regression, "squared"), (classification, "logistic")])
def test_no_run_is_on_both_sides_in_any_task(cv, make, loss):
    folds = make_folds(Problem(*tasks(make), loss), cv, RUNS)
    for fold in folds:
        train, test = ({run for runs, rows in zip(RUNS, side, strict=True) for run in runs[rows]} for side in fold)
        assert test and not train & test
    assert sorted(np.concatenate([fold.test[1] for fold in folds])) == list(range(50))


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_ignores_groups_is_refused():
    with pytest.raises(ValueError, match="Fold 0 of task 0 has group 0 on both sides"):
        make_folds(Problem(*tasks()), KFold(5), RUNS)


def test_a_task_without_a_fold_trains_on_all_its_rows():
    last = make_folds(Problem(*tasks()), LeaveOneOut())[-1]
    assert [list(map(len, side)) for side in last] == [[40, 49], [0, 1]]
    assert [list(map(len, side)) for side in Fold.holding_out(RUNS, 0)] == [[30, 50], [10, 0]]


def test_a_fold_that_takes_a_class_away_is_named():
    X, y = classification()
    groups = np.where(y == "yes", 2, np.arange(60) % 2)
    with pytest.raises(ValueError, match="Fold 2 leaves no training rows in class 'yes'"):
        sl.SparseClassifierCV(cv=LeaveOneGroupOut()).fit(X, y, groups=groups)


def test_held_out_rows_have_no_say_in_a_fold():
    X, y = tasks(classification)
    fold, penalty = Fold.holding_out(RUNS, 0), SOS([np.arange(6) // 2, np.arange(8) // 2])

    def fit(X, y):
        problem = Problem(X, y, "logistic", class_weight="balanced", standardize=True)
        return fit_fold(*pickle.loads(pickle.dumps((problem, fold, penalty))), fractions=[1, 0.5, 0.1])

    before, (changed, *others) = fit(X, y), fold.test[0]
    X[0][changed] *= 1e6
    y[0][others] = "yes"
    after = fit(X, y)
    np.testing.assert_allclose(after.alphas, before.alphas, rtol=1e-12)
    np.testing.assert_allclose(after.margins[0][1:], before.margins[0][1:], atol=1e-10)
    assert after.margins[1].shape == (0, 3)
    assert after.support[0] == 0 < after.support[-1]


def test_balanced_loss_weighs_classes_and_tasks_equally():
    y = [np.array([0, 0, 0, 1]), np.array([0, 1]), np.array([0, 1])]
    problem = Problem([np.ones((len(task), 1)) for task in y], y, "logistic", class_weight="balanced")
    margins = [np.full((4, 1), np.log(3)), np.zeros((2, 1)), np.zeros((0, 1))]
    loss = held_out_loss(problem, [np.arange(4), np.arange(2), np.arange(0)], margins)
    assert loss == pytest.approx([(-np.log(0.25 * 0.75) / 2 + np.log(2)) / 2])
