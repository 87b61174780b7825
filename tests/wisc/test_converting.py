import json
import tomllib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import soslasso as sl
from soslasso import wisc
from soslasso.wisc.converting import _has_afni_axes
from tests.wisc.lab import save_set_file


def converted(lab, **changes):
    files = wisc.convert(lab.job("stub.yaml", **changes), lab.folder)
    return [tomllib.loads(file.read_text()) for file in files]


def test_a_job_keeps_its_penalty_filters_and_folds(lab):
    (study,) = converted(lab, finalholdout=4, diameter=[4, 5, 6])
    assert study["model"] == {
        "penalty": "sos",
        "alphas": [pytest.approx(0.11)],
        "l1_ratio": [pytest.approx(1 / 11)],
        "sets": [{"shape": "cube", "diameter": [[4, 5, 6]], "overlap": 2}],
    }
    entry = study["subjects"][1]
    samples = pd.read_csv(lab.folder / entry["samples"], sep="\t")
    assert (entry["id"], entry["matrix"], study["runs"]) == ("s02", "s02.mat", "run")
    np.testing.assert_array_equal(samples["label"] == study["positive"], lab.y[2])
    np.testing.assert_array_equal(samples["fold"], lab.folds)
    np.testing.assert_array_equal(samples["include"], lab.rows & (lab.folds != 4))
    np.testing.assert_array_equal(np.load(lab.folder / entry["mask"]), lab.columns[2])


@pytest.mark.parametrize(
    "changes",
    [
        {"finalholdout": [1, 2], "cvholdout": [[2, 3], [1, 3]], "EXPAND": [["finalholdout", "cvholdout"]]},
        {"regularization": "lasso", "lam": [0.05, 0.1], "EXPAND": ["data", "lambda"]},
        {"regularization": "ridge", "lamL2": 0.1},
        {"sosgroups": ["G.mat"]},
        {"PermutationTest": 1, "PermutationIndex": "permutations.mat", "RandomSeed": list(range(1, 21))},
    ],
)
def test_the_converted_study_runs(lab, changes):
    save_set_file(lab.folder / "G.mat", [[[2, 3, 4], [2, 3, 4]]])
    (file,) = wisc.convert(lab.job("stub.yaml", **changes), lab.folder / "new")
    sl.Study.from_toml(file).run(lab.folder / "out")
    summary = json.loads((lab.folder / "out/summary.json").read_text())
    assert list(summary["subjects"]) == ["s08", "s02"] and summary["test_score"] > 0.65
    assert len(pd.read_csv(lab.folder / "out/predictions.tsv", sep="\t")) == 2 * 38


@pytest.mark.parametrize(
    ("changes", "dropped"),
    [({}, 0), ({"finalholdout": [1, 2], "EXPAND": ["finalholdout"]}, 0), ({"finalholdout": 4}, 4)],
)
def test_rows_of_the_final_holdout_are_left_out_also_when_it_is_0(lab, changes, dropped):
    lab.folds[[0, 14, 15]] = 0
    (study,) = converted(lab, **changes)
    samples = pd.read_csv(lab.folder / study["subjects"][0]["samples"], sep="\t")
    np.testing.assert_array_equal(samples["include"], lab.rows & (lab.folds != dropped))
    assert "cvind is 0" in (lab.folder / "study.toml").read_text()


def test_each_target_gets_a_study(lab):
    studies = converted(lab, target_label=["faces", "others"], lam=[0.1, 0.2], EXPAND=["lambda", "target_label"])
    assert [study["positive"] for study in studies] == ["faces", "others"]


def test_hyperband_gives_way_to_the_default_grid(lab):
    plan = {"budget": 9, "aggressiveness": 3, "hyperparameters": ["lambda"]}
    (study,) = converted(lab, HYPERBAND=plan, lam={"distribution": "uniform", "args": [0.2, 3]})
    assert set(study["model"]) == {"penalty", "sets"}


def test_nothing_is_replaced_or_left_half_written(lab):
    with pytest.raises(ValueError, match="2 folds"):
        converted(lab, cvscheme=1)
    assert not list(lab.folder.glob("*study*"))
    converted(lab)
    with pytest.raises(FileExistsError, match=r"study\.toml"):
        converted(lab)


def test_the_example_is_not_mirrored(shared, tmp_path):
    (file,) = wisc.convert(shared / "wisc/example/params.json", tmp_path)
    plan = sl.Study.from_toml(file).check()
    assert all(subject.xyz[:, 1].max() < 0 for subject in plan.subjects)  # it is the back of the brain


@pytest.mark.parametrize(
    ("name", "y", "afni", "sure"),
    [("mni", 95, True, True), ("tlrc", -95, False, True), ("tlrc", 40, True, False), ("mni", 40, False, False)],
)
def test_axes_are_told_from_the_shape_of_the_brain_or_else_the_name(name, y, afni, sure, recwarn):
    coords = {"orientation": name, "xyz": np.array([[-30, y, 5], [30, 0, -10]])}
    assert _has_afni_axes([SimpleNamespace(coords=coords, columns=np.ones(2, bool))], []) == afni
    assert len(recwarn) == (not sure)
