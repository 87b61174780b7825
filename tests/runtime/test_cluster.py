"""A real Dask scheduler and worker processes, all on 127.0.0.1."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

import soslasso
from tests.runtime.pieces import WORK, Failing, fetched_names, run

distributed = pytest.importorskip("distributed")
from soslasso.resampling.executors import cluster  # noqa: E402


@pytest.fixture
def local(monkeypatch):
    """A scheduler with no workers. The work's one array takes 20 chunks."""
    monkeypatch.setattr(cluster, "_CHUNK_BYTES", 5000)
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as local:
        yield local


@pytest.fixture
def start_worker(local, tmp_path):
    workers = []

    def start(*options):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, *options]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        command += ["--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        workers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=Path(__file__).parents[2]))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        worker.wait()


def left_on(local):
    with distributed.Client(local, set_as_default=False) as client:
        on_workers = client.run(fetched_names).values()
        return [*client.list_datasets(), *(name for names in on_workers for name in names)]


def test_work_reaches_workers_that_replace_a_retired_and_a_killed_one(local, start_worker, monkeypatch):
    workers, sizes, publish = [start_worker()], [], distributed.Client.publish_dataset

    def measure(self, chunk, **options):
        sizes.append(len(chunk))
        publish(self, chunk, **options)

    def replace(count):
        if count == 3:
            first = list(local.scheduler.workers)
            workers.append(start_worker())
            local.wait_for_workers(2)
            assert local.sync(local.scheduler.retire_workers, first, close_workers=True)
        if count == 20:
            workers[-1].kill()
            workers.append(start_worker())

    monkeypatch.setattr(distributed.Client, "publish_dataset", measure)
    monkeypatch.setattr(cluster, "_IN_FLIGHT", 4)
    with cluster.Dask(WORK, local.scheduler_address) as executor:
        results = run(executor, range(30), seconds=0.02, on_result=replace)
    assert {result["process"] for result in results} == {worker.pid for worker in workers}
    assert max(sizes) == 5000
    assert len(sizes) == 20
    assert not left_on(local)


def test_workers_hold_the_work_of_this_run_only_and_give_back_errors(local, start_worker, monkeypatch):
    start_worker()
    killed = cluster.Dask({"X": -WORK["X"][::-1]}, local.scheduler_address, "name")
    run(killed, [0])
    killed._client.close()
    with cluster.Dask(WORK, local.scheduler_address, "name") as executor:
        run(executor, [0, 1])
        with pytest.raises(ValueError, match="This piece is wrong"):
            list(executor.results([Failing()], print))
    assert not left_on(local)
    monkeypatch.setattr(soslasso, "__version__", "99")
    with pytest.raises(ValueError, match="but this is 99"), cluster.Dask(WORK, local.scheduler_address) as executor:
        run(executor, [0])


def test_a_failure_to_send_the_work_is_the_error_that_shows(local, monkeypatch):
    def refuse(*_, **__):
        raise MemoryError("the first error")

    with pytest.raises(TypeError, match="pickle"), cluster.Dask(threading.Lock(), local.scheduler_address) as executor:
        run(executor, [0])
    monkeypatch.setattr(distributed.Client, "publish_dataset", refuse)
    monkeypatch.setattr(distributed.Client, "unpublish_dataset", lambda *_: {}["another error"])
    with pytest.raises(MemoryError, match="the first error"), cluster.Dask(WORK, local.scheduler_address) as executor:
        run(executor, [0])


def test_a_lost_scheduler_is_explained(local):
    executor = cluster.Dask(WORK, local.scheduler_address)
    threading.Timer(1, local.close).start()
    with pytest.raises(ConnectionError, match="lost its scheduler"), executor:
        run(executor, [0])
