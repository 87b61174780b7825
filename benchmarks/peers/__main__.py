"""Time soslasso beside its peers. A whole run writes the docs' table and chart; a partial one only prints."""

import argparse
import contextlib
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from . import report
from .client import Worker
from .data import MissingData
from .entrants import ENTRANTS
from .environments import ROOT, WORKSPACE, Unavailable
from .problem import Problem
from .problems import CASES, Case
from .runner import Race


class Field:
    """The entrants' workers, started when first needed, and the reason for each that cannot be."""

    def __init__(self, names: list[str], cpu_time: bool) -> None:
        self.names, self.cpu_time = names, cpu_time
        self.workers: dict[tuple[str, int], Worker] = {}
        self.unavailable: dict[str, str] = {}

    def entering(self, case: Case, problem: Problem) -> list[Worker]:
        invited = ["soslasso", *(case.rivals or [name for name in ENTRANTS if ENTRANTS[name].is_peer])]
        invited += ["prototype"] * bool(case.prototype_target)
        keys = [(n, problem.cores) for n in ENTRANTS if n in invited and ENTRANTS[n].modes(problem)]
        for name, cores in keys:
            if name in self.names and name not in self.unavailable and (name, cores) not in self.workers:
                try:
                    self.workers[name, cores] = Worker(ENTRANTS[name], cores, self.cpu_time)
                except Unavailable as error:
                    self.unavailable[name] = str(error)
        return [self.workers[key] for key in keys if key in self.workers]

    def describe(self) -> list[str]:
        return [
            f"{name} {worker.about['version']}".strip()
            + f"; BLAS {worker.about['blas']}; {worker.off_the_clock:.1f} s to compile and prepare."
            for (name, cores), worker in self.workers.items()
            if cores == 1
        ] + [f"**{name} was not available**: {reason}" for name, reason in self.unavailable.items()]

    def close(self) -> None:
        for worker in self.workers.values():
            worker.stop()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="PATTERN", default="", help="run the problems that this regular expression finds")
    add("--entrants", nargs="+", choices=ENTRANTS, default=list(ENTRANTS), metavar="NAME", help="%(choices)s")
    add("--seed", type=int, default=0, help='draws the shapes and data of the "drawn" problems')
    add("--cpu-time", action="store_true", help="for a busy machine; leaves out the problems on two cores")
    add("--cap", type=float, default=10, help="seconds after which a peer's run is stopped (%(default)s)")
    add("--patience", type=float, default=2, help="or this many times the fastest peer's time (%(default)s)")
    options = parser.parse_args()
    if not any(re.search(options.only, name) for name in CASES):
        parser.error(f"--only matches none of: {', '.join(CASES)}")
    return options


def describe_run(options: argparse.Namespace) -> list[str]:
    clock = "CPU" if options.cpu_time else "wall-clock"
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return [
        f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}. "
        f"`OPENBLAS_CORETYPE` was {os.environ.get('OPENBLAS_CORETYPE', 'unset')} for every entrant.",
        f"`python -m benchmarks.peers --seed {options.seed}`: {clock} time "
        f"on one thread unless the name says two cores. Peers were stopped at {options.cap:g} s, or at "
        f"{options.patience:g} times the fastest peer so far.",
    ]


def main() -> None:
    options = parse_arguments()
    WORKSPACE.mkdir(exist_ok=True)
    rows, start = [], time.monotonic()
    with threadpool_limits(1), contextlib.closing(Field(options.entrants, options.cpu_time)) as field:
        for name, case in CASES.items():
            if not re.search(options.only, name) or (options.cpu_time and "cores" in name):
                continue
            print(f"{name} (at {time.monotonic() - start:.0f} s)", file=sys.stderr)
            try:
                problem = case.build(options.seed)
            except MissingData as error:
                print(f"  skipped: {error}", file=sys.stderr)
                continue
            for _ in range(1 if rows else 2):  # new workers are slow at first, so the first race is a rehearsal
                with tempfile.TemporaryDirectory(dir=WORKSPACE) as folder:
                    race = Race(name, problem, Path(folder), options.cap, options.patience)
                    results = race.run(field.entering(case, problem))
            rows.append(report.Row(case, problem.X.shape, results))
    page = report.page(rows, describe_run(options) + field.describe())
    print(page)
    if len(rows) == len(CASES) and set(options.entrants) == set(ENTRANTS):
        table, chart = ROOT / "docs/benchmarks/results.md", ROOT / "docs/images/speed.png"
        for file in (table, chart):
            file.parent.mkdir(parents=True, exist_ok=True)
        table.write_text(page)
        report.draw_chart(rows, chart)
        print(f"Wrote {table} and {chart}", file=sys.stderr)


if __name__ == "__main__":
    main()
