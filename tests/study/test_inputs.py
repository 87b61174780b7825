import gzip

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from soslasso import Study
from soslasso.study.reading.images import Image, Mask
from tests.damage import count_refusals
from tests.study.lab import AFFINE, IMAGES, MODEL, SHAPE, SIGNAL, XYZ, Lab

FLIPS = ([[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]])


def refused(study, pattern):
    with pytest.raises((ValueError, OSError), match=pattern):
        study.check()


def reorient(file, orientation):
    nib.load(file).as_reoriented(np.array(orientation)).to_filename(file)


def test_images_give_the_matrix_and_its_coordinates(lab):
    subject = lab.check(IMAGES).subjects[1]
    np.testing.assert_array_equal(subject.X, lab.X["s2"])
    np.testing.assert_array_equal(subject.xyz, XYZ)


@pytest.mark.parametrize("orientation", FLIPS)
def test_weights_land_on_the_right_voxel_however_images_are_stored(lab, no_pictures, orientation):
    study = lab.study(IMAGES)
    expected = study.run(jobs=1).predictions
    reorient(lab.folder / "s1.nii.gz", orientation)
    pd.testing.assert_frame_equal(study.run(lab.folder / "out", jobs=1).predictions, expected)
    for name, voxel in SIGNAL.items():
        weights, data = (
            nib.load(lab.folder / f"out/maps/{name}_weights.nii.gz"),
            nib.load(lab.folder / f"{name}.nii.gz"),
        )
        np.testing.assert_array_equal(weights.affine, data.affine)
        peak = np.unravel_index(weights.get_fdata().argmax(), data.shape[:3])
        np.testing.assert_allclose(weights.affine @ [*peak, 1], AFFINE @ [*voxel, 1])
    group = nib.load(lab.folder / "out/maps/group_weight.nii.gz")
    peak = np.unravel_index(group.get_fdata().argmax(), group.shape)
    assert np.linalg.norm(group.affine @ [*peak, 1] - AFFINE @ [1, 2.5, 0.5, 1]) < 4


def test_a_file_per_run_sorts_by_number_and_gives_the_runs(lab):
    study = lab.study(IMAGES, subject={"images": "{subject}_run*.nii"}, runs=None)
    for name in lab.X:
        for index, number in enumerate([1, 2, 10, 11]):
            run = nib.load(lab.folder / f"{name}.nii.gz").slicer[..., 12 * index : 12 * index + 12]
            run.to_filename(lab.folder / f"{name}_run{number}.nii")
    subject = study.check().subjects[0]
    np.testing.assert_array_equal(subject.X, lab.X["s1"])
    np.testing.assert_array_equal(subject.fold, np.repeat(range(4), 12))


def test_scaled_integers_and_metres_are_converted(lab):
    study = lab.study(IMAGES)
    image = nib.Nifti1Image(lab.X["s1"].T.reshape(*SHAPE, -1), AFFINE * [[1e-3], [1e-3], [1e-3], [1]], dtype=np.int16)
    image.header.set_xyzt_units("meter")
    image.to_filename(lab.folder / "s1.nii.gz")
    subject = study.check().subjects[0]
    np.testing.assert_allclose(subject.X, lab.X["s1"], atol=1e-3)
    np.testing.assert_allclose(subject.xyz, XYZ)


def test_a_matrix_may_come_from_matlab_or_tables_with_a_mask(lab):
    files = {"matrix": "{subject}.mat", "matrix_variable": "X", "coordinates": "xyz.csv", "mask": "keep.npy"}
    study, keep = lab.study(subject=files), np.arange(len(XYZ)) % 3 > 0
    for name, X in lab.X.items():
        savemat(lab.folder / f"{name}.mat", {"X": X, "other": 1})
    pd.DataFrame(XYZ, columns=list("xyz")).to_csv(lab.folder / "xyz.csv", index=False)
    np.save(lab.folder / "keep.npy", keep)
    subject = study.check().subjects[0]
    np.testing.assert_array_equal(subject.X, lab.X["s1"][:, keep])
    np.testing.assert_array_equal(subject.xyz, XYZ[keep])
    np.testing.assert_array_equal(subject.columns, np.flatnonzero(keep))


def test_the_named_rows_of_a_matrix_meet_their_samples(lab):
    lab.set_column("participant_id", ids := [f"sub-{n}" for n in range(48)])
    study = lab.study(subject={"matrix": "{subject}.csv"})
    for name, X in lab.X.items():
        pd.DataFrame(X, ids).add_prefix("region").sort_index().to_csv(lab.folder / f"{name}.csv", index_label="id")
    np.testing.assert_allclose(study.check().subjects[1].X, lab.X["s2"], rtol=1e-6)
    file = lab.folder / "s2.csv"
    file.write_text(file.read_text().replace("sub-7,", "sub-70,"))
    refused(study, r"Subject s2: .*s2\.csv has no row 'sub-7'")


def test_an_atlas_on_its_own_grid_gives_sets_across_subjects(lab):
    affine = nib.affines.from_matvec(np.diag([-1.0, 1, 1]), [5, 0, 0])
    regions = np.zeros((20, 30, 20), np.int16)
    regions[:7], regions[7:] = 4, 9  # x from 5 down to -1, and below that
    nib.Nifti1Image(regions, affine).to_filename(lab.folder / "atlas.nii.gz")
    plan = lab.check(IMAGES, model={"sets": {"atlas": "atlas.nii.gz"}})
    sets, x = plan.work.candidates[0].penalty.sets, np.tile(XYZ[:, 0], 2)
    np.testing.assert_array_equal(sets[0], np.flatnonzero((x == 0) | (x == 4)))
    np.testing.assert_array_equal(sets[1], np.flatnonzero(x < 0))
    assert len(sets) == 2 + np.count_nonzero(x == 8)
    assert any("outside the atlas" in note for note in plan.notes)


def test_several_set_sizes_are_crossed_with_the_ratios(lab):
    candidates = lab.check(model=MODEL | {"sets": {"shape": "cube", "diameter": [8, [8, 12, 16]]}}).work.candidates
    assert [each.describe()["l1_ratio"] for each in candidates] == [0.3, 0.8, 0.3, 0.8]
    assert candidates[0].sets_name == "cubes of 8 mm, overlapping by 4"
    assert (candidates[0].penalty.sets.sizes.max(), candidates[2].penalty.sets.sizes.max()) == (16, 36)


def test_missing_and_repeated_files_are_named(lab):
    study = lab.study(IMAGES)
    (lab.folder / "s2.tsv").unlink()
    refused(study, r"Subject s2: there is no file .*s2\.tsv")
    refused(lab.study(IMAGES, subject={"images": "s1.nii.gz"}), "Subject s2: .*already listed for subject s1")
    refused(lab.study(folds="fld"), r"Subject s1: .*s1\.tsv has no column 'fld'")


def test_a_row_count_that_differs_is_refused(lab):
    lab.samples["s2"] = lab.samples["s2"][:-1]
    refused(lab.study(IMAGES), r"Subject s2: .*s2\.tsv has 47 rows, but .*s2\.nii\.gz has 48 volumes")
    refused(lab.study(), r"Subject s2: .*s2\.tsv has 47 rows, but .*s2\.npy has 48")


@pytest.mark.parametrize(
    ("shape", "affine"),
    [
        ((5, 4, 4), AFFINE),
        (SHAPE, AFFINE + np.eye(4, k=3) * 4),
        (SHAPE, AFFINE + np.eye(4, k=3) * 0.5),
        (SHAPE, AFFINE @ np.diag([1.2, 1, 1, 1])),
    ],
)
def test_a_mask_on_another_grid_is_refused(lab, shape, affine):
    study = lab.study(IMAGES)
    nib.Nifti1Image(np.ones(shape, np.uint8), affine).to_filename(lab.folder / "mask.nii.gz")
    refused(study, r"Subject s1: .*mask\.nii\.gz is on another grid than .*s1\.nii\.gz")


def test_subjects_in_different_spaces_are_refused(lab):
    study = lab.study(subject={"coordinates": "{subject}_xyz.npy"})
    np.save(lab.folder / "s1_xyz.npy", XYZ)
    np.save(lab.folder / "s2_xyz.npy", XYZ + 100)
    refused(study, r"Subject s2: .*s2_xyz\.npy does not overlap subject s1")
    plan = lab.check(subject={"coordinates": "{subject}_xyz.npy"}, model={"penalty": "lasso"})
    assert plan.work.space is None
    assert "no group maps" in plan.notes[0]


def test_nan_trials_and_voxels_are_dropped_and_counted(lab):
    lab.X["s1"][[3, 20]] = np.nan
    lab.X["s1"][:, 0], lab.X["s1"][7, 1] = np.nan, np.inf
    result = lab.run(IMAGES)
    counts = result.summary["subjects"]["s1"]
    assert (counts["dropped_trials"], counts["dropped_features"], counts["rows"]) == (2, 2, 46)
    assert set(range(48)) - set(result.predictions.query("subject == 's1'").row) == {3, 20}
    assert not result.weights["house"]["s1"][:2].any()
    lab.X["s1"][9, 10:] = np.nan
    refused(lab.study(IMAGES), r"Subject s1: most features of .*s1\.nii\.gz have NaN.*s1\.tsv, row 11")


def test_a_subject_without_any_signal_in_its_mask_is_refused(lab):
    lab.X["s2"][:] = 0
    refused(lab.study(IMAGES), r"Subject s2: every feature of .*s2\.nii\.gz is constant")


def test_a_class_needs_three_folds_but_not_every_fold(lab):
    samples = lab.samples["s2"]
    samples.loc[samples.run == 1, "label"] = "face"
    assert np.isfinite(lab.run(blocks=False).tuning.tuning_loss).all()
    samples.loc[samples.run == 2, "label"] = "face"
    refused(lab.study(), r"Subject s2: .*s2\.tsv has rows of class 'house' only in fold 3 and 4")


def test_a_misspelt_class_is_traced_to_its_subject(lab):
    lab.samples["s2"].loc[3, "label"] = "houses"
    refused(lab.study(), r"Subject s2: .*s2\.tsv has the class 'houses', which .*s1\.tsv lacks")
    assert len(lab.check(classes=["face", "house"]).work.y[1]) == 47


def test_include_needs_no_value_in_rows_of_other_classes(lab):
    for samples in lab.samples.values():
        samples["correct"] = 1.0
        samples.loc[5, ["label", "correct"]] = "response", np.nan
    assert len(lab.check(classes=["face", "house"], include="correct").work.y[0]) == 47
    refused(lab.study(include="correct"), "row 7: a missing value is neither 1")


def test_labels_and_folds_match_across_subjects_however_they_are_typed(lab):
    expected = lab.check(positive="face")
    lab.samples["s2"] = pd.DataFrame(
        {" Label": lab.samples["s2"].label.str.upper(), "RUN": lab.samples["s2"].run * 1.0}
    )
    assert lab.check(positive="Face").fingerprint == expected.fingerprint
    refused(lab.study(positive="fase"), "no class 'fase'.*face, house")


def test_an_ambiguous_table_names_the_setting_that_resolves_it(lab):
    for samples in lab.samples.values():
        samples["label"] = [f"{number},250" for number in range(1, 49)]
    refused(lab.study(), r"Subject s1: .*s1\.tsv.* decimal under \[tables\]")
    np.testing.assert_array_equal(lab.check(tables={"decimal": ","}).work.y[0], np.arange(1, 49) + 0.25)


def test_labels_may_differ_in_case_alone_or_look_missing(tmp_path):
    plan = Lab(tmp_path, classes=("B", "b", "NA")).check(tables={"keep_case": True, "missing": ["?"]})
    assert plan.work.target.contrasts == ["B", "NA", "b"]


def test_rows_are_chosen_by_class_and_by_a_column(tmp_path):
    lab = Lab(tmp_path, classes=("face", "house", "rest"))
    for samples in lab.samples.values():
        samples["good"] = np.arange(48) != 5
    samples = lab.samples["s1"]
    samples.loc[5, "label"] = None
    rows = lab.check(classes=["house", "face"], include="good").subjects[0].rows
    np.testing.assert_array_equal(rows, np.flatnonzero(samples.label.isin(["face", "house"])))
    refused(lab.study(), r"Subject s1: .*s1\.tsv, row 7: 'label' has no value")


def test_repeats_are_averaged_before_folding(lab):
    for samples in lab.samples.values():
        samples["stimulus"] = samples.label + samples.groupby(["run", "label"]).cumcount().astype(str)
    plan = lab.check(average="stimulus")
    expected = pd.DataFrame(lab.X["s1"]).groupby(lab.samples["s1"].stimulus).mean()
    np.testing.assert_allclose(plan.subjects[0].X, expected, atol=1e-6)
    assert len(plan.fold_names) == 6
    np.testing.assert_array_equal(plan.subjects[0].fold, plan.subjects[1].fold)
    refused(lab.study(average="stimulus", folds="run"), "'house0' are to be averaged, but .* more than one fold")


def test_seeded_folds_are_stratified(lab):
    first, second = (lab.check(runs=None, n_folds=8, seed=seed).subjects[0] for seed in (0, 1))
    assert (pd.crosstab(first.fold, first.y) == 3).all(axis=None)
    assert (first.fold != second.fold).any()


def test_damaged_images_are_refused_by_name(lab):
    study, file = lab.study(IMAGES), lab.folder / "s1.nii.gz"
    whole = file.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    huge = bytearray(gzip.decompress(whole))
    huge[42:48] = np.array([30000] * 3, "<i2").tobytes()
    short = gzip.compress(gzip.decompress(whole)[:-40])
    for content in (b"", b"text", whole[:100], whole[:-30], flipped, short, gzip.compress(huge)):
        file.write_bytes(content)
        refused(study, r"Subject s1: .*s1\.nii\.gz")


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast:RuntimeWarning")  # a signalling NaN in a header
@pytest.mark.parametrize("name", ["s1.nii", "s1.nii.gz"])
def test_any_damage_to_an_image_is_read_or_refused(tmp_path, name):
    def read(file):
        image = Image(file)
        mask = Mask.from_files([tmp_path / "mask.nii"], image)
        mask.read(image, mask.blank_rows(image.n_volumes), np.arange(image.n_volumes))

    nib.Nifti1Image(np.ones((2, 2, 2), np.uint8), AFFINE).to_filename(tmp_path / "mask.nii")
    nib.Nifti1Image(np.ones((2, 2, 2, 3), np.int16), AFFINE).to_filename(tmp_path / name)
    assert count_refusals(read, tmp_path / name, 300) > 50


def test_sizes_past_the_limits_are_refused(lab):
    refused(lab.study(maps={"voxel_size": 1e-3}), "the limit is 20,000,000")
    refused(lab.study(model={"sets": {"diameter": 1e-6}}), "spheres of 1e-06 mm")
    for samples in lab.samples.values():
        samples["half"] = samples.run % 2
    refused(lab.study(folds="half"), "takes 3 to 200 folds, but there are 2")


@pytest.mark.parametrize("source", ["samples", "events"])
def test_haxby_faces_against_houses(shared, source):
    files = {
        "samples": {"images": "bold.nii.gz", "samples": "samples.tsv"},
        "events": {"images": "runs/*_bold.nii.gz", "events": "runs/*_events.tsv"},
    }
    settings = {
        "target": "label" if source == "samples" else "trial_type",
        "classes": ["face", "house"],
        "runs": "run",
        "subjects": [{"id": "s1", "mask": "mask.nii.gz", **files[source]}],
    }
    result = Study(settings, shared / "data/fmri/haxby").run(jobs=1)
    assert result.summary["test_score"] >= 0.93
    assert len(result.plan.fold_names) == 12
    assert len(set(result.plan.subjects[0].block)) == 24


def test_a_matrix_in_a_table_has_reading_options_of_its_own(lab):
    files = {"coordinates": "xyz.tsv"}
    (lab.folder / "xyz.tsv").write_text("x\ty\n" + "".join(f"{n},125\t1,500\n" for n in range(1, len(XYZ) + 1)))
    refused(lab.study(subject=files), r"Subject s1: .*xyz\.tsv.* decimal under \[matrices\]")
    assert lab.check(subject=files, matrices={"decimal": ","}).subjects[0].xyz[1].tolist() == [2.125, 1.5]


def test_an_unusual_delimiter_names_its_key(lab):
    study = lab.study()
    for name, samples in lab.samples.items():
        samples.to_csv(lab.folder / f"{name}.tsv", sep="~", index=False)
    refused(study, r"delimiter under \[tables\]")


def test_afni_axes_are_turned_and_a_backward_brain_is_noticed(lab):
    for afni_axes, signs in [(False, [1, 1, 1]), (True, [-1, -1, 1])]:
        study = lab.study(subject={"afni_axes": afni_axes})
        np.save(lab.folder / "xyz.npy", places := XYZ + np.array([0, 75, 0]))
        plan = study.check()
        np.testing.assert_array_equal(plan.subjects[0].xyz, places * signs)
        assert ("may be mirrored" in str(plan)) != afni_axes


def test_a_mask_that_fades_out_is_refused_but_a_thresholded_map_is_not(lab):
    study, values = lab.study(IMAGES), np.linspace(3.1, 900, len(XYZ)).reshape(SHAPE)
    for outside in (0, 1e-9):
        values[0] = outside
        nib.Nifti1Image(values, AFFINE).to_filename(lab.folder / "mask.nii.gz")
        if outside:
            refused(study, r"Subject s1: .*mask\.nii\.gz.*Threshold it")
        else:
            assert study.check().subjects[0].X.shape[1] == values[1:].size


def test_images_without_an_affine_are_noted(lab):
    study = lab.study(IMAGES)
    assert "sform" not in str(study.check())
    for file in lab.folder.glob("*.nii.gz"):
        nib.Nifti1Image(nib.load(file).get_fdata(), None).to_filename(file)
    assert "no sform or qform" in str(study.check())


def test_coordinates_in_metres_are_refused(lab):
    study = lab.study()
    np.save(lab.folder / "xyz.npy", XYZ / 1000)
    refused(study, r"xyz\.npy, span only 0\.016\. Give them in mm")
