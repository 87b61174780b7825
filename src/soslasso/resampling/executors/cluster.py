"""Computing pieces on a Dask cluster. Workers need soslasso, but no access to the user's files."""

import contextlib
import io
import itertools
import logging
import pickle
import secrets
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import soslasso
from soslasso.resampling.executors.base import Advance, Arrays, Executor, Piece
from soslasso.runtime.extras import import_extra
from soslasso.runtime.threads import one_blas_thread

distributed = import_extra("distributed", "cluster")

# Dask cannot send 4 GiB as one value, and its scheduler answers nobody while it handles a large one.
_CHUNK_BYTES = 2**25
# Enough to keep a large cluster busy, without handing the scheduler a million tasks at once.
_IN_FLIGHT = 10_000
_LOSSES = (
    CancelledError,
    distributed.KilledWorker,
    distributed.comm.CommClosedError,
    distributed.client.ClosedClientError,
)


class _Upload(NamedTuple):
    """Pickled work that the scheduler keeps in chunks, for workers to fetch whenever they join."""

    name: str
    n_chunks: int
    version: str
    # Tells this run from an earlier one of the same name.
    token: str

    def chunk_names(self) -> list[str]:
        return [f"{self.name}-{number}" for number in range(self.n_chunks)]


# On a worker: the work of each run that it serves, by name.
_fetched: dict[str, tuple[_Upload, Any]] = {}
_fetching = threading.Lock()


def _fetch(upload: _Upload) -> Any:
    client = distributed.get_client()
    stream = io.BytesIO()
    for name in upload.chunk_names():
        stream.write(client.get_dataset(name))
    return pickle.loads(stream.getbuffer())


def _compute(upload: _Upload, piece: Piece) -> Arrays:
    if upload.version != soslasso.__version__:
        raise ValueError(f"A worker has soslasso {soslasso.__version__}, but this is {upload.version}.")
    with _fetching:
        if upload.name not in _fetched or _fetched[upload.name][0] != upload:
            _forget(upload.name)
            _fetched[upload.name] = upload, _fetch(upload)
        _, work = _fetched[upload.name]
    with one_blas_thread():
        return piece.compute(work, lambda: None)


def _forget(name: str) -> None:
    _fetched.pop(name, None)


class Dask(Executor):
    """The workers of the scheduler at `address`. The work is sent when the first piece is asked for.

    A run that is killed leaves its work on the cluster, until a run of the same `name` takes its place.
    """

    def __init__(self, work: Any, address: str, name: str | None = None) -> None:
        super().__init__(work)
        self._address = address
        self._name = f"soslasso-{name or secrets.token_hex()}"
        self._upload: _Upload | None = None
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(f"No Dask scheduler answers at {address} ({error}).") from None
        self.callback(self._disconnect)

    def completed(self, pieces: Sequence[Piece], advance: Advance) -> Iterator[tuple[Piece, Arrays]]:
        waiting = iter(pieces)
        submitted: dict[Any, Piece] = {}
        finishing = distributed.as_completed(loop=self._client.loop)

        def submit(count: int) -> None:
            for piece in itertools.islice(waiting, count):
                future = self._client.submit(_compute, self._upload, piece, pure=False)
                submitted[future] = piece
                finishing.add(future)

        try:
            if pieces and self._upload is None:
                self._send_work()
            submit(_IN_FLIGHT)
            for future in finishing:
                piece, arrays = submitted.pop(future), future.result()
                submit(1)
                advance(piece.n_fits)
                yield piece, arrays
        except _LOSSES as error:
            raise ConnectionError(
                f"The cluster at {self._address} lost its scheduler, or its workers keep dying "
                f"({type(error).__name__}). The same command resumes from any checkpoints."
            ) from None

    def _send_work(self) -> None:
        pickled = pickle.dumps(self.work, protocol=5)
        starts = range(0, len(pickled), _CHUNK_BYTES)
        self._upload = _Upload(self._name, len(starts), soslasso.__version__, secrets.token_hex(8))
        for name, start in zip(self._upload.chunk_names(), starts, strict=True):
            self._client.publish_dataset(pickled[start : start + _CHUNK_BYTES], name=name, override=True)

    def _disconnect(self) -> None:
        # Closing a client that is trying to reconnect logs pages of tracebacks.
        with distributed.utils.silence_logging_cmgr(logging.CRITICAL), contextlib.closing(self._client):
            if self._upload and self._client.status == "running":
                # A failure to tidy up must hide neither the run's own error nor its results.
                with contextlib.suppress(Exception):
                    for name in self._upload.chunk_names():
                        self._client.unpublish_dataset(name)
                    self._client.run(_forget, self._name, on_error="ignore")
