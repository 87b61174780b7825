"""Merged classes, covariates, scaling within runs, cross-decoding, and predicting from a saved model."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tomli_w
from typer.testing import CliRunner

import soslasso as sl
from soslasso.cli import app
from tests.study.lab import AFFINE, IMAGES, MATRIX, SHAPE, Lab

LASSO = {"penalty": "lasso", "n_alphas": 5, "alpha_min_ratio": 0.05}
CLEANED = {"covariates": ["rt", "hand"], "within_runs": "standardize"}


def add_covariates(lab, seed=0, strength=1.0):
    """Houses take longer, and every feature follows the reaction time."""
    rng = np.random.default_rng(seed)
    for name, samples in lab.samples.items():
        samples["rt"] = 0.6 + 0.3 * (samples.label == "house") + 0.1 * rng.standard_normal(48)
        samples["hand"] = rng.choice(["left", "right"], 48)
        lab.X[name] = (lab.X[name] + strength * np.outer(samples.rt, 5 * rng.standard_normal(60))).astype(np.float32)


def test_merged_classes_equal_a_column_of_them(tmp_path):
    lab = Lab(tmp_path, classes=("famous", "scrambled", "unfamiliar", "face"))
    merged = lab.run(classes={"face": ["Famous", "unfamiliar"], "other": "scrambled"}, model=LASSO)
    for samples in lab.samples.values():
        samples["merged"] = samples.label.map({"famous": "face", "unfamiliar": "face", "scrambled": "other"})
    plain = lab.run(target="merged", classes=["face", "other"], model=LASSO)
    pd.testing.assert_frame_equal(merged.predictions, plain.predictions)
    with pytest.raises(ValueError, match="no class 'famos'"):
        lab.check(classes={"face": ["famos", "unfamiliar"], "other": ["scrambled"]})
    with pytest.raises(ValueError, match="'famous' is listed twice"):
        lab.check(classes={"face": ["famous"], "other": ["famous", "scrambled"]})


def test_a_signal_that_is_all_reaction_time_falls_to_chance_and_not_below(tmp_path):
    scores = []
    for seed in range(12):
        lab = Lab(tmp_path, effect=0)
        lab.X = {name: np.random.default_rng([seed, k]).standard_normal((48, 60)) for k, name in enumerate(lab.X)}
        add_covariates(lab, seed)
        fixed = {"penalty": "lasso", "alphas": 0.02}  # so that the empty model cannot hide a bias
        scores.append(lab.run(covariates="rt", model=fixed).summary["test_score"])
    assert lab.run(model=fixed).summary["test_score"] > 0.85
    assert abs(np.mean(scores) - 0.5) < 0.04


@pytest.mark.parametrize("folds", [np.repeat([1, 2, 3, 4], 12), np.tile([1, 2, 3, 4], 12)], ids=["runs", "crossed"])
def test_no_test_row_reaches_its_model_through_covariates_or_scaling(lab, folds):
    add_covariates(lab)
    lab.set_column("fold", folds)
    before = lab.run(folds="fold", **CLEANED).contrasts["house"].nested
    for name, samples in lab.samples.items():
        lab.X[name][folds == 1] = 50 * lab.X[name][folds == 1][::-1] + 7
        samples.loc[folds == 1, "rt"] *= -30
    after = lab.run(folds="fold", **CLEANED).contrasts["house"].nested
    assert before.choices[0] == after.choices[0]
    np.testing.assert_allclose(before.models[0].coef.toarray(), after.models[0].coef.toarray(), atol=1e-5)
    assert np.abs((before.models[1].coef - after.models[1].coef).toarray()).max() > 1e-2


def test_scaling_within_runs_undoes_each_runs_gain_and_offset(lab):
    plain = lab.run(within_runs="standardize")
    rng, runs = np.random.default_rng(0), np.repeat(np.arange(4), 12)
    lab.X = {
        name: X * rng.uniform(0.2, 5, (4, 60))[runs] + rng.normal(0, 30, (4, 60))[runs] for name, X in lab.X.items()
    }
    np.testing.assert_allclose(
        lab.run(within_runs="standardize").predictions.decision, plain.predictions.decision, atol=1e-3
    )
    with pytest.raises(ValueError, match=r"Subject s1: .*s1\.tsv: 'within_runs' needs each row's run"):
        lab.check(runs=None, within_runs="center")


def test_covariates_that_cannot_help_are_pointed_out(lab):
    lab.set_column("age", 30)
    assert "The covariate age varies within no subject, so it removes nothing." in lab.check(covariates="age").notes
    with pytest.raises(ValueError, match="is the target"):
        lab.check(covariates="Label")
    lab.set_column("name", [f"trial {k}" for k in range(48)])
    with pytest.raises(ValueError, match="48 columns, which is too many"):
        lab.check(covariates="name")


SIDES = {"train": {"phase": "see"}, "test": {"phase": "imagine"}}


def test_cross_decoding_tests_other_rows_with_permutations_that_cost_no_fit(lab):
    lab.set_column("phase", np.repeat(["see", "imagine"], [36, 12]))
    result = lab.run(generalize=SIDES, permutations={"accuracy": 99})
    table = result.predictions
    assert table.row.tolist() == [*range(36, 48)] * 2
    assert result.summary["p_value"] == 0.01
    assert result.n_fits == lab.run(generalize=SIDES).n_fits
    intercept = result.summary["contrasts"]["house"]["subjects"]["s1"]["intercept"]
    np.testing.assert_allclose(
        table.decision[:12], lab.X["s1"][36:] @ result.weights["house"]["s1"] + intercept, atol=1e-2
    )
    for name in lab.X:
        lab.X[name][36:] *= -1
    opposite = lab.run(generalize=SIDES, permutations={"accuracy": 99})
    np.testing.assert_array_equal(opposite.weights["house"]["s1"], result.weights["house"]["s1"])
    assert opposite.summary["p_value"] > 0.3
    assert opposite.summary["train_score"] == result.summary["train_score"] > 0.8


def test_cross_decoding_within_runs_never_trains_on_the_tested_run(lab):
    lab.set_column("phase", np.tile(["see", "see", "imagine"], 16))
    before = lab.run(generalize=SIDES).predictions
    lab.X["s1"][:12][lab.samples["s1"].phase[:12] == "see"] *= -1
    after = lab.run(generalize=SIDES).predictions
    np.testing.assert_allclose(*(table.decision[table.fold == "1"] for table in (before, after)), atol=1e-6)


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        (
            lambda label: np.where((label == "face") & (label.index > 35), "imagine", "see"),
            "no rows of class 'house' to test",
        ),
        (lambda label: "see", "no row to test on, with phase = imagine"),
    ],
)
def test_a_side_that_lacks_rows_is_refused_by_subject_and_file(lab, phase, message):
    lab.set_column("phase", np.repeat(["see", "imagine"], [36, 12]))
    lab.samples["s2"]["phase"] = phase(lab.samples["s2"].label)
    with pytest.raises(ValueError, match=rf"Subject s2: .*s2\.tsv has {message}"):
        lab.check(generalize=SIDES)


@pytest.mark.parametrize("files", [MATRIX, IMAGES], ids=["matrix", "images"])
def test_a_saved_model_predicts_a_new_session_as_cross_decoding_does(lab, no_pictures, files):
    add_covariates(lab, strength=0.2)
    lab.set_column("phase", np.repeat(["see", "imagine"], [36, 12]))
    out, model = lab.folder / "out", {"l1_ratio": 0.5, "alphas": 0.05, "tol": 1e-12}
    result = lab.run(files, out=out, generalize=SIDES, model=model, **CLEANED)
    new = Lab(lab.folder / "new")
    new.folder.mkdir()
    new.X = {name: X[36:] for name, X in lab.X.items()}
    new.samples = {name: samples[36:] for name, samples in lab.samples.items()}
    ran = CliRunner().invoke(app, ["predict", str(out), str(new.write(files)), "--out", str(new.folder / "p.tsv")])
    assert ran.exit_code == 0, ran.output
    predicted = pd.read_csv(new.folder / "p.tsv", sep="\t")
    np.testing.assert_allclose(predicted.decision, result.predictions.decision, atol=1e-4)
    assert predicted.truth.tolist() == result.predictions.truth.tolist()
    assert f"s1 {result.summary['subjects']['s1']['test_score']:.3f}" in ran.output
    chosen = predicted[predicted.subject == "s2"].sample(frac=1, random_state=0)
    assert result.model.score(chosen) == pytest.approx({"s2": result.summary["subjects"]["s2"]["test_score"]})

    new.samples = {name: samples.drop(columns="label") for name, samples in new.samples.items()}
    unlabelled = sl.load(out).predict(new.write(files))
    np.testing.assert_allclose(unlabelled.decision, predicted.decision)
    new.samples["s2"] = new.samples["s2"].assign(hand="both")
    with pytest.raises(ValueError, match=r"Subject s2: .* has rows with hand = both, which the study had not"):
        sl.load(out).predict(new.write(files))
    new.X["s9"], new.samples["s9"] = new.X.pop("s2"), new.samples["s1"]
    with pytest.raises(ValueError, match="Subject s9: the study has models only of 's1', 's2'"):
        sl.load(out).predict(new.write(files))


def test_a_cohort_with_sites_as_folds_predicts_new_members_from_their_table(tmp_path, no_pictures):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"participant_id": [f"sub-{k:02}" for k in range(50)], "site": rng.permutation(list("ABCDE") * 10)}
    )
    people["group"], people["age"] = rng.permutation(["patient", "control"] * 25), rng.uniform(20, 80, 50)
    images = rng.standard_normal((50, *SHAPE)) + 0.05 * people.age.to_numpy()[:, None, None, None]
    images[:, 1, 2, 0] += 4 * (people.group == "patient")
    for name, image in zip(people.participant_id, images, strict=True):
        nib.Nifti1Image(image.astype(np.float32), AFFINE).to_filename(tmp_path / f"{name}_gm.nii")
    nib.Nifti1Image(np.ones(SHAPE, np.uint8), AFFINE).to_filename(tmp_path / "mask.nii")
    people[:44].to_csv(tmp_path / "participants.tsv", sep="\t", index=False)
    people[44:].drop(columns="group").to_csv(tmp_path / "new.tsv", sep="\t", index=False)
    entry = {"id": "cohort", "images": "{participant_id}_gm.nii", "samples": "participants.tsv", "mask": "mask.nii"}
    keys = {"target": "group", "folds": "site", "covariates": ["age"], "model": LASSO, "subjects": [entry]}
    (tmp_path / "study.toml").write_text(tomli_w.dumps(keys))
    result = sl.Study.from_toml(tmp_path / "study.toml").run(tmp_path / "out", jobs=1)
    assert result.summary["evidence_across"] == "people"
    assert np.abs(result.evidence[["x", "y", "z"]].iloc[0] - [-4, 18, 2]).max() <= 3
    predicted = sl.load(tmp_path / "out").predict(tmp_path / "new.tsv")
    assert predicted.id.tolist() == people.participant_id[44:].tolist()
    assert predicted.prediction.tolist() == people.group[44:].tolist()

    # Without a mask, a voxel that is 0 in the one new image is 0, and not missing.
    maskless = sl.Study(
        keys | {"subjects": [entry | {"mask": None}], "model": {"penalty": "ridge", "n_alphas": 3}}, tmp_path
    )
    model = maskless.run(jobs=1).model
    images[44, 0, 0, 0] = 0
    nib.Nifti1Image(images[44].astype(np.float32), AFFINE).to_filename(tmp_path / "sub-44_gm.nii")
    people[44:45].to_csv(tmp_path / "one.tsv", sep="\t", index=False)
    assert model.predict(tmp_path / "one.tsv").decision[0] == pytest.approx(
        model.predict(tmp_path / "new.tsv").decision[0]
    )

    moved = nib.affines.from_matvec(AFFINE[:3, :3], AFFINE[:3, 3] + 1)
    for file in tmp_path.glob("*.nii"):
        nib.Nifti1Image(nib.load(file).get_fdata(), moved).to_filename(file)
    with pytest.raises(ValueError, match="100% of its weight"):
        result.model.predict(tmp_path / "new.tsv")
