"""The runner's end of a worker: one process per entrant, kept alive between runs."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from .entrants import Entrant
from .environments import ROOT, WORKSPACE, Unavailable, with_threads

GRACE = 0.5  # seconds past the cap until a worker is killed
RUNTIME_SETTINGS = {
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",  # with NPROC, one thread for JAX
    "NPROC": "1",
    "R_VSIZE": "1G",  # a roomy heap spares R most garbage collections
}


class Worker:
    def __init__(self, entrant: Entrant, cores: int, cpu_time: bool) -> None:
        self.entrant, self.cores, self.cpu_time = entrant, cores, cpu_time
        self.log = WORKSPACE / f"{entrant.name}.log"
        self.about: dict[str, str] = {}
        self.off_the_clock = 0.0  # seconds of compilation and preparation
        self._command = entrant.command()
        self._process: subprocess.Popen | None = None
        self._start()

    def run(self, job: tuple[Path, str, str], tolerance: float, cap: float, repeats: int) -> tuple[float, dict]:
        """Time a job (folder, work, mode). Return the least seconds and the answer, or the cap and {}."""
        if self._process is None:
            self._start()
        if job != self._job:
            self._send(folder=str(job[0]), work=job[1], mode=job[2])
            self.off_the_clock += self._receive()["preparing"]
            self._job = job
        self._send(tolerance=tolerance, cap=cap, repeats=repeats)
        # Python workers stop themselves at the cap, unless they are deep in compiled code. R cannot.
        timing = self._receive(float("inf") if self.entrant.compiles else cap * repeats + GRACE)
        if timing is None:
            self.stop()
            return cap, {}
        self.off_the_clock += timing["compiling"]
        return timing["seconds"], self._receive()

    def stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def _start(self) -> None:
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=ROOT,
                env=with_threads(self.cores) | RUNTIME_SETTINGS,
                process_group=0,
            )
        self._job = None
        self._lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=_forward, args=(self._process, self._lines), daemon=True).start()
        self.about = self._receive()

    def _send(self, **request: Any) -> None:
        print(json.dumps(request | {"cpu_time": self.cpu_time}), file=self._process.stdin, flush=True)

    def _receive(self, patience: float = float("inf")) -> Any:
        """The next reply, or None once the worker has spent `patience` seconds on it."""
        deadline = self._clock() + patience
        while self._clock() < deadline:
            with contextlib.suppress(queue.Empty):
                if line := self._lines.get(timeout=0.1):
                    return json.loads(line)
                self.stop()
                last_words = self.log.read_text().strip().splitlines()[-2:]
                raise Unavailable(" ".join(" ".join(last_words).split()) or "it stopped without a message")
        return None

    def _clock(self) -> float:
        return sum(psutil.Process(self._process.pid).cpu_times()[:2]) if self.cpu_time else time.monotonic()


def _forward(process: subprocess.Popen, lines: queue.Queue[str]) -> None:
    for line in process.stdout:
        lines.put(line)
    lines.put("")
