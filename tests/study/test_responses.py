"""Targets of several columns, and similarity matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import io, stats

import soslasso as sl
from benchmarks.study_files import matrix_study
from soslasso.resampling.metrics import fold_correlations
from tests.study.lab import Lab

NAMES = np.array([f"word {k}" for k in range(24)])
PLACES = np.random.default_rng(0).standard_normal((24, 2)) * [2, 1]
SIMILARITY = {"target": None, "items": "item", "similarity": {"file": "norms.tsv", "rank": 2}}
GRID = {"n_alphas": 5, "alpha_min_ratio": 0.05}


@pytest.fixture
def words(tmp_path):
    """Each of 24 items twice, in other runs for each subject. Two features carry their places."""
    lab, rng = Lab(tmp_path, effect=0), np.random.default_rng(1)
    for name, samples in lab.samples.items():
        items = np.concatenate([rng.permutation(24) for _ in range(2)])
        samples[["a", "b"]], samples["item"] = PLACES[items], NAMES[items]
        lab.X[name][:, 10:12] += PLACES[items] @ [[1.5, -0.5], [1, 3]]
    write_matrix(lab, PLACES @ PLACES.T)
    return lab


def write_matrix(lab, matrix, names=NAMES):
    pd.DataFrame(matrix, names[: len(matrix)], names).to_csv(lab.folder / "norms.tsv", sep="\t")


@pytest.mark.parametrize("penalty", ["sos", "group", "growl"])
def test_each_penalty_finds_the_features_and_scores_within_folds(words, penalty):
    result = words.run(model={"penalty": penalty, **GRID}, **SIMILARITY)
    table = result.predictions
    assert (table.groupby("item").fold.nunique() == 1).all()
    by_hand = [
        [stats.pearsonr(own[f"truth_dimension {k}"], own[f"prediction_dimension {k}"])[0] for k in (1, 2)]
        for _, own in table.groupby(["subject", "fold"])
    ]
    assert result.summary["test_score"] == pytest.approx(np.mean(by_hand))
    np.testing.assert_allclose(list(result.summary["dimension_scores"].values()), np.mean(by_hand, axis=0))
    assert min(result.summary["test_score"], result.summary["matrix_score"]) > 0.7
    sizes = np.linalg.norm(result.weights["similarity"]["s2"], axis=0)
    assert set(np.argsort(sizes)[-2:]) == {10, 11}


def test_the_group_penalty_is_each_subjects_multi_task_lasso(words):
    result = words.run(target=["a", "b"], items="item", model={"penalty": "group", "alphas": 0.3, "standardize": False})
    for name, weights in result.weights["a, b"].items():
        alone = sl.MultiTaskLasso(0.3).fit(words.X[name], words.samples[name][["a", "b"]])
        np.testing.assert_allclose(weights, alone.coef_, atol=1e-5)
    predicted = result.model.predict(words.write())
    np.testing.assert_allclose(
        predicted[["prediction_a", "prediction_b"]][48:], alone.predict(words.X["s2"]), atol=1e-4
    )


def test_distances_and_an_unnamed_matrix_give_the_same_study(words):
    centred, model = PLACES - PLACES.mean(axis=0), {"penalty": "group", **GRID}
    write_matrix(words, centred @ centred.T)
    named = words.run(model=model, **SIMILARITY)
    write_matrix(words, np.linalg.norm(PLACES[:, None] - PLACES, axis=2)[::-1, ::-1], NAMES[::-1])
    distances = words.run(model=model, **SIMILARITY | {"similarity": SIMILARITY["similarity"] | {"kind": "distance"}})
    assert distances.summary["test_score"] == pytest.approx(named.summary["test_score"], abs=1e-5)
    np.save(words.folder / "norms.npy", centred @ centred.T)
    for samples in words.samples.values():
        samples["item"] = samples.item.str.removeprefix("word ").astype(int) + 1
    plan = words.check(model=model, **SIMILARITY | {"similarity": {"file": "norms.npy", "residual": 0.01}})
    np.testing.assert_allclose(plan.work.problem.y[0], named.plan.work.problem.y[0], atol=1e-9)


def test_permutations_move_items_alike_in_every_subject(words):
    work = words.check(permutations={"accuracy": 19}, **SIMILARITY).work
    for number in range(3):
        moves = set(zip(np.concatenate(work.y), np.concatenate(work.labels(number)), strict=True))
        assert len(moves) == len({new for _, new in moves}) == 24
        assert sum(old != new for old, new in moves) > 8


def test_the_report_shows_the_matrices_and_a_resume_reuses_every_fit(words):
    out, keys = (
        words.folder / "out",
        {"model": {"penalty": "growl", **GRID}, "permutations": {"accuracy": 2, "maps": 2}},
    )
    words.run(out=out, **keys, **SIMILARITY)
    assert "The true and predicted matrices" in (out / "report.html").read_text()
    assert "predicted" in (out / "figures/similarity.svg").read_text()
    assert "weight_dimension 2" in pd.read_csv(out / "maps/s1_weights.tsv", sep="\t")
    again = words.study(**keys, **SIMILARITY).run(out, jobs=1)
    assert again.n_reused == again.n_fits


def test_a_cluster_decodes_similarity_through_time_as_one_process_does(words):
    distributed = pytest.importorskip("distributed")
    words.X = {name: np.stack([X, X[::-1]], axis=2) for name, X in words.X.items()}
    keys = {"model": {"penalty": "growl", "compare": "group", **GRID}, "windows": {"width": 1}, "within_runs": "center"}
    study = words.study(n_folds=3, **keys, **SIMILARITY)
    local = {"host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, local_directory=words.folder, **local) as cluster:
        remote = study.run(scheduler=cluster.scheduler_address)
    assert remote.summary == study.run(jobs=1).summary
    assert remote.windows.test_score[0] > 0.6 > remote.windows.test_score[1]


@pytest.mark.parametrize(
    ("matrix", "names", "message"),
    [
        ((PLACES @ PLACES.T)[:20], NAMES, "must be square"),
        (np.triu(PLACES @ PLACES.T), NAMES, "must be symmetric"),
        (np.linalg.norm(PLACES[:, None] - PLACES, axis=2), NAMES, "positive semidefinite"),
        (
            PLACES @ PLACES.T,
            np.append(NAMES[:-1], "other"),
            r"Subject s1: .* has items that .*norms.tsv lacks: 'word 23'",
        ),
    ],
)
def test_a_matrix_that_will_not_do_is_refused_with_the_cause(words, matrix, names, message):
    write_matrix(words, matrix, names)
    with pytest.raises(ValueError, match=message):
        words.check(**SIMILARITY)


def test_correlations_within_folds_are_not_biased_by_the_training_means():
    y, folds = np.random.default_rng(0).standard_normal((40, 2)), np.arange(40) % 5
    training_means = np.array([y[folds != fold].mean(axis=0) for fold in folds])
    assert np.corrcoef(y[:, 0], training_means[:, 0])[0, 1] < -0.1
    assert fold_correlations(y, training_means, folds).tolist() == [0, 0]


def test_five_fingers_are_tested_run_by_run(shared, tmp_path):
    stored = io.loadmat(shared / "data/more/similarity/data_recipe_finger7T.mat", simplify_cells=True)
    np.save(tmp_path / "model.npy", stored["Model"][1]["G_cent"])
    subjects = {
        f"s{k}": (stored["Y"][k], None, {"finger": stored["condVec"][k], "run": stored["partVec"][k]}) for k in range(7)
    }
    keys = {"target": None, "items": "finger", "runs": "run", "similarity": {"file": "model.npy", "rank": 3}}
    result = matrix_study(tmp_path, subjects, model={"penalty": "group", **GRID}, **keys).run(jobs=1)
    assert result.plan.fold_origin == "the runs"
    assert result.summary["interval"][0] > 0.6
    assert any("Items recur" in note for note in result.notes)
