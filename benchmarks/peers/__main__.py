"""Time soslasso beside its peers. Results add up under `.bench/`, so a long run can be made in pieces."""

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
from .ledger import Ledger
from .problem import Problem
from .problems import CASES, Case
from .runner import Race
from .sweep import sweep


class Field:
    """The entrants' workers, started when first needed, and the reason for each that cannot be."""

    def __init__(self, names: list[str], cpu_time: bool) -> None:
        self.names, self.cpu_time = names, cpu_time
        self.workers: dict[tuple[str, int], Worker] = {}
        self.unavailable: dict[str, str] = {}

    def entering(self, case: Case, problem: Problem) -> list[Worker]:
        invited = ["soslasso", *(case.rivals or [name for name in ENTRANTS if ENTRANTS[name].is_peer])]
        keys = [(n, problem.cores) for n in ENTRANTS if n in invited and ENTRANTS[n].modes(problem)]
        for name, cores in keys:
            if name in self.names and name not in self.unavailable and (name, cores) not in self.workers:
                try:
                    self.workers[name, cores] = Worker(ENTRANTS[name], cores, self.cpu_time)
                except Unavailable as error:
                    self.unavailable[name] = str(error)
        return [self.workers[key] for key in keys if key in self.workers]

    def describe(self) -> dict[str, str]:
        return {
            name: f"{name} {worker.about['version']}; BLAS {worker.about['blas']}."
            for (name, _), worker in self.workers.items()
        } | {name: f"**{name} was not available**: {reason}" for name, reason in self.unavailable.items()}

    def close(self) -> None:
        for worker in self.workers.values():
            worker.stop()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="PATTERN", default="", help="run the problems that this regular expression finds")
    add("--entrants", nargs="+", choices=ENTRANTS, default=list(ENTRANTS), metavar="NAME", help="%(choices)s")
    add("--seed", type=int, default=0, help='draws the shapes and data of the "drawn" problems')
    add("--sweep", action="store_true", help="run the seed's random problems, in place of the chosen ones")
    add("--resume", action="store_true", help="skip the problems that this seed has results for")
    add("--stop-after", type=float, default=float("inf"), metavar="SECONDS", help="start no problem after this")
    add("--publish", action="store_true", help="run nothing, and write the docs' tables and chart from the results")
    add("--cpu-time", action="store_true", help="for a busy machine; leaves out the problems on two cores")
    add("--cap", type=float, default=10, help="seconds after which a peer's run is stopped (%(default)s)")
    add("--patience", type=float, default=2, help="or this many times the fastest peer's time (%(default)s)")
    options = parser.parse_args()
    cases = sweep(options.seed) if options.sweep else CASES
    options.cases = {name: case for name, case in cases.items() if re.search(options.only, name)}
    if not options.cases:
        parser.error(f"--only matches none of: {', '.join(cases)}")
    return options


def describe_run(options: argparse.Namespace) -> str:
    clock = "CPU" if options.cpu_time else "wall-clock"
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return (
        f"`python -m benchmarks.peers {'--sweep ' * options.sweep}--seed {options.seed}` on {processor}, "
        f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}: {clock} time "
        f"on one thread unless the name says two cores. Peers were stopped at {options.cap:g} s, or at "
        f"{options.patience:g} times the fastest peer so far."
    )


def race_all(options: argparse.Namespace, ledger: Ledger) -> None:
    start = time.monotonic()
    ledger.notes["run"] = describe_run(options)
    with threadpool_limits(1), contextlib.closing(Field(options.entrants, options.cpu_time)) as field:
        for name, case in options.cases.items():
            if (options.cpu_time and "cores" in name) or (options.resume and ledger.row(case)):
                continue
            if time.monotonic() - start > options.stop_after:
                return
            print(f"{name} (at {time.monotonic() - start:.0f} s)", file=sys.stderr)
            try:
                problem = case.build(options.seed)
            except MissingData as error:
                print(f"  skipped: {error}", file=sys.stderr)
                continue
            with tempfile.TemporaryDirectory(dir=WORKSPACE) as folder:
                race = Race(name, problem, Path(folder), options.cap, options.patience)
                results = race.run(field.entering(case, problem))
            ledger.notes |= field.describe()
            ledger.enter(report.Row(case, problem.X.shape, results))


def main() -> None:
    options = parse_arguments()
    WORKSPACE.mkdir(exist_ok=True)
    ledger = Ledger(WORKSPACE / "results" / f"{'sweep' if options.sweep else 'chosen'}-{options.seed}.json")
    if not options.publish:
        race_all(options, ledger)
    rows = ledger.rows(options.cases)
    page = (report.sweep_page if options.sweep else report.page)(rows, list(ledger.notes.values()))
    print(page)
    if options.publish:
        (ROOT / "docs/benchmarks" / ("sweep.md" if options.sweep else "results.md")).write_text(page)
        if not options.sweep:
            report.draw_chart(rows, ROOT / "docs/images/speed.png")


if __name__ == "__main__":
    main()
