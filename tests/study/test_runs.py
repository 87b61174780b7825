"""Long runs: other machines, interruptions, and folders that already hold something."""

import errno
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import filelock
import numpy as np
import pytest

from soslasso import Study
from soslasso.resampling.executors import processes
from soslasso.study import outputs
from tests.study.lab import MODEL, Lab, leave_out_pictures, results

PERMUTATIONS = {"maps": 20, "accuracy": 12}
pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A study file, and its results from one job."""
    lab = Lab(tmp_path_factory.mktemp("reference"), effect=2)
    file = lab.write(permutations=PERMUTATIONS)
    with pytest.MonkeyPatch.context() as patch:
        leave_out_pictures(patch)
        Study.from_toml(file).run(lab.folder / "out", jobs=1)
    return file, results(lab.folder / "out")


def pieces_in(out):
    return sorted(out.glob("checkpoints/*/[!.]*.npz"))


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("least_seconds", [np.inf, 0], ids=["threads", "processes"])
def test_two_jobs_give_the_same_bytes(reference, tmp_path, monkeypatch, least_seconds):
    monkeypatch.setattr(processes, "_LEAST_SECONDS", least_seconds)
    others = set(multiprocessing.active_children())  # such as the MAT reader's idle worker
    Study.from_toml(reference[0]).run(tmp_path, jobs=2)
    assert results(tmp_path) == reference[1]
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_resumes_to_the_same_bytes(reference, tmp_path, stop):
    # A shell starts background jobs deaf to Ctrl-C, and the suite may be one.
    start = (
        "import signal, soslasso.cli, soslasso.resampling.executors.processes as p; p._LEAST_SECONDS = 0; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); soslasso.cli.main()"
    )
    command = [sys.executable, "-c", start, "run", reference[0], "--out", tmp_path, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        wait_for(lambda: len(pieces_in(tmp_path)) >= 5 or process.poll() is not None)
        # Ctrl-C goes to the workers too. The pipe stays open for as long as any of them lives.
        (os.killpg if stop == "SIGINT" else os.kill)(process.pid, getattr(signal, stop))
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == (130 if stop == "SIGINT" else -9)
    assert "Traceback" not in errors, errors
    assert not results(tmp_path)
    result = Study.from_toml(reference[0]).run(tmp_path, jobs=1)
    assert 5 <= result.n_reused < result.n_fits
    assert results(tmp_path) == reference[1]


def test_a_full_disk_leaves_nothing_half_written(reference, tmp_path, monkeypatch):
    def fill(file, *_, **__):
        file.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    save, study = np.savez_compressed, Study.from_toml(reference[0])
    for place, name, failing in (
        (
            np,
            "savez_compressed",
            lambda file, **arrays: (fill if len(pieces_in(tmp_path)) > 9 else save)(file, **arrays),
        ),
        (outputs, "write_table", fill),
    ):
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(place, name, failing)
            study.run(tmp_path, jobs=1)
        assert not results(tmp_path)
    result = study.run(tmp_path, jobs=1)
    assert result.n_reused == result.n_fits
    assert results(tmp_path) == reference[1]


def test_more_permutations_reuse_what_is_done(reference, tmp_path):
    file, expected = reference
    settings = Study.from_toml(file).settings.model_dump(exclude_unset=True)
    fewer = Study(settings | {"permutations": {"maps": 7, "accuracy": 3}}, file.parent)
    first = fewer.run(tmp_path, jobs=1)
    (tmp_path / "maps/notes.txt").write_bytes(b"mine")
    assert Study.from_toml(file).run(tmp_path, jobs=1).n_reused == first.n_fits
    assert results(tmp_path) == expected | {"maps/notes.txt": b"mine"}
    with pytest.raises(FileExistsError, match="more permutations"):
        fewer.run(tmp_path)


def test_damaged_checkpoints_are_computed_again(lab):
    out = lab.folder / "out"
    first = lab.run(out=out)
    expected, (empty, cut, flipped, swapped, other, *_) = results(out), pieces_in(out)
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-30])
    content = bytearray(flipped.read_bytes())
    content[120] ^= 1
    flipped.write_bytes(content)
    swapped.write_bytes(other.read_bytes())
    (out / "summary.json").unlink()
    assert lab.run(out=out).n_reused == first.n_fits - 4
    assert results(out) == expected


@pytest.mark.parametrize("change", ["data", "label", "model", "seed", "fwhm"])
def test_a_changed_study_neither_replaces_results_nor_reuses_stale_pieces(lab, change):
    out, settings = lab.folder / "out", {"permutations": {"maps": 3}}
    lab.run(out=out, **settings)
    before = results(out)
    if change == "data":
        lab.X["s2"][40, 22] += 1
    if change == "label":
        lab.samples["s1"].loc[:1, "label"] = "house" if lab.samples["s1"].label[0] == "face" else "face"
    settings |= {
        "model": {"model": MODEL | {"sets": {"diameter": 12}}},
        "seed": {"permutations": {"maps": 3, "seed": 1}},
        "fwhm": {"maps": {"fwhm": 6}},
    }.get(change, {})
    study = lab.study(**settings)
    with pytest.raises(FileExistsError, match="other data or settings"):
        study.run(out)
    assert results(out) == before
    result = study.run(out, jobs=1, overwrite=True)
    assert result.n_reused == (result.n_fits - 3 if change in ("seed", "fwhm") else 0)
    study.run(lab.folder / "fresh", jobs=1)
    assert results(out) == results(lab.folder / "fresh") != before


def test_other_peoples_files_and_runs_are_left_alone(lab):
    out = lab.folder / "out"
    out.mkdir()
    (out / "summary.json").write_text(json.dumps({"from": "soslasso fit"}))
    with pytest.raises(FileExistsError, match="no study's summary"):
        lab.study().run(out, overwrite=True)
    (out / "summary.json").unlink()
    with filelock.FileLock(out / "checkpoints/lock"), pytest.raises(FileExistsError, match="Another run"):
        lab.study().run(out)


def test_a_cluster_gives_the_same_bytes(reference, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, local_directory=tmp_path, **local) as cluster:
        Study.from_toml(reference[0]).run(tmp_path / "out", scheduler=cluster.scheduler_address)
    assert results(tmp_path / "out") == reference[1]


def test_an_interrupted_call_leaves_no_thread_fitting(lab, monkeypatch):
    fits, begun = [], itertools.count()

    def interrupt(piece, work, tick):
        if next(begun):
            wait_for(lambda: fits)
            raise KeyboardInterrupt
        while True:
            fits.append(threading.current_thread())
            time.sleep(0.001)
            tick()

    monkeypatch.setattr(processes, "_LEAST_SECONDS", np.inf)
    monkeypatch.setattr("soslasso.resampling.pieces.Scoring.compute", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lab.study().run(jobs=2)
    wait_for(lambda: not any(thread.is_alive() for thread in set(fits)))
