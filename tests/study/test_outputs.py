import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.study.lab import IMAGES, XYZ, Lab, results


def test_the_files_hold_what_the_result_does(lab):
    out = lab.folder / "out"
    result = lab.run(IMAGES, out=out, permutations={"maps": 19, "accuracy": 2})
    group = [
        "evidence",
        "weight",
        "p_corrected",
        "sign_agreement",
        "subject_count",
        "count_p_approximate",
        "count_q_approximate",
    ]
    own = [f"{subject}_{name}" for subject in lab.X for name in ("weights", "pattern", "evidence")]
    maps = [f"maps/{name}.nii.gz" for name in [*own, *(f"group_{each}" for each in group)]]
    tables = [f"{name}.tsv" for name in ("predictions", "tuning", "clusters", "permutations")]
    drawn = ("scores", "confusion", "null_scores", "evidence", "subjects", "weights", "null_weights", "tuning")
    figures = {name for name in results(out) if name.startswith("figures/")}
    assert figures > {f"figures/{name}.svg" for name in drawn}
    assert set(results(out)) == {"summary.json", "report.html", "model", *maps, *tables, *figures}
    assert json.loads((out / "summary.json").read_text()) == result.summary
    predictions = pd.read_csv(out / "predictions.tsv", sep="\t")
    assert list(predictions) == ["subject", "row", "fold", "truth", "prediction", "decision"]
    pd.testing.assert_frame_equal(predictions, result.predictions.astype({"fold": int}))
    assert predictions.truth.tolist() == [*lab.samples["s1"].label, *lab.samples["s2"].label]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert {source[:22] for source in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:image/png;base64,"}
    assert page.count("<img") == len(figures)
    assert f"{result.summary['test_score']:.3f}" in page
    assert "the best alpha is the smallest, on the grid&#39;s edge" in page
    first = results(out)
    lab.run(IMAGES, out=out, permutations={"maps": 19, "accuracy": 2})
    assert results(out) == first


def test_hostile_labels_stay_text(tmp_path):
    lab = Lab(tmp_path, classes=("<script>$\\x$", "=SUM(A1)", "../../up"))
    lab.run(out=tmp_path / "out", model={"penalty": "lasso", "n_alphas": 3}, subject={"coordinates": None})
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "'=SUM(A1)" in set(pd.read_csv(tmp_path / "out/predictions.tsv", sep="\t").truth)
    assert sorted(folder.name for folder in (tmp_path / "out/maps").iterdir()) == [
        "1-_up",
        "2-_script_x_",
        "3-_SUM_A1_",
    ]


@pytest.mark.parametrize("n_axes", [1, 2])
def test_lines_and_surfaces_get_tables(lab, n_axes):
    study, out = lab.study(permutations={"maps": 19}), lab.folder / "out"
    np.save(lab.folder / "xyz.npy", XYZ[:, :n_axes].squeeze())
    result = study.run(out, jobs=1)
    weights = pd.read_csv(out / "maps/s1_weights.tsv", sep="\t")
    assert list(weights) == ["feature", *"xy"[:n_axes], "weight"]
    np.testing.assert_allclose(weights.weight, result.weights["house"]["s1"])
    group = pd.read_csv(out / "maps/group_maps.tsv", sep="\t")
    assert abs(group.x[group.weight.idxmax()] + 4) <= 1.5
