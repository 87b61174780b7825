"""What every command says on standard error: failures, warnings and the compiling notice."""

import contextlib
import errno
import functools
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import typer

FAILED, INTERRUPTED = 1, 130


def say(message: str) -> None:
    """Print a line on standard error, which keeps standard output for results."""
    print(message, file=sys.stderr, flush=True)


def _stop(message: str, code: int = FAILED) -> NoReturn:
    say(message)
    raise typer.Exit(code)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"not enough memory. {error}"
    if isinstance(error, EOFError):
        return f"a file ends too soon, and may be damaged. {error}"
    if not isinstance(error, OSError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{place}the disk is full. Free some space and run the same command again."
    return f"{place}{error.strerror}" if error.strerror else str(error)


@contextlib.contextmanager
def plain_messages() -> Iterator[None]:
    """Show warnings as plain lines, and turn what a user can put right into a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # users' names may not fit the locale's encoding
    # Imports reset Python's own record of the warnings it has shown.
    say_once = functools.cache(say)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say_once(f"Warning: {message}")
        try:
            yield
        except KeyboardInterrupt:
            _stop("Interrupted.", INTERRUPTED)
        except BrokenPipeError:
            raise  # Typer leaves quietly, as `| head` expects
        except (ValueError, OSError, EOFError, ImportError, MemoryError) as error:
            if os.environ.get("SOSLASSO_TRACEBACK"):
                raise
            _stop(f"Error: {_describe(error)}".strip())


def announces_compiling(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command say so when numba starts compiling, which would otherwise look like a hang."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        from numba.core import event

        from soslasso.runtime.progress import COMPILING, compiling_announced

        compiling_announced.set()  # a command says it in its log too, not only in a terminal

        class Notice(event.Listener):
            shown = False

            def on_start(self, _: event.Event) -> None:
                if not self.shown:
                    self.shown = True
                    say(COMPILING)

            def on_end(self, _: event.Event) -> None:
                pass

        with event.install_listener("numba:compile", Notice()):
            command(*args, **kwargs)

    return run
