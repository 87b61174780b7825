"""What runs in a local worker process. It imports little, so that it is deaf to Ctrl-C from the start."""

import os
import pickle
import signal
import threading
import time
from typing import Any

_POLL_SECONDS = 0.5
_work: Any = None


def start(parent: int, pickled_work: bytes) -> None:
    """Take the work that the pieces share. Interruptions are the parent's to handle."""
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    _work = pickle.loads(pickled_work)


def _end_with(parent: int) -> None:
    # A parent that is killed outright cannot stop its workers.
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


def compute(piece: Any) -> Any:
    from soslasso.runtime.threads import one_blas_thread

    with one_blas_thread():
        return piece.compute(_work, lambda: None)
