"""Running many simulated studies, each from its own seed."""

import argparse
import json
import tempfile
from pathlib import Path


def study_arguments(description, kinds, **more):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("--studies", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a file for each study's result, from which a second run resumes")
    for name, default in more.items():
        parser.add_argument(f"--{name}", default=default)
    return parser.parse_args()


def run_numbered(study, arguments):
    """What `study(folder, seed, number)` returns for each number."""
    kept = arguments.keep
    rows = [json.loads(line) for line in kept.read_text().splitlines()] if kept and kept.exists() else []
    for number in range(len(rows), arguments.studies):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(study(Path(folder), arguments.seed, number))
        if kept:
            with kept.open("a") as stream:
                print(json.dumps(rows[-1], default=float), file=stream)
    return rows
