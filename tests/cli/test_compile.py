from typer.testing import CliRunner

from soslasso.cli import app
from soslasso.estimators import warm_up


def test_every_stage_goes_to_the_processes_asked_for(monkeypatch):
    asked = []
    monkeypatch.setattr(warm_up, "parallel_map", lambda _, stages, n_jobs, **options: asked.append((n_jobs, options)))
    for arguments in ([], ["--jobs", "3"]):
        assert CliRunner().invoke(app, ["compile", *arguments]).exit_code == 0
    assert [(n_jobs, options["processes"]) for n_jobs, options in asked] == [(-1, True), (3, True)]


def test_it_names_the_setting_where_nothing_can_be_kept(monkeypatch):
    monkeypatch.setattr(warm_up, "cache_folder", lambda _: None)
    result = CliRunner().invoke(app, ["compile"])
    assert result.exit_code == 1
    assert "NUMBA_CACHE_DIR" in result.output
