import dataclasses
import errno
import inspect
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import soslasso as sl
from soslasso.cli import app
from soslasso.cli.console import announces_compiling
from soslasso.cli.fit import fit
from soslasso.tabular import Settings


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def read(source):
    return pd.read_csv(source, sep="\t", converters={"coefficient": float})


@pytest.fixture
def table(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 3))
    pd.DataFrame(X, columns=["<script>", "=SUM(A1)", "$x^$"]).assign(
        y=np.where(X.sum(axis=1) > 0, "=1+1", "<img src=x>")
    ).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def quick_fit(table, out):
    return run("fit", table, "--target", "y", "--out", out, "--alpha", 0.02, "--n-folds", 3, "--jobs", 1)


@pytest.mark.parametrize(("name", "target", "drop"), [("prostate", "lpsa", ["train"]), ("diabetes", "y", [])])
def test_real_tables_give_the_librarys_coefficients(shared, tmp_path, name, target, drop):
    file = shared / "data" / "regression" / f"{name}.csv"
    assert run("fit", file, "--target", target, "--out", tmp_path, *(f"--drop={d}" for d in drop)).exit_code == 0
    alpha = json.loads((tmp_path / "summary.json").read_text())["alpha"]
    X = pd.read_csv(file).drop(columns=drop)
    y, coefficients = X.pop(target), read(tmp_path / "coefficients.tsv")
    assert coefficients["feature"].tolist() == list(X)
    assert coefficients["coefficient"].tolist() == sl.fit_table(file, target, drop=drop).model.coef.ravel().tolist()
    ours = sl.SparseRegressor(alpha=alpha, standardize=True).fit(X, y)
    np.testing.assert_allclose(coefficients["coefficient"], ours.coef_, rtol=1e-8)
    predicted = read(io.StringIO(run("predict", tmp_path, file).stdout))["prediction"]
    np.testing.assert_allclose(predicted, ours.predict(X), rtol=1e-8)
    theirs = make_pipeline(StandardScaler(), Lasso(alpha, tol=1e-13, max_iter=10**6)).fit(X, y)
    np.testing.assert_allclose(predicted, theirs.predict(X), rtol=1e-7)


def test_users_text_stays_text(table, tmp_path):
    out = tmp_path / "out"
    assert "Classification, since 'y' holds labels" in quick_fit(table, out).stdout
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "<img src=x>" not in page
    assert "&lt;script&gt;" in page and page.count("data:image/png") == 4
    assert read(out / "coefficients.tsv")["feature"].tolist() == ["<script>", "'=SUM(A1)", "$x^$"]
    for source in (out / "predictions.tsv", io.StringIO(run("predict", out, table).stdout)):
        assert set(read(source)["prediction"]) == {"'=1+1", "<img src=x>"}


def test_the_event_and_the_reference_are_options(tmp_path):
    arm = np.resize(["drug", "placebo", "x>=1"], 60)
    y = np.where(np.random.default_rng(0).random(60) < np.where(arm == "drug", 0.9, 0.2), "ill", "well")
    pd.DataFrame({"arm": arm, "y": y}).to_csv(file := tmp_path / "table.csv", index=False)
    options = ["--positive", "ill", "--reference", "arm=x>=1", "--alpha", 0.01, "--n-folds", 3, "--jobs", 1]
    assert run("fit", file, "--target", "y", "--out", tmp_path / "out", *options).exit_code == 0
    found = read(tmp_path / "out" / "coefficients.tsv")
    assert found["feature"].tolist() == ["arm=drug", "arm=placebo"] and found["coefficient"][0] > 1


def test_a_fit_replaces_only_an_earlier_fit(table, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "model").write_text("mine")
    assert "already holds model" in quick_fit(table, out).stderr
    (out / "model").unlink()
    assert quick_fit(table, out).exit_code == quick_fit(table, out).exit_code == 0
    assert "overwrite the input" in run("predict", out, table, "--out", table).stderr


def test_predictions_go_to_text_files_but_not_over_a_fit(table, tmp_path):
    out = tmp_path / "out"
    quick_fit(table, out)
    held_out = (out / "predictions.tsv").read_bytes()
    assert "one of a fit's results" in run("predict", out, table, "--out", out / "predictions.tsv").stderr
    assert (out / "predictions.tsv").read_bytes() == held_out
    assert "cannot be a .xlsx" in run("predict", out, table, "--out", tmp_path / "new.xlsx").stderr
    for name in ("new.csv", "new.tsv"):
        assert run("predict", out, table, "--out", tmp_path / name).exit_code == 0
    assert (tmp_path / "new.csv").read_text() == (tmp_path / "new.tsv").read_text().replace("\t", ",")


@pytest.mark.parametrize(
    ("failure", "code", "message"),
    [(OSError(errno.ENOSPC, "No space"), 1, "the disk is full"), (KeyboardInterrupt(), 130, "Interrupted")],
)
def test_a_failure_while_writing_leaves_nothing(table, tmp_path, monkeypatch, failure, code, message):
    def fail(*_):
        raise failure

    monkeypatch.setattr("soslasso.tabular.result.save", fail)
    result = quick_fit(table, tmp_path / "out")
    assert result.exit_code == code and message in result.stderr
    assert list(tmp_path.iterdir()) == [table]


def test_mistakes_get_one_line(table, tmp_path):
    for words, cause in (
        (
            ["fit", tmp_path / "absent.csv", "--target", "y", "--out", tmp_path / "out"],
            "absent.csv: No such file",
        ),
        (["fit", table, "--target", "z", "--out", tmp_path / "out"], "no column 'z'"),
        (["predict", table, table], "not a soslasso model"),
    ):
        result = run(*words)
        assert result.exit_code == 1 and cause in result.stderr and result.stderr.count("\n") == 1


def test_every_setting_is_an_option_with_the_same_default():
    options = inspect.signature(fit).parameters
    for field in dataclasses.fields(Settings)[1:]:
        assert options[field.name].default == (None if field.default == () else field.default)


def test_compiling_is_announced_once(capsys):
    def compile_twice():
        for _ in range(2):
            event.start_event("numba:compile")

    announces_compiling(compile_twice)()
    assert capsys.readouterr().err.count("Compiling") == 1


def test_help_loads_nothing_heavy():
    code = "import sys, soslasso.cli as c; c.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "predict" in loaded
    assert not {"numpy", "numba", "pandas", "rich", "pydantic"}.intersection(loaded)
