"""The results that release 0.1.0 wrote are still read, and are never replaced by surprise."""

import io
import json
import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

import soslasso as sl
from soslasso.cli import app
from tests.released import recipes
from tests.study.lab import results


def test_a_tables_fit_predicts_from_the_command_line(stored, table, tmp_path):
    recipes.table_for(table, "regression").to_csv(tmp_path / "new.csv", index=False)
    printed = CliRunner().invoke(app, ["predict", str(stored / "fit"), str(tmp_path / "new.csv")]).stdout
    expected = json.loads((stored / "models/table-regression.json").read_text())["answers"]
    recipes.assert_holds(recipes.flatten({"predict": pd.read_csv(io.StringIO(printed), sep="\t")}), expected)


def test_a_new_fit_replaces_a_tables_fit_and_keeps_its_columns_and_keys(stored, table, tmp_path):
    old, new = stored / "fit", shutil.copytree(stored / "fit", tmp_path / "fit")
    options = recipes.tables()["regression"][0]
    sl.fit_table(recipes.table_for(table, "regression"), n_folds=4, jobs=1, out=new, **options)
    before, after = (json.loads((folder / "summary.json").read_text()) for folder in (old, new))
    assert after["n_folds"] == 4
    assert set(before) <= set(after)
    for name in ("coefficients.tsv", "predictions.tsv"):
        assert set(pd.read_csv(old / name, sep="\t")) <= set(pd.read_csv(new / name, sep="\t"))


def test_a_study_neither_reuses_nor_silently_replaces_an_older_releases_work(stored, tmp_path):
    folder = shutil.copytree(stored / "study", tmp_path / "study")
    study, out = sl.Study.from_toml(folder / "study.toml"), folder / "results"
    before, summary = results(out), json.loads((out / "summary.json").read_text())
    with pytest.raises(FileExistsError, match="--overwrite"):
        study.run(out, jobs=1)
    assert results(out) == before
    result = study.run(out, jobs=1, overwrite=True)
    assert result.n_reused == 0
    assert set(summary) <= set(result.summary)
    assert result.summary["test_score"] == pytest.approx(summary["test_score"], abs=0.1)
    study.run(tmp_path / "fresh", jobs=1)
    assert results(out) == results(tmp_path / "fresh")


@pytest.mark.parametrize("suffix", ["mat", "json"])
def test_a_wisc_jobs_results_are_read_as_they_were(stored, suffix):
    records = sl.wisc.read_results(stored / f"wisc/results/results.{suffix}")
    expected = json.loads((stored / f"wisc/expected-{suffix}.json").read_text())
    assert len(records) == 8
    recipes.assert_holds(recipes.flatten(records), expected)
    with pytest.raises(FileExistsError, match="--overwrite"):
        sl.wisc.run(stored / f"wisc/{suffix}.json", stored / "wisc/results")
