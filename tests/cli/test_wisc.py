import pytest
from typer.testing import CliRunner

from soslasso.cli import app
from tests.wisc.lab import Lab


def wisc(*arguments):
    return CliRunner().invoke(app, ["wisc", *map(str, arguments)], catch_exceptions=False)


def test_run_show_and_convert(tmp_path, monkeypatch):
    job = Lab(tmp_path).job(cvholdout=[1, 2])
    monkeypatch.chdir(tmp_path)
    assert "Models to fit: 2" in wisc("show", job).output
    assert wisc("run", job, "--out", "out", "--jobs", 1).exit_code == 0
    assert "Results: 4" in wisc("show", "out/results.mat").output
    assert wisc("convert", job).exit_code == 0 and (tmp_path / "study.toml").exists()


def test_a_damaged_file_is_a_message(tmp_path):
    job = Lab(tmp_path).job()
    (tmp_path / "s02.mat").write_bytes((tmp_path / "s02.mat").read_bytes()[:500])
    result = wisc("run", job, "--out", tmp_path / "out")
    assert result.exit_code == 1 and "s02.mat is damaged" in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "shown", "refusal"),
    [
        ("metadata_rsa_demo.mat", "No target is a category", "not a job"),
        ("results_lasso_legacy.json", "Results: 20", "holds results"),
        ("params_jlp_legacy.json", "alpha 0.2821, l1_ratio 0.5392", "11 of its 11 files are missing"),
        ("stub_7T_hyperband.yaml", "Jobs: 30. Models to fit: 1,530", "28 of its 28 files are missing"),
    ],
)
def test_files_from_the_toolbox_users(shared, tmp_path, name, shown, refusal):
    file = shared / "wisc/real" / name
    assert shown in wisc("show", file).output
    for command in ("run", "convert"):
        result = wisc(command, file, "--out", tmp_path / "out")
        assert result.exit_code == 1 and refusal in result.output
    assert not (tmp_path / "out").exists()
