"""The compiled-code cache, seen from fresh processes. Each cold start is costly, so one test makes several checks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import soslasso

SCRIPT = Path(__file__).with_name("processes.py")


def start(function, argument, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-W", "error::UserWarning", SCRIPT, function, str(argument)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return json.loads(output)


def assert_found_the_signal(coef):
    np.testing.assert_allclose(coef[-1], np.arange(60) < 10, atol=0.1)


def test_threads_and_processes_share_a_cold_cache_and_the_next_process_compiles_nothing(tmp_path):
    racing = [start("fit_in_threads", 3, NUMBA_CACHE_DIR=tmp_path) for _ in range(2)]
    cold = [finish(process) for process in racing]
    warm = finish(start("fit_in_threads", 3, NUMBA_CACHE_DIR=tmp_path))

    assert sum(run["compilations"] for run in cold) > 0
    assert warm["compilations"] == 0
    first, *others = [coef for run in (*cold, warm) for coef in run["coefs"]]
    assert_found_the_signal(first)
    assert others == [first] * 8


def test_a_read_only_install_without_a_writable_home_fits(tmp_path):
    package, home = tmp_path / "soslasso", tmp_path / "home"
    shutil.copytree(Path(soslasso.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    home.mkdir()
    before = set(tmp_path.rglob("*"))

    places = {"PYTHONPATH": tmp_path, "HOME": home, "XDG_CACHE_HOME": home / ".cache"}
    run = finish(start("fit_read_only", tmp_path, PYTHONDONTWRITEBYTECODE="1", **places))

    assert Path(run["package"]).parent == package
    assert set(tmp_path.rglob("*")) == before
    assert run["compilations"] > 0
    assert_found_the_signal(run["coefs"][0])
