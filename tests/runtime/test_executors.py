"""Executors on this machine."""

import multiprocessing
import os
import time

import pytest

import soslasso
from soslasso.resampling.executors.checkpointed import Checkpointed
from soslasso.resampling.executors.processes import Processes, local_executor
from soslasso.resampling.executors.threads import Threads
from tests.runtime.pieces import WORK, Failing, Fatal, Product, run


@pytest.fixture(autouse=True)
def no_worker_is_left():
    others = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= others


def test_only_the_very_first_piece_is_computed_by_the_parent():
    with Processes(WORK, 2) as executor:
        assert run(executor, []) == []
        results = run(executor, range(20)) + run(executor, [3]) + run(executor, [])
    assert [result["process"] == os.getpid() for result in results] == [True] + 20 * [False]


def test_workers_wait_for_the_parents_first_fit():
    ticks = []
    with Processes(WORK, 2) as executor:
        results = list(executor.results([Product(0, seconds=2), Product(1)], lambda _: ticks.append(time.time())))
    assert results[1]["ended"] >= ticks[0]


def test_a_pieces_error_ends_the_workers_at_once():
    pieces = [Product(0), Failing(), *(Product(row, seconds=1000) for row in range(9))]
    with pytest.raises(ValueError, match="This piece is wrong"), Processes(WORK, 2) as executor:
        list(executor.results(pieces, lambda _: None))


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_killed_worker_is_explained():
    with pytest.raises(OSError, match="worker process was killed"), Processes(WORK, 2) as executor:
        list(executor.results([Product(0), Fatal(), Product(1)], lambda _: None))


@pytest.mark.parametrize(
    ("n_jobs", "n_bytes", "n_fits", "expected"),
    [
        (2, 10**5, 300, Threads),
        (2, 10**5, 30_000, Processes),
        (2, 4 * 10**7, 300, Processes),
        (1, 4 * 10**7, 300, Threads),
        (8, 10**9, 300, Threads),
        (2, 6 * 10**8, 300, Threads),
    ],
)
def test_processes_are_for_long_work_on_data_that_can_be_copied(n_jobs, n_bytes, n_fits, expected):
    with local_executor(WORK, n_jobs, n_bytes=n_bytes, n_fits=n_fits) as executor:
        assert type(executor) is expected


def reused(folder, rows, identity="data"):
    with Checkpointed(Threads(WORK, 1), folder, lambda piece: identity) as executor:
        run(executor, rows)
    return executor.n_reused // Product.n_fits


def test_checkpoints_serve_only_the_same_piece_work_and_release(tmp_path, monkeypatch):
    assert reused(tmp_path, [1, 3]) == 0
    assert reused(tmp_path, range(5)) == 2
    assert reused(tmp_path, range(5)) == 5
    assert reused(tmp_path, range(5), "other data") == 0
    monkeypatch.setattr(soslasso, "__version__", "99")
    assert reused(tmp_path, range(5)) == 0


def test_a_checkpoint_that_is_damaged_anywhere_is_never_believed(tmp_path):
    reused(tmp_path, [0])
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    reused(tmp_path, [1])
    (other,) = set(tmp_path.iterdir()) - {file}
    for content in (b"", whole[:-30], other.read_bytes()):
        file.write_bytes(content)
        assert reused(tmp_path, [0]) == 0
    for place in range(0, len(whole), 3):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        reused(tmp_path, [0])  # which checks the result
