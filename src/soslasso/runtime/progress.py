"""Progress bars, shown only where a person is watching."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing import parent_process
from typing import Any

_QUIET_SECONDS = 1.0
_outermost = threading.Lock()

COMPILING = "Compiling the solvers for this machine. Later runs reuse them."
compiling_announced = threading.Event()


def announce_compiling() -> None:
    """Say so once, in a terminal or a notebook, since the wait would otherwise look like a hang."""
    if compiling_announced.is_set() or parent_process() is not None:
        return
    compiling_announced.set()
    in_notebook = type(sys.stderr).__module__.startswith(("ipykernel", "google.colab", "marimo"))
    with contextlib.suppress(AttributeError, OSError, ValueError):  # there may be no open stream
        if in_notebook or sys.stderr.isatty():
            print(f"soslasso: {COMPILING}", file=sys.stderr, flush=True)


def _open_bar(description: str, total: float) -> Any:
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    bar = Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    bar.add_task(description, total=total)
    bar.start()
    return bar


@contextlib.contextmanager
def progress(description: str, total: float) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. A bar appears once the work has lasted a second.

    Only the outermost piece of work in the main process draws one, so nested loops stay quiet.
    """
    if parent_process() is not None or not _outermost.acquire(blocking=False):
        yield lambda steps=1: None
        return
    started, done, bar = time.monotonic(), 0.0, None

    def advance(steps: float = 1) -> None:
        nonlocal done, bar
        done += steps
        if bar is None and done < total and time.monotonic() - started > _QUIET_SECONDS:
            bar = _open_bar(description, total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        _outermost.release()
        if bar is not None:
            bar.stop()
