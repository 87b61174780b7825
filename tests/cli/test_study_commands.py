import json
import runpy
from pathlib import Path

from typer.testing import CliRunner

from soslasso.cli import app
from soslasso.study import demo
from tests.study.lab import Lab, results


def call(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_init_then_check_names_the_first_missing_file(tmp_path):
    assert call("init", tmp_path, "--subject", "ann", "--input", "matrix").exit_code == 0
    assert "already exists" in call("init", tmp_path).stderr
    checked = call("run", tmp_path / "study.toml", "--check")
    assert checked.exit_code == 1
    assert f"Subject ann: there is no file {tmp_path / 'ann/X.npy'}" in checked.stderr


def test_check_prints_the_work_and_run_prints_the_scores(tmp_path):
    file, out = Lab(tmp_path).write(permutations={"maps": 20}), tmp_path / "out"
    checked = call("run", file, "--check", "--out", out)
    assert "20 for nested cross-validation; 2 for the final models; 20 for map permutations" in checked.stdout
    assert not out.exists()
    assert call("run", file).exit_code == 2
    ran = call("run", file, "--out", out, "--jobs", 1)
    assert f"mean  {json.loads((out / 'summary.json').read_text())['test_score']:.3f}" in ran.stdout


def test_the_demo_runs_twice_and_sos_lasso_finds_more(tmp_path):
    out = tmp_path / "demo"
    first = call("demo", "--out", out, "--jobs", 1)
    assert first.exit_code == 0, first.stderr
    before = results(out)
    assert {"demo.png", "report.html", "lasso/report.html", "simulated/study.toml"} <= set(before)
    recoveries = demo.run_demo(out)
    assert demo.describe(recoveries) in first.stdout
    assert results(out) == before
    sos, lasso = recoveries.values()
    assert sos.accuracy > lasso.accuracy + 0.05
    assert sos.found > lasso.found + 0.2
    assert sos.on_top > lasso.on_top


def test_the_demo_keeps_out_of_a_folder_in_use(tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    assert call("demo", "--out", tmp_path).exit_code == 1
    assert results(tmp_path) == {"summary.json": b"mine"}


def test_the_example_decodes_nine_real_subjects(shared, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/faces_in_nine_subjects.py"))
    scores = dict(line.split() for line in capsys.readouterr().out.splitlines()[1:])
    assert len(scores) == 10
    assert float(scores["mean"]) > 0.92
