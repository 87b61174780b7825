import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from soslasso import Study

TR, VOLUMES, ONSETS = 1.5, 120, np.array([130.0, 10, 40, 70, 100, 25, 55, 85])


def response(times, onset):
    """A two-second event through SPM's two gamma densities, whose difference has an area of 5/6."""
    area = [stats.gamma.cdf(times - start, 6) - stats.gamma.cdf(times - start, 16) / 6 for start in (onset, onset + 2)]
    return (area[0] - area[1]) * 6 / 5


@pytest.fixture
def runs(tmp_path):
    """Three raw runs, spoilt by drift and motion. Returns each trial's true size at each voxel."""
    rng, sizes = np.random.default_rng(0), []
    regressors = response(np.arange(VOLUMES)[:, None] * TR, ONSETS)
    nib.Nifti1Image(np.ones((2, 2, 1)), np.eye(4)).to_filename(tmp_path / "mask.nii")
    for run in range(3):
        sizes.append(rng.uniform(2, 10, (len(ONSETS), 4)))
        motion = rng.standard_normal((VOLUMES, 1))
        drift = 5 * np.cos(np.pi * (np.arange(VOLUMES)[:, None] + 0.5) / VOLUMES)
        signal = 100 + regressors @ sizes[-1] + 4 * motion + drift + 0.01 * rng.standard_normal((VOLUMES, 4))
        image = nib.Nifti1Image(signal.T.reshape(2, 2, 1, -1), np.eye(4))
        image.header.set_zooms((1, 1, 1, TR * 1000))
        image.header.set_xyzt_units("mm", "msec")
        image.to_filename(tmp_path / f"run{run}.nii")
        events = {"onset": ONSETS, "duration": 2, "trial_type": [*"ababbab", None]}
        pd.DataFrame(events).to_csv(tmp_path / f"events{run}.tsv", sep="\t", index=False, na_rep="n/a")
        confounds = {"trans_x": motion[:, 0], "dvars": [None, *rng.random(VOLUMES - 1)]}
        pd.DataFrame(confounds).to_csv(tmp_path / f"confounds{run}.tsv", sep="\t", index=False, na_rep="n/a")
    return np.array(sizes)


def study(folder, glm=None, **files):
    subject = {
        "id": "s1",
        "images": "run*.nii",
        "events": "events*.tsv",
        "confounds": "confounds*",
        "mask": "mask.nii",
    }
    return Study({"target": "trial_type", "glm": {"hrf": "spm"} | (glm or {}), "subjects": [subject | files]}, folder)


@pytest.mark.parametrize("glm", [{}, {"confounds": ["trans_?", "DVARS"]}])
def test_each_trials_size_is_recovered(tmp_path, runs, glm):
    subject = study(tmp_path, glm).check().subjects[0]
    np.testing.assert_allclose(subject.X, runs[:, :-1].reshape(-1, 4), atol=0.3)
    np.testing.assert_array_equal(subject.fold, np.repeat(range(3), 7))
    np.testing.assert_array_equal(subject.rows, np.flatnonzero(np.arange(24) % 8 < 7))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"glm": {"tr": 1}}, r"events0\.tsv: the event at 130 s.* is not within .*run0\.nii"),
        ({"glm": {"confounds": "csf"}}, r"confounds0\.tsv has no column 'csf'"),
        ({"events": "events[01].tsv"}, "3 runs .* but 2 events files"),
        ({"confounds": "events*.tsv"}, r"events0\.tsv has 8 rows, but .*run0\.nii has 120 volumes"),
    ],
)
def test_events_that_do_not_fit_their_runs_are_refused(tmp_path, runs, changes, message):
    with pytest.raises(ValueError, match=f"Subject s1: .*{message}"):
        study(tmp_path, **changes).check()


def test_a_repeated_event_is_refused(tmp_path, runs):
    with (tmp_path / "events1.tsv").open("a") as events:
        events.write("10\t2\ta\n")
    with pytest.raises(ValueError, match=r"events1\.tsv: its events cannot be told apart"):
        study(tmp_path).check()


@pytest.mark.parametrize("onset", [176, 178.4, -15])
def test_a_trial_that_is_barely_seen_is_dropped_and_counted(tmp_path, runs, onset):
    with (tmp_path / "events1.tsv").open("a") as events:
        events.write(f"{onset}\t2\ta\n")
    subject = study(tmp_path).check().subjects[0]
    assert subject.dropped_trials == 1
    np.testing.assert_allclose(subject.X, runs[:, :-1].reshape(-1, 4), atol=0.3)


@pytest.mark.parametrize(("duration", "scale"), [("n/a", 1), ("0", 2)])
def test_a_trial_without_a_duration_is_on_the_others_scale(tmp_path, runs, duration, scale):
    file = tmp_path / "events0.tsv"
    file.write_text(file.read_text().replace("130.0\t2\t", f"130.0\t{duration}\t"))
    np.testing.assert_allclose(study(tmp_path).check().subjects[0].X[0], scale * runs[0, 0], rtol=0.15)


def test_files_whose_names_disagree_are_not_paired(tmp_path, runs):
    for run, other in enumerate((1, 2, 4)):
        (tmp_path / f"run{run}.nii").rename(tmp_path / f"task-a_run-0{run + 1}_bold.nii")
        (tmp_path / f"events{run}.tsv").rename(tmp_path / f"task-a_run-{other}_events.tsv")
    with pytest.raises(ValueError, match=r"run-03_bold\.nii is paired with .*run-4_events"):
        study(tmp_path, images="*_bold.nii", events="*_events.tsv").check()


def test_a_sidecar_overrules_the_header(tmp_path, runs):
    before = study(tmp_path).check()
    (tmp_path / "run1.json").write_text('{"RepetitionTime": 2}')
    after = study(tmp_path).check()
    assert "1.5, 2 s between volumes" in after.notes[0]
    assert after.fingerprint != before.fingerprint
    (tmp_path / "run1.json").write_text('{"RepetitionTime": 2000}')
    with pytest.raises(ValueError, match=r"run1\.json gives 2000 s"):
        study(tmp_path).check()
