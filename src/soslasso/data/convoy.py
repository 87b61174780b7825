"""Fits that wait for one another, so that one pass over a file serves them all."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

_MOST_FITS = 10  # at a time, since each holds its own working columns
_riding = threading.local()

# Answers any number of requests in one pass.
Pass = Callable[[list[Any]], list[Any]]


@dataclass
class _Ticket:
    run: Pass
    request: Any
    answer: Any = None


class _Convoy:
    def __init__(self, n_members: int, n_cores: int) -> None:
        self.cores, self.stopped = threading.Semaphore(n_cores), False
        self._changed, self._n_members = threading.Condition(), n_members
        self._waiting: list[_Ticket] = []

    def wait_for(self, ticket: _Ticket) -> Any:
        """The last member to ask makes the pass."""
        self.cores.release()
        try:
            with self._changed:
                self._waiting.append(ticket)
                while ticket.answer is None:
                    if self.stopped:
                        raise CancelledError
                    if len(self._waiting) < self._n_members:
                        self._changed.wait()
                    else:
                        self._answer_all()
            return ticket.answer
        finally:
            self.cores.acquire()

    def _answer_all(self) -> None:
        by_pass: dict[Pass, list[_Ticket]] = defaultdict(list)
        for ticket in self._waiting:
            by_pass[ticket.run].append(ticket)
        for run, tickets in by_pass.items():
            for ticket, answer in zip(tickets, run([ticket.request for ticket in tickets]), strict=True):
                ticket.answer = answer
        self._waiting = []
        self._changed.notify_all()

    def leave(self) -> None:
        with self._changed:
            self._n_members -= 1
            self._changed.notify_all()


def shared_pass(run: Pass, request: Any) -> Any:
    """The answer to one request: at once or, within `in_convoy`, when the other fits have made theirs."""
    convoy = getattr(_riding, "convoy", None)
    return run([request])[0] if convoy is None else convoy.wait_for(_Ticket(run, request))


def own_cores(storages: Sequence[Any]) -> int | None:
    """The cores that a fit of these may use, if they say so and it is not one of a convoy."""
    return (
        None if hasattr(_riding, "convoy") else max((storage.convoy_cores for storage in storages), default=0) or None
    )


def in_convoy(function: Callable[[Any], Any], items: Sequence[Any], n_cores: int) -> Iterator[tuple[int, Any]]:
    """Each item's index and result, as they finish. An error is raised as soon as it happens."""
    n_members = min(len(items), max(_MOST_FITS, n_cores))
    convoy, indices, finished = _Convoy(n_members, n_cores), iter(range(len(items))), queue.SimpleQueue[Any]()

    def ride() -> None:
        _riding.convoy = convoy
        try:
            with convoy.cores:
                while not convoy.stopped and (index := next(indices, None)) is not None:
                    finished.put((index, function(items[index])))
        except BaseException as error:
            finished.put(error)
            convoy.stopped = True
        finally:
            convoy.leave()

    for _ in range(n_members):
        threading.Thread(target=ride, daemon=True).start()
    try:
        for _ in items:
            if isinstance(outcome := finished.get(), BaseException):
                raise outcome
            yield outcome
    finally:
        convoy.stopped = True
