"""Computing pieces on a Dask cluster. Workers need soslasso, but no access to the study's files."""

import contextlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import soslasso
from soslasso.runtime.extras import import_extra
from soslasso.study.pieces import Arrays, Piece, Workload
from soslasso.study.runners import Advance, Runner, Save
from soslasso.tuning import one_blas_thread

distributed = import_extra("distributed", "cluster")

# Enough to keep a large cluster busy, without handing the scheduler a million tasks at once.
_IN_FLIGHT = 10_000
_LOSSES = (
    CancelledError,
    distributed.KilledWorker,
    distributed.comm.CommClosedError,
    distributed.client.ClosedClientError,
)


class _Resident(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """The workload. The scheduler gives a plugin to each worker once, also to those that join later."""

    def __init__(self, work: Workload) -> None:
        self.work, self.version = work, soslasso.__version__


def _compute(name: str, piece: Piece) -> Arrays:
    resident = distributed.get_worker().plugins[name]
    if resident.version != soslasso.__version__:
        raise ValueError(f"A worker has soslasso {soslasso.__version__}, but this is {resident.version}.")
    with one_blas_thread():
        return piece.compute(resident.work, lambda: None)


@contextlib.contextmanager
def cluster_runner(work: Workload, address: str, name: str) -> Iterator[Runner]:
    """Connect to the scheduler at `address`, and keep the workload on its workers under `name`."""
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {address} ({error}).") from None

    def run(pieces: Sequence[Piece], save: Save, advance: Advance) -> None:
        waiting, finishing, running = (
            iter(pieces),
            distributed.as_completed(loop=client.loop),
            dict[Any, Piece](),
        )

        def submit(count: int) -> None:
            for piece in itertools.islice(waiting, count):
                future = client.submit(_compute, name, piece, pure=False)
                running[future] = piece
                finishing.add(future)

        submit(_IN_FLIGHT)
        for future in finishing:
            piece = running.pop(future)
            save(piece, future.result())
            advance(piece.n_fits)
            submit(1)

    try:
        client.register_plugin(_Resident(work), name=name)
        yield run
    except _LOSSES as error:
        raise ConnectionError(
            f"The cluster at {address} lost its scheduler, or its workers keep dying "
            f"({type(error).__name__}). The same command resumes the study."
        ) from None
    finally:
        # Closing a client that is trying to reconnect logs pages of tracebacks.
        with distributed.utils.silence_logging_cmgr(logging.CRITICAL), contextlib.closing(client):
            if client.status == "running":
                with contextlib.suppress(*_LOSSES):
                    client.unregister_worker_plugin(name)
