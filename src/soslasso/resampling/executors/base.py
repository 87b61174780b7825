"""What a piece of work and an executor each provide."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]
# Called after each fit. It moves the progress bar, and raises once the run has been interrupted.
Tick = Callable[[], None]
# Called with a number of fits that have been made.
Advance = Callable[[float], None]


class Piece(Protocol):
    """A small frozen dataclass. Its `repr` and the shared work decide its result."""

    @property
    def n_fits(self) -> int: ...

    def compute(self, work: Any, tick: Tick) -> Arrays: ...


class Executor(contextlib.ExitStack):
    """Computes pieces that share one `work`. Leaving it as a context ends its workers."""

    def __init__(self, work: Any) -> None:
        super().__init__()
        self.work = work

    @abstractmethod
    def completed(self, pieces: Sequence[Piece], advance: Advance) -> Iterator[tuple[Piece, Arrays]]:
        """Each of these distinct pieces with its result, as they finish."""

    def results(self, pieces: Sequence[Piece], advance: Advance) -> Iterator[Arrays]:
        """One result for each piece, in their order, so that sums do not depend on who finished first."""
        finishing = self.completed(pieces, advance)
        early: dict[Piece, Arrays] = {}
        for wanted in pieces:
            while wanted not in early:
                piece, arrays = next(finishing)
                early[piece] = arrays
            yield early.pop(wanted)
