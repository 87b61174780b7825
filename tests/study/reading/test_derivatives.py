import json
import re
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from soslasso import Study
from soslasso.cli.init import init
from soslasso.study.reading.confounds import read_confounds
from soslasso.study.reading.describing import input_methods
from soslasso.study.reading.files import subject_files
from soslasso.study.reading.images import Features
from soslasso.study.schema import parse_settings, read_settings
from tests.study.lab import IMAGES
from tests.study.reading.scanner import SHAPE, VOXELS, Scanner, save, write_table

pytest.importorskip("bids")
SPACE = "space-MNI152NLin2009cAsym_res-2"
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


class Folder:
    """Two subjects with two sessions of two runs. Run 2's mask lacks the first voxel."""

    def __init__(self, folder):
        self.root, self.prepared = folder / "ds", folder / "ds/derivatives/fmriprep"
        scanner = Scanner(folder / "scanner")
        for subject, session, run in np.ndindex(2, 2, 2):
            inner = f"sub-0{subject + 1}/ses-{session + 1}/func/sub-0{subject + 1}_ses-{session + 1}_task-look_run-"
            scanner.write(1, events := scanner.trials(8), volumes=50, header=False)
            write_table(self.root / f"{inner}0{run + 1}_events.tsv", events)
            stem = f"{inner}{run + 1}"
            save(self.prepared / f"{stem}_{SPACE}_desc-brain_mask.nii", np.arange(VOXELS).reshape(SHAPE) >= run)
            scanner.file(1, "bold.nii").rename(self.prepared / f"{stem}_{SPACE}_desc-preproc_bold.nii")
            confounds = pd.DataFrame(scanner.rng.normal(size=(50, 6)), columns=MOTION)
            write_table(
                self.prepared / f"{stem}_desc-confounds_timeseries.tsv",
                confounds.assign(framewise_displacement=0.1, std_dvars=1),
            )
        (self.root / "task-look_bold.json").write_text('{"RepetitionTime": 2}')
        made = {"GeneratedBy": [{"Name": "fMRIPrep", "Version": "24.1"}]}
        (self.prepared / "dataset_description.json").write_text(json.dumps(made))

    def file(self, ending):
        """Of the second subject's second run."""
        return next(file for file in self.root.glob(f"**/sub-02_ses-1_*{ending}") if re.search("run-0?2", file.name))

    def study(self, bids=None, **settings):
        return Study({"target": "trial_type", "bids": {"root": "ds"} | (bids or {})} | settings, self.root.parent)

    def refuses(self, pattern, bids=None, **settings):
        with pytest.raises((ValueError, FileNotFoundError), match=pattern):
            self.study(bids, **settings).check()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_bids_finds_what_could_be_listed_by_hand(folder):
    plan = folder.study().check()
    prepared = "ds/derivatives/fmriprep/{subject}/*/func/"
    by_hand = {
        "id": ["sub-01", "sub-02"],
        "images": prepared + "*_bold.nii",
        "confounds": prepared + "*.tsv",
        "mask": prepared + "*ses-1*run-2*_mask.nii",
        "events": "ds/{subject}/*/func/*.tsv",
    }
    listed = Study({"target": "trial_type", "subjects": [by_hand]}, folder.root.parent).check()
    assert plan.fingerprint == listed.fingerprint and plan.subjects[1].X.shape == (32, VOXELS - 1)
    np.testing.assert_array_equal(plan.subjects[1].fold, np.repeat(range(4), 8))
    methods = " ".join(input_methods(plan.subjects, plan.work.settings))
    for fact in ("fMRIPrep 24.1", "MNI152NLin2009cAsym", "47 voxels of 3 x 3 x 3", "4 runs of 50", "TR 2 s", "rot_z"):
        assert fact in methods


def test_sessions_can_be_the_folds_and_their_runs_stay_apart(folder):
    for top in (folder.root, folder.prepared):
        for file in list(top.glob("sub-*/ses-1/func/*")):
            third = top / str(file.relative_to(top)).replace("ses-1", "ses-3")
            third.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, third)
    folder.refuses(r"ses-3.* are a copy of those of .*ses-1", folds="session")
    for file in folder.prepared.glob("sub-*/ses-3/func/*_bold.nii"):
        save(file, np.array(nib.load(file).get_fdata()[::-1]))
    for has_column in (False, True):
        subject = folder.study(folds="session").check().subjects[0]
        np.testing.assert_array_equal(subject.fold, np.repeat(range(3), 16))
        np.testing.assert_array_equal(subject.runs.astype(int), np.repeat(range(1, 7), 8))
        for file in folder.root.glob("sub-*/*/func/*") if not has_column else ():
            write_table(file, pd.read_csv(file, sep="\t").assign(run=file.name[-12]))


def test_an_image_of_estimates_for_each_session_gives_the_column(lab):
    study = lab.study(IMAGES, subject={"images": "{subject}_ses-*.nii"}, runs=None, folds="Session")
    for name, session in np.ndindex(2, 4):
        whole = nib.load(lab.folder / f"s{name + 1}.nii.gz")
        whole.slicer[..., 12 * session : 12 * session + 12].to_filename(
            lab.folder / f"s{name + 1}_ses-{'abcd'[session]}.nii"
        )
    assert study.check().subjects[1].labels["folds"].tolist() == sorted("abcd" * 12)


def test_a_missing_run_is_noted_and_a_run_that_lacks_a_part_is_refused(folder):
    for ending, kind in (("events.tsv", "events"), ("timeseries.tsv", "confounds"), ("mask.nii", "brain mask")):
        file = folder.file(ending)
        aside = file.rename(folder.root / "aside")
        folder.refuses(rf"Subject sub-02: .*sub-02_ses-1_task-look_run-2_.*bold\.nii has no {kind} file")
        assert len(folder.study({"exclude": "sub-2_ses-1_run-02"}).check().subjects[1].y) == 24
        aside.rename(file)
    folder.file("bold.nii").unlink()
    plan = folder.study().check()
    assert "For 'sub-02': Runs left out for having no preprocessed image: 'sub-02_ses-1_task-look_run-02_" in str(plan)
    shutil.rmtree(folder.prepared / "sub-01")
    assert "Subjects left out for having no preprocessed run: '01'" in str(folder.study().check())


def test_mixed_spaces_and_wrong_choices_are_refused(folder):
    folder.refuses("task under .* 'listen', but .* 'look'", {"task": "listen"})
    folder.refuses("subjects under .* '3', but .* '01', '02'", {"subjects": [1, 3]})
    folder.refuses("'sub-01_run-9', which names no run", {"exclude": ["sub-01_run-9"]})
    folder.refuses("must be part of a BIDS name", {"exclude": ["01"]})
    folder.refuses("Set derivatives", {"root": "scanner"})
    file = folder.file("bold.nii")
    file.rename(file.with_name(file.name.replace(SPACE, "space-T1w")))
    folder.refuses("several spaces. Set space under .* 'MNI152NLin2009cAsym:res-2', 'T1w'")
    pattern = r"Subject sub-02: .*run-2_space-T1w_desc-preproc_bold\.nii has no version in the space MNI"
    folder.refuses(pattern, {"space": "MNI152NLin2009cAsym"})
    assert len(folder.study({"subjects": "sub-01"}).check().subjects) == 1


def test_estimates_are_kept_until_what_they_came_from_changes(folder, monkeypatch):
    def check(n_read, out=folder.root.parent / "out", **settings):
        reads.clear()
        X = folder.study({"subjects": 2}, **settings).check(out).subjects[0].X
        assert len(reads) == n_read
        return X

    reads, read = [], Features.read
    monkeypatch.setattr(Features, "read", lambda *arguments: reads.append(read(*arguments)))
    before = set(folder.root.parent.rglob("*"))
    expected = check(4, None)
    assert set(folder.root.parent.rglob("*")) == before
    check(4)
    np.testing.assert_array_equal(check(0), expected)
    cut, flipped, *_ = folder.root.parent.glob("out/checkpoints/estimates/*")
    cut.write_bytes(cut.read_bytes()[:-50])
    flipped.write_bytes((whole := flipped.read_bytes())[:900] + bytes([whole[900] ^ 1]) + whole[901:])
    np.testing.assert_array_equal(check(2), expected)
    save(folder.file("bold.nii"), 2 * np.array(nib.load(folder.file("bold.nii")).get_fdata()))
    np.testing.assert_array_equal(check(1)[8:16], 2 * expected[8:16])
    check(4, glm={"hrf": "spm"})
    save(folder.file("mask.nii"), np.arange(VOXELS).reshape(SHAPE) >= 2)
    check(4)


def test_scrubbed_volumes_reach_no_estimate_and_their_events_are_dropped(folder):
    table = pd.read_csv(folder.file("timeseries.tsv"), sep="\t")
    table.loc[[13, 14, 15, 16, 40], "framewise_displacement"] = 0.9
    write_table(folder.file("timeseries.tsv"), table)
    study = folder.study({"subjects": 2}, glm={"strategy": ["motion", "scrub"], "motion": "basic"})
    expected = study.check().subjects[0]
    assert sorted(set(range(32)) - set(expected.rows)) == [10]  # at 24 s
    assert (
        "over 0.5 mm" in (methods := " ".join(input_methods([expected], study.settings))) and "2.5% of all" in methods
    )
    volumes = np.array(nib.load(folder.file("bold.nii")).get_fdata())
    volumes[..., [14, 40]] += 1000
    save(folder.file("bold.nii"), volumes)
    np.testing.assert_allclose(study.check().subjects[0].X, expected.X, atol=1e-3)
    folder.refuses(r"Subject sub-01: nilearn cannot apply .*run-1_desc-confounds.*trans_x_", glm={"strategy": "simple"})
    folder.refuses("'fd_threshold' cannot apply", glm={"strategy": "simple", "fd_threshold": 0.2})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("strategy", ["simple", "scrubbing", "compcor"])
def test_strategies_are_nilearns_on_fmripreps_own_table(shared, tmp_path, strategy):
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    for ending in ("tsv", "json"):
        source = shared / f"data/more/bids/confounds/test_desc-confounds_regressors.{ending}"
        shutil.copyfile(source, tmp_path / f"sub-1_desc-confounds_regressors.{ending}")
    settings = parse_settings({"target": "a", "bids": {"root": "."}, "glm": {"strategy": strategy}})
    found = read_confounds(tmp_path / "sub-1_desc-confounds_regressors.tsv", settings, [])
    limits = {"fd_threshold": 0.5, "std_dvars_threshold": 1.5} if strategy == "scrubbing" else {}
    table, kept = load_confounds_strategy(str(tmp_path / "sub-1_desc-preproc_bold.nii.gz"), strategy, **limits)
    assert found.names == list(table.columns)
    np.testing.assert_array_equal(np.flatnonzero(~found.scrubbed), kept)


def test_init_writes_a_study_that_runs(folder, capsys):
    init(folder.root.parent, bids=folder.prepared)
    said = capsys.readouterr().err
    assert "Tasks (1): look" in said and "Values of trial_type (2): face, house" in said
    assert Study.from_toml(folder.root.parent / "study.toml").check().fingerprint == folder.study().check().fingerprint


def test_the_names_of_a_published_fmriprep_folder(shared, tmp_path):
    data = shared / "data/more/bids"
    for space, ending in ((None, "2009cAsym_res-2_desc-preproc_bold.nii.gz"), ("fsaverage5", "5_hemi-L_bold.func.gii")):
        init(
            file := tmp_path / f"{space}.toml", bids=data / "ds001", derivatives=data / "ds000001-fmriprep", space=space
        )
        found = subject_files(read_settings(file), tmp_path)
        assert [files.id[0] for files in found] == ["sub-10", "sub-11", "sub-13", "sub-16"]
        for run, image in enumerate(found[2].data):
            assert image.name.endswith(ending) and f"sub-13_task-balloonanalogrisktask_run-{run + 1}_" in image.name
            assert found[2].events[run].name == f"sub-13_task-balloonanalogrisktask_run-0{run + 1}_events.tsv"
        assert (len(found[2].data), len(found[2].confounds), len(found[2].masks)) == (3, 3, 0 if space else 3)
