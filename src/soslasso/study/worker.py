"""What runs in a local worker process. It imports little, so that it is deaf to Ctrl-C from the start."""

import os
import pickle
import signal
import threading
import time
from typing import Any

_work: Any = None


def start(parent: int, workload: bytes) -> None:
    """Take the workload that the parent process pickled. Interruptions are the parent's to handle."""
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    _work = pickle.loads(workload)


def _end_with(parent: int) -> None:
    # A parent that is killed outright cannot stop its workers.
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def compute(piece: Any) -> Any:
    from soslasso.tuning import one_blas_thread

    with one_blas_thread():
        return piece.compute(_work, lambda: None)
