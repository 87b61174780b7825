"""growl, growl2 and L1L2 jobs, against CVXPY on the toolbox's own formulation."""

import tomllib

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.io
from sklearn.linear_model import MultiTaskLasso

import soslasso as sl
from soslasso import wisc
from tests.wisc.lab import ROWS

GROWL = {
    "regularization": "growl2",
    "LambdaSeq": "linear",
    "lam": 3,
    "lambda1": 5,
    "target_label": "shape",
    "target_type": "similarity",
    "tau": 3,
    "normalize_target": "center",
} | dict.fromkeys(("alpha", "shape", "diameter", "overlap"))
FIELDS = (
    "Uz Cz target_label target_type sim_source sim_metric data data_varname metadata metadata_varname subject "
    "cvholdout finalholdout regularization lambda lambda1 bias normalize_wrt normalize_data normalize_target "
    "nz_rows nzvox nvox coords err1 err2 RandomSeed iter"
)


def run(lab, **changes):
    return lab.run({"tol": 1e-10}, **GROWL | changes)


def factor(S, rank, scale=True):
    vectors, values, _ = np.linalg.svd(S)
    return vectors[:, :rank] * np.sqrt(values[:rank]) ** scale


def prepared(lab, subject, C, holdout=1):
    """z-scored data and a centred target, by the training rows; and those rows."""
    X, C, train = lab.X[subject][lab.rows][:, lab.columns[subject]], C[lab.rows], lab.folds[lab.rows] != holdout
    return (X - X[train].mean(0)) / X[train].std(0, ddof=1), C - C[train].mean(0), train


def assert_same_but_for_signs(found, expected):
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=2e-4)


@pytest.mark.parametrize(
    ("changes", "weight"),
    [
        ({}, lambda i, d: 3 + 5 * (d - i + 1) / d),
        ({"lam": 0, "regularization": "GrOWL"}, lambda i, d: 5 * (d - i + 1) / d),
        ({"LambdaSeq": "inf", "lambda1": 40}, lambda i, d: 3 + 40 * (i == 1)),
        ({"LambdaSeq": "exponential", "lambda1": None}, lambda i, d: 3 * np.sqrt(2 * np.log(d / i))),
    ],
)
def test_each_sequence_solves_the_toolboxs_problem(lab, changes, weight):
    for record, subject in zip(run(lab, **changes), (8, 2), strict=True):
        X, C, train = prepared(lab, subject, factor(lab.similarity[subject], 3))
        d = X.shape[1]
        U, drops = cp.Variable((d, 3)), -np.diff(weight(np.arange(1, d + 1), d), append=0)
        penalty = sum(drop * cp.sum_largest(cp.norm(U, axis=1), k) for k, drop in enumerate(drops, 1) if drop)
        cp.Problem(cp.Minimize(cp.sum_squares(C[train] - X[train] @ U) / 2 + penalty)).solve("CLARABEL")
        assert_same_but_for_signs(record["Uz"], U.value[record["nz_rows"]])
        assert_same_but_for_signs(record["Cz"], X @ U.value)
        assert_same_but_for_signs(record["C"], C)
        errors = [np.linalg.norm((C - X @ U.value)[rows]) / np.linalg.norm(C[rows]) for rows in (~train, train)]
        np.testing.assert_allclose([record["err1"], record["err2"]], errors, atol=1e-4)
        assert record["converged"] and (record["nvox"], record["nzvox"]) == (d, len(record["Uz"]))


@pytest.mark.parametrize("form", ["mat", "json"])
def test_l1l2_with_a_bias_is_the_multitask_lasso_whatever_its_sequence(lab, form):
    record = run(lab, regularization="L1L2", lam=8, bias=1, normalize_target=None, SaveResultsAs=form)[0]
    X, _, train = prepared(lab, 8, np.zeros(ROWS))
    C = factor(lab.similarity[8], 3)[lab.rows]
    expected = MultiTaskLasso(8 / train.sum(), tol=1e-12).fit(X[train], C[train])
    assert_same_but_for_signs(record["Cz"], expected.predict(X))
    np.testing.assert_array_equal(record["nz_rows"], expected.coef_.any(axis=0))
    assert record["regularization"] == "L1L2" and np.isnan(record["lambda1"]) and 0 < record["nzvox"] < 13


def test_results_have_the_toolboxs_fields_and_order(lab):
    lab.orientations["mirror"] = -1
    records = run(lab, lam=[9, 3], lambda1=[2, 1], cvholdout=[[2, 1]])
    found = [(r["lambda1"], r["lambda"], r["cvholdout"], r["subject"]) for r in records]
    assert found == [(a, b, c, d) for a in (1, 2) for b in (3, 9) for c in (1, 2) for d in (8, 2)]
    stored = scipy.io.loadmat(lab.folder / "out1/results.mat")["results"]
    assert stored.shape == (16, 1) and list(stored.dtype.names[:28]) == FIELDS.split()
    assert stored[0, 0]["nz_rows"].shape == (13, 1) and stored[0, 0]["coords"].shape == (2, 1)
    line, mirror = records[-1]["coords"]
    np.testing.assert_array_equal(line["xyz"], lab.xyz[2][lab.columns[2]][records[-1]["nz_rows"]])
    np.testing.assert_array_equal(mirror["xyz"], -line["xyz"])
    assert "Mean relative error" in wisc.describe(lab.folder / "out1/results.mat")


@pytest.mark.parametrize("form", ["mat", "json"])
def test_empty_models_rank_one_and_small_footprints_are_read_back(lab, form):
    full, _, empty, _ = run(lab, lam=[3, 1e4], tau=1, SaveResultsAs=form)
    assert full["Uz"].shape == (full["nzvox"], 1) and full["Cz"].shape == (38, 1)
    assert empty["Uz"].shape == (0, 1) and empty["err1"] == empty["err2"] == 1
    small = run(lab, tau=1, SmallFootprint=1, SaveResultsAs=form)[0]
    assert (small["err1"], small["nzvox"]) == (full["err1"], full["nzvox"])
    assert small["Cz"] is None and not small["Uz"].size
    assert np.isnan(run(lab, cvholdout=0, SaveResultsAs=form)[0]["err1"])


def test_hyperband_keeps_each_subjects_least_mean_error(lab):
    settings = {"lam": [0.1, 4, 30], "lambda1": [0.2, 1, 0], "cvholdout": [1, 2, 3]}
    winners = run(lab, **settings, SearchWithHyperband=1)
    alone = [run(lab, **settings | {"lam": a, "lambda1": b}) for a, b in [(0.1, 0.2), (4, 1), (30, 0)]]
    errors = np.array([[record["err1"] for record in records] for records in alone]).reshape(3, 3, 2).mean(axis=1)
    assert [record["lambda"] for record in winners] == [settings["lam"][best] for best in errors.argmin(axis=0)] * 3


def test_permutations_move_the_kept_items_among_the_kept_rows(lab):
    record = run(lab, PermutationTest=1, PermutationIndex="permutations.mat", RandomSeed=4, normalize_target=None)[1]
    order = lab.orders[2][:, 3]
    assert_same_but_for_signs(record["C"], factor(lab.similarity[2], 3)[order[lab.rows[order]]])


def test_targets_are_embedded_picked_and_tiled_as_the_job_says(lab):
    def target(**changes):
        return run(lab, normalize_target=None, **changes)[0]["C"]

    S, kept = lab.similarity[8], lab.rows
    values = np.linalg.svd(S)[1]
    rank = 1 + np.argmax([np.linalg.norm(values[r:]) <= 0.2 * np.linalg.norm(values) for r in range(1, 6)])
    assert_same_but_for_signs(target(tau=0.2), factor(S, rank)[kept])
    assert_same_but_for_signs(target(tau=2.9, scale_singular_vectors=0), factor(S, 2, False)[kept])
    assert_same_but_for_signs(target(FiltersToApplyBeforeEmbedding="rows"), factor(S[kept][:, kept], 3))
    np.testing.assert_array_equal(target(target_type="embedding"), lab.X[8][kept, 5:7])
    lab.target_fields = {"embedding_subset": np.arange(20, 0, -1)}
    assert_same_but_for_signs(target(), np.tile(factor(S, 3)[19::-1], (2, 1))[kept])


@pytest.mark.parametrize(
    ("changes", "state", "cause"),
    [
        ({}, {"similarity": dict.fromkeys((2, 8), 1 - np.eye(ROWS))}, "subject 8.*are these distances"),
        ({}, {"similarity": dict.fromkeys((2, 8), np.eye(7))}, "7 items, which do not divide the data's 40 rows"),
        ({}, {"similarity": dict.fromkeys((2, 8), np.ones((ROWS, 3)))}, "must be square"),
        ({}, {"target_fields": {"embedding_subset": np.arange(ROWS)}}, "from items 1 to 40"),
        ({"tau": 6}, {}, "at tau 6: .* 5 dimensions"),
        ({"sim_metric": "cosine"}, {}, "no sim_source and sim_metric"),
        ({"FiltersToApplyBeforeEmbedding": "early"}, {}, "removes row 16"),
        ({"lam": 0, "lambda1": 0}, {}, "no penalty"),
        ({"target_label": None, "target": "shape"}, {}, "WholeBrain_RSA"),
    ],
)
def test_faults_are_named(lab, changes, state, cause):
    vars(lab).update(state)
    with pytest.raises(ValueError, match=cause):
        run(lab, **changes)


def convert(lab, **changes):
    (file,) = wisc.convert(lab.job("stub.yaml", **GROWL | changes), lab.folder / "new")
    return tomllib.loads(file.read_text()), file


def test_a_job_converts_to_a_study_of_its_similarities(lab):
    study, file = convert(lab, filters="columns", lam=[3, 6], lambda1=3, tau=0.2)
    assert study["model"] == {"penalty": "growl", "sequence": "linear", "alphas": [0.1, 0.2], "spread": [0.5, 1]}
    assert study["items"] == "item" and study["similarity"]["residual"] == 0.2
    np.testing.assert_array_equal(np.load(file.parent / study["similarity"]["file"]), lab.similarity[8])
    assert sl.Study.from_toml(file).run(lab.folder / "out").summary["test_score"] > 0.3


@pytest.mark.parametrize(
    ("changes", "model"),
    [
        ({"regularization": "L1L2"}, {"penalty": "group", "alphas": [round(3 / 29, 6)]}),
        ({"regularization": "L1L2", "tau": 1, "normalize_target": "zscore"}, {"penalty": "lasso"}),
        ({"LambdaSeq": "exponential", "SearchWithHyperband": 1}, {"penalty": "growl", "sequence": "exponential"}),
        (
            {"lam": 0, "PermutationTest": 1, "PermutationIndex": "permutations.mat", "RandomSeed": list(range(1, 21))},
            {"penalty": "growl", "sequence": "linear"},
        ),
    ],
)
def test_a_study_that_drops_items_keeps_the_jobs_embedding(lab, changes, model):
    study, file = convert(lab, **changes)
    assert study["model"] == model
    samples = pd.read_csv(file.parent / study["subjects"][0]["samples"], sep="\t").filter(regex=r"c\d")
    assert_same_but_for_signs(samples.to_numpy(), factor(lab.similarity[8], changes.get("tau", 3)))
    if "permutations" in study:
        file.write_text(file.read_text().replace("[model]", "[model]\nn_alphas = 2"))
        assert np.isfinite(sl.Study.from_toml(file).run(lab.folder / "out").summary["test_score"])


def test_the_labs_own_stub_job_and_results(shared):
    folder = shared / "data/more/similarity"
    assert "Jobs: 1,350. Models to fit: 347,490." in wisc.describe(folder / "growl_stub_template.yaml")
    (job,) = wisc.read_jobs(folder / "growl_params_legacy.json")
    assert (job.sequence, job.lambda_, job.lambda1, job.tau) == ("inf", [3.367], [8], 0.3)
    records = wisc.read_results(folder / "growl_results_legacy.mat")
    assert [record["cvholdout"] for record in records] == job.cvholdout
    stored = scipy.io.loadmat(folder / "growl_results_legacy.mat")["results"][0]
    for record, own in zip(records, stored, strict=True):
        np.testing.assert_array_equal(record["Uz"], own["Uz"])
        np.testing.assert_array_equal(np.flatnonzero(record["nz_rows"]) + 1, own["Uix"].ravel())
        assert record["nzvox"] == len(record["Uz"]) and record["Cz"].shape == (32, 8)
    assert "lambda 3.367, lambda1 8: error" in wisc.describe(folder / "growl_results_legacy.mat")
