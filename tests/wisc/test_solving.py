"""Jobs against the old formulation, and each of the toolbox's known faults."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

from tests.wisc.lab import COLUMNS, save_set_file

NO_PAIR = {"alpha": None, "lam": None}
PERMUTED = {"PermutationTest": True, "PermutationIndex": "permutations.mat"}


def prepared(lab, scale=lambda x, train: (x - train.mean(0)) / train.std(0, ddof=1)):
    """Each subject's filtered and scaled rows, its targets as -1 and +1, and the training mask."""
    train = lab.folds[lab.rows] != 1
    X = [lab.X[s][lab.rows][:, lab.columns[s]] for s in COLUMNS]
    return [scale(x, x[train]) for x in X], [2.0 * lab.y[s][lab.rows] - 1 for s in COLUMNS], train


def old_optimum(lab, sos=0.0, l1=0.0, l2=0.0, bias=False, sets=None):
    """Solve as the toolbox poses it: every set has its own copy of its voxels' weights."""
    X, y, train = prepared(lab)
    x = np.concatenate([lab.xyz[s][lab.columns[s], 0] for s in COLUMNS])
    sets = sets or [np.flatnonzero((corner <= x) & (x < corner + 4)) for corner in range(0, 14, 2)]
    copies = [cp.Variable(len(members)) for members in sets]
    w = sum(np.eye(len(x))[:, members] @ copy for members, copy in zip(sets, copies, strict=True))
    b, split = cp.Variable(2) if bias else np.zeros(2), X[0].shape[1]
    loss = sum(
        cp.sum(cp.logistic(-cp.multiply(y[t][train], X[t][train] @ part + b[t]))) / train.sum()
        for t, part in enumerate([w[:split], w[split:]])
    )
    terms = [(sos, sum(map(cp.norm2, copies))), (l1, sum(map(cp.norm1, copies))), (l2, cp.sum_squares(w))]
    penalty = sum(weight * term for weight, term in terms if weight)
    return cp.Problem(cp.Minimize(loss + penalty)).solve(solver=cp.CLARABEL), w.value


def weights(records):
    return np.concatenate([record["Wz"] for record in records])


@pytest.mark.parametrize(
    ("changes", "old"),
    [
        ({}, {"sos": 0.1, "l1": 0.1 * 0.1}),
        ({"alpha": 1}, {"sos": 0.2}),
        ({"alpha": 0, "lam": 0.05}, {"l1": 0.05}),
        (NO_PAIR | {"lamSOS": 0.05, "lamL1": 1.5}, {"sos": 0.05, "l1": 0.05 * 1.5}),
        ({"shape": "unitary"}, {"l1": 0.1 + 0.1 * 0.1}),
        ({"bias": 1}, {"sos": 0.1, "l1": 0.01, "bias": True}),
        ({"regularization": "lasso", "alpha": None, "lam": 0.05}, {"l1": 0.05}),
        ({"regularization": "lasso", "lamL1": 0.04, "lamSOS": 0.5}, {"l1": 0.04}),
        ({"regularization": "lasso", "lamL1": 0.04, "lamSOS": 1}, {"l1": 1.04}),
        ({"regularization": "ridge", "lamL2": 0.3}, {"l2": 0.3}),
    ],
)
def test_solves_the_old_problem_with_signed_targets(lab, changes, old):
    records = lab.run(**changes)
    optimum, w = old_optimum(lab, **old)
    assert records[0]["objective"] == pytest.approx(optimum, rel=1e-6)
    assert records[0]["converged"] and records[0]["objective"] - records[0]["gap"] <= optimum + 1e-8
    np.testing.assert_allclose(weights(records), w, atol=3e-3)
    for record, X in zip(records, prepared(lab)[0], strict=True):
        np.testing.assert_allclose(record["Yz"], X @ record["Wz"] + record["intercept"], atol=1e-10)


def test_the_documented_l1_weight_has_no_jump_at_zero(lab):
    options = {"as_documented": True}
    assert lab.run(options)[0]["objective"] == pytest.approx(old_optimum(lab, sos=0.1, l1=0.1)[0], rel=1e-6)
    near, at = (lab.run(options, alpha=alpha, lam=0.05)[0]["objective"] for alpha in (1e-3, 0))
    assert near == pytest.approx(at, rel=1e-3)


def test_sosgroups(lab):
    save_set_file(lab.folder / "G.mat", [[[1, 2, 3], [2, 3]], [[3, 4], []], [[], []]])
    records = lab.run(sosgroups=["G.mat"], shape=None, diameter=None, overlap=None)
    sets = [[0, 1, 2, 14, 15], [2, 3], *([j] for j in [*range(4, 14), *range(16, 23)])]
    assert records[0]["objective"] == pytest.approx(old_optimum(lab, 0.1, 0.01, sets=sets)[0], rel=1e-6)


@pytest.mark.parametrize(
    ("method", "scale"),
    [
        ("none", lambda x, train: x),
        ("centre", lambda x, train: x - train.mean(0)),
        ("stdev", lambda x, train: x / train.std(0, ddof=1)),
        ("2norm", lambda x, train: (x - train.mean(0)) / np.linalg.norm(train, axis=0)),
    ],
)
def test_normalisation_is_per_column(lab, method, scale):
    record = lab.run(normalize_data=method, lam=0.02)[0]
    assert record["nzvox"] > 0
    np.testing.assert_allclose(record["Yz"], prepared(lab, scale)[0][0] @ record["Wz"], atol=1e-10)


def test_single_precision_data(lab):
    double = weights(lab.run())
    lab.X = {s: X.astype(np.float32) for s, X in lab.X.items()}
    np.testing.assert_allclose(weights(lab.run()), double, atol=1e-3)


def test_constant_columns_keep_their_place(lab):
    lab.X[2][:, -1] = 0.1
    record = lab.run(regularization="ridge", lamL2=0.1)[1]
    assert record["nz_rows"].tolist() == [True] * 9 + [False]


def test_test_rows_do_not_reach_the_model_by_default(lab):
    before = lab.run()
    lab.X[8][lab.folds == 1] *= 50
    lab.y[8][lab.folds == 1] ^= True
    np.testing.assert_allclose(weights(lab.run()), weights(before), atol=1e-9)
    with pytest.warns(UserWarning, match="all_examples"):
        assert np.abs(weights(lab.run(normalize_wrt="all_examples")) - weights(before)).max() > 0.01


def test_a_voxel_between_spheres_is_fitted(lab):
    lab.xyz[2][-1] = [2, 2, 0]  # 2.83 from the nearest centre
    lab.X[2][:, -1] = lab.y[2] + 0.01 * lab.X[2][:, -1]
    record = lab.run(shape="sphere", overlap=0)[1]
    assert len(record["Wz"]) == 10 and record["Wz"].argmax() == 9


def test_coordinates_follow_the_column_filter(lab):
    record = lab.run()[0]
    expected = lab.xyz[8][lab.columns[8]][record["Wz"] != 0]
    assert len(expected) > 2
    np.testing.assert_array_equal(record["coords"]["xyz"], expected)
    np.testing.assert_array_equal(record["coords"]["ind"], 100 + expected[:, :1])


def test_lists_give_just_the_models_asked_for(lab):
    records = lab.run(lam=[0.1, 0.2], diameter=[4, 6], cvholdout=[1, 2])
    assert [record["subject"] for record in records] == [8, 2] * 8
    for record in records[::2]:
        alone = lab.run(lam=record["lambda"], diameter=record["diameter"], cvholdout=record["cvholdout"])
        assert record["objective"] == pytest.approx(alone[0]["objective"])
    assert len({record["objective"] for record in records}) == 8


def test_counts_and_holdouts(lab):
    record = lab.run(finalholdout=4)[0]
    kept = lab.rows & (lab.folds != 4)
    for suffix, rows in [("1", lab.folds[kept] == 1), ("2", lab.folds[kept] != 1)]:
        y, called = lab.y[8][kept][rows], record["Yz"][rows] > 0
        counts = [y.sum(), (~y).sum(), (y & called).sum(), (~y & called).sum()]
        assert [record[name + suffix] for name in ("nt", "nd", "h", "f")] == counts
        assert record["err" + suffix] == pytest.approx(1 - (called[y].mean() + (~called[~y]).mean()) / 2)
    everything = lab.run(cvholdout=0)[0]
    assert np.isnan(everything["err1"]) and everything["nt2"] + everything["nd2"] == 38


@pytest.mark.parametrize("changes", [{}, {"finalholdout": 0}, {"cvholdout": 0}, PERMUTED | {"RandomSeed": [1, 2]}])
def test_finalholdout_0_drops_the_rows_of_fold_0_as_a_filter_would(lab, changes):
    unassigned = [0, 3, 14, 15, 39]
    lab.folds[unassigned] = 0
    lab.X[2][0] = np.nan
    dropped = lab.run(**changes)
    lab.folds[unassigned], lab.rows[unassigned] = 2, False
    assert len(dropped[0]["Yz"]) == 34
    np.testing.assert_equal(dropped, lab.run(**changes))


def test_under_another_finalholdout_fold_0_is_a_fold(lab):
    lab.folds[lab.folds == 2] = 0
    as_zero = lab.run(finalholdout=4, cvholdout=[0, 3])
    assert as_zero[0]["nt1"] + as_zero[0]["nd1"] == 10
    lab.folds[lab.folds == 0] = 2
    for zero, two in zip(as_zero, lab.run(finalholdout=4, cvholdout=[2, 3]), strict=True):
        np.testing.assert_equal(zero | {"cvholdout": 0}, two | {"cvholdout": 0})


def fields(records, *names):
    return [tuple(record[name] for name in names) for record in records]


def first_fastest(*lists):
    """As MATLAB's ndgrid."""
    return [values[::-1] for values in itertools.product(*lists[::-1])]


def test_results_are_in_the_toolbox_order(lab):
    lists = {"RandomSeed": [3, 1, 3], "cvholdout": [2, 1], "lamSOS": [0.2, 0.1], "lamL1": [2, 1]}
    lists |= {"diameter": [6, 4], "overlap": [2, 1]}
    records = lab.run(**NO_PAIR, **PERMUTED, **lists)
    ascending = [sorted(set(values)) for values in lists.values()]
    assert fields(records, "subject", *lists) == first_fastest([8, 2], *ascending)
    for record in records[::37]:
        alone = lab.run(**NO_PAIR, **PERMUTED, **{key: record[key] for key in lists})
        np.testing.assert_allclose(record["Yz"], alone[record["subject"] == 2]["Yz"], atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "key", "expected"),
    [
        ({"lam": [0.3, 0.1, 0.2]}, "lambda", [0.1, 0.2, 0.3]),
        ({"alpha": [0.2, 0.8, 0.5]}, "alpha", [0.8, 0.5, 0.2]),  # lamL1 varies slowest, and rises as alpha falls
        ({"regularization": "lasso", "lam": [0.3, 0.1, 0.2]}, "lamL1", [0.1, 0.2, 0.3]),
        ({"regularization": "ridge", "lamL2": [0.3, 0.1, 0.2]}, "lamL2", [0.1, 0.2, 0.3]),
    ],
)
def test_penalties_are_sorted_as_the_toolbox_sorts_them(lab, changes, key, expected):
    records = lab.run(cvholdout=[1, 2], **changes)
    assert fields(records, "subject", "cvholdout", key) == first_fastest([8, 2], [1, 2], expected)


@pytest.mark.parametrize("lam", [0.1, [0.2, 0.05]])
def test_under_hyperband_cvholdout_varies_faster_than_the_seed(lab, lam):
    records = lab.run(**PERMUTED, SearchWithHyperband=True, lam=lam, RandomSeed=[2, 1], cvholdout=[3, 1, 2])
    assert fields(records, "subject", "cvholdout", "RandomSeed") == first_fastest([8, 2], [1, 2, 3], [1, 2])


def test_hyperband_tunes_each_subject_of_a_lasso_alone(lab):
    lab.X[2] *= 100
    job = {"regularization": "lasso", "SearchWithHyperband": True, "normalize_data": "center", "cvholdout": [1, 2, 3]}
    job |= {"lam": [30, 0.3]}
    together = fields(lab.run(**job), "subject", "lamL1", "err1")
    apart = [fields(lab.run(**job, data=file), "subject", "lamL1", "err1") for file in ("s08.mat", "s02.mat")]
    assert [together[::2], together[1::2]] == apart and together[0][1] != together[1][1]


def test_nested_filters_are_alternatives(lab):
    assert len(lab.run(filters=["rows", ["early", "late"]])[0]["Yz"]) == 14 + 10


def test_permutations_move_only_the_kept_targets(lab):
    permuted = lab.run(**PERMUTED, RandomSeed=[1, 3], finalholdout=4)[2:]
    kept = lab.rows & (lab.folds != 4)
    for s in COLUMNS:
        p = lab.orders[s][:, 2]
        lab.y[s][kept] = lab.y[s][p[kept[p]]]
    assert [record["RandomSeed"] for record in permuted] == [3, 3] and weights(permuted).any()
    np.testing.assert_allclose(weights(permuted), weights(lab.run(finalholdout=4)), atol=1e-9)


def test_hyperband_pairs_its_lists_and_saves_the_winner(lab):
    pairs, folds = [(0.9, 50), (0.5, 0.2), (0.1, 0.01)], [1, 2, 3]
    errors = [np.mean([r["err1"] for r in lab.run(alpha=a, lam=lam, cvholdout=folds)]) for a, lam in pairs]
    alphas, lambdas = zip(*pairs, strict=True)
    records = lab.run(SearchWithHyperband=True, alpha=alphas, lam=lambdas, cvholdout=folds, BRACKETS={"n": [3]})
    assert [(r["alpha"], r["lambda"]) for r in records] == [pairs[np.argmin(errors)]] * 6


def test_results_do_not_depend_on_the_number_of_jobs(lab):
    one, two = (weights(lab.run({"n_jobs": n_jobs}, cvholdout=[1, 2, 3])) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one, two)
