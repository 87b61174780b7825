"""Decoding through time."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.study_files import matrix_study
from soslasso import Sets
from soslasso.study.windows import Windows
from tests.study.lab import MATRIX, XYZ, Lab

LASSO = {"penalty": "lasso", "n_alphas": 3, "alpha_min_ratio": 0.2}
WINDOWS = {"width": 3, "step": 3}


@pytest.fixture
def timed(tmp_path):
    """Channel 7 tells the classes apart in samples 3 to 8, and then channel 20 does."""
    lab, rng = Lab(tmp_path), np.random.default_rng(0)
    for name, samples in lab.samples.items():
        lab.X[name] = X = rng.standard_normal((48, 60, 12)).astype(np.float32)
        signal = 2.5 * ((samples.label == "house").to_numpy()[:, None] - 0.5)
        X[:, 7, 3:9] += signal
        X[:, 20, 9:] += signal
    return lab


def test_each_window_is_a_study_of_its_own_and_is_corrected_by_the_best_of_each_permutation(timed):
    out = timed.folder / "out"
    result = timed.run(out=out, windows=WINDOWS, model=LASSO, permutations={"accuracy": 19})
    table, matrix = result.windows, result.generalization
    pd.testing.assert_frame_equal(pd.read_csv(out / "windows.tsv", sep="\t"), table)
    assert table.start.tolist() == [0, 3, 6, 9]
    assert (table.p_corrected <= 0.05).tolist() == [False, True, True, True]
    best = result.findings.window_scores[1:, :, 0].mean(axis=2).max(axis=1)
    assert table.p_corrected[0] == (1 + np.sum(best >= table.test_score[0] - 1e-9)) / 20
    np.testing.assert_allclose(np.diag(matrix), table.test_score)
    assert matrix.loc[3, 6] > 0.85 > 0.65 > matrix.loc[3, 9]
    evidence = pd.read_csv(out / "maps/s1_evidence.tsv", sep="\t")
    assert evidence.feature[evidence.groupby("start").evidence.idxmax()].tolist()[1:] == [7, 7, 20]
    assert {"time_course", "generalization", "channels"} <= {file.stem for file in (out / "figures").iterdir()}
    predicted = result.model.predict(timed.write())
    assert np.mean((predicted.prediction == predicted.truth)[predicted.start == 9]) > 0.9

    timed.X = {name: X[:, :, 6:9].reshape(48, -1) for name, X in timed.X.items()}
    alone = timed.run(model=LASSO, subject={"coordinates": None})
    np.testing.assert_allclose(result.predictions.query("start == 6").decision, alone.predictions.decision)


def test_evidence_is_placed_in_each_window(timed):
    del timed.X["s2"]
    found = timed.run(windows=WINDOWS, model={"l1_ratio": 0.5, "n_alphas": 3, "alpha_min_ratio": 0.2}).evidence
    peaks = found.groupby("start")[["x", "y", "z"]].first()
    assert peaks.index.tolist() == [3, 6, 9]
    assert np.abs(peaks.to_numpy() - XYZ[[7, 7, 20]]).max() <= 3


def test_sets_span_channels_and_overlapping_stretches_of_time(timed):
    sets = Windows((0,), 5, 5).through_time(Sets.from_lists([[0, 2], [1]], 3), 4)
    assert [own.tolist() for own in sets] == [
        [0, 1, 2, 3, 10, 11, 12, 13],
        [1, 2, 3, 4, 11, 12, 13, 14],
        [5, 6, 7, 8],
        [6, 7, 8, 9],
    ]
    result = timed.run(
        model={"l1_ratio": 0.3, "n_alphas": 3, "alpha_min_ratio": 0.2, "sets": {"diameter": 8, "duration": 4}}
    )
    weights = np.abs(result.weights["house"]["s1"])
    assert weights.shape == (60, 12)
    assert weights[7, 3:9].sum() + weights[20, 9:].sum() > 0.9 * weights.sum()


def test_what_does_not_fit_a_time_axis_is_refused(timed, lab):
    study = timed.study(windows=WINDOWS)
    np.save(timed.folder / "xyz.npy", XYZ / 1000)
    with pytest.raises(ValueError, match=r"Subject s1: .*xyz.npy spans only 0.016, so it is likely in metres"):
        study.check()
    with pytest.raises(ValueError, match=r"13 samples wide, but .* has only 12"):
        timed.check(windows={"width": 13})
    with pytest.raises(ValueError, match="need a matrix of rows x channels x times"):
        lab.check(windows=WINDOWS)
    timed.X["s2"] = timed.X["s2"][:, :, :10]
    with pytest.raises(ValueError, match=r"Subject s2: .* has 10 samples in time"):
        timed.check(windows=WINDOWS)
    timed.X["s2"] = timed.X["s1"].transpose(1, 2, 0)
    with pytest.raises(ValueError, match="should be rows x channels x times"):
        timed.check(windows=WINDOWS)


def test_epochs_give_their_labels_places_and_times_and_leave_out_what_is_bad(timed):
    mne = pytest.importorskip("mne")
    info = mne.create_info([f"E{k}" for k in range(60)] + ["eye"], 100.0, ["eeg"] * 60 + ["eog"])
    for channel, place in zip(info["chs"], XYZ, strict=False):
        channel["loc"][:3] = place / 1000
    info["bads"] = ["E0"]
    for name, samples in timed.samples.items():
        events = np.column_stack([np.arange(48) * 20, np.zeros(48, int), 1 + (samples.label == "house")])
        volts = 1e-6 * np.concatenate([timed.X[name], timed.X[name][:, :1]], axis=1)
        epochs = mne.EpochsArray(
            volts, info, events, -0.03, {"face": 1, "house": 2}, metadata=samples[["run"]], verbose=0
        )
        epochs.drop([5], verbose=0).save(timed.folder / f"{name}-epo.fif", verbose=0)
    files, keys = {"matrix": "{subject}-epo.fif"}, {"windows": WINDOWS, "model": LASSO}
    own_table = timed.run(files, target="event", **keys)
    np.testing.assert_allclose(own_table.plan.subjects[0].xyz, XYZ[1:], atol=1e-4)
    np.testing.assert_allclose(own_table.windows.seconds, [-0.03, 0, 0.03, 0.06], atol=1e-9)
    assert own_table.windows.test_score[1:].min() > 0.85
    listed = timed.run(files | {"samples": MATRIX["samples"]}, **keys)
    np.testing.assert_allclose(listed.predictions.decision, own_table.predictions.decision)


def test_real_erps_are_decoded_through_time_with_people_kept_whole(shared, tmp_path):
    with np.load(shared / "data/more/eeg/erp.npz") as stored:
        X, samples = stored["X"][:, :, ::4], {"label": stored["group"], "subject": stored["subject"]}
    model = {"l1_ratio": 0.5, "n_alphas": 4, "alpha_min_ratio": 0.2}
    result = matrix_study(tmp_path, {"all": (X, None, samples)}, n_folds=5, windows={"width": 8}, model=model).run(
        jobs=1
    )
    table = result.predictions
    assert (table.groupby(samples["subject"][table.row]).fold.nunique() == 1).all()
    assert len(result.windows) == 8
    assert result.summary["evidence_across"] == "people"
