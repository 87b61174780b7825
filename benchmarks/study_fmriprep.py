"""From a simulated fMRIPrep folder to a report, through the command line and with default settings.

    python -m benchmarks.study_fmriprep {volume,fsaverage5,cifti} [--subjects 8] [--folder DIR] [--only-simulate]
    python -m benchmarks.study_fmriprep index [--subjects 100]

Prints the time and peak memory of each command, and how far each evidence cluster's peak is from the signal. A folder
that is given is simulated once, and kept. Needs SOSLASSO_DATA.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.fmriprep_folder import BRAINS, CLASSES, SPACES, Fsaverage5, Volumes, copy_names, simulate
from soslasso import Study
from soslasso.study.reading.files import subject_files


def command(*arguments: object) -> float:
    """Run soslasso, and print its time and the most memory that its processes held together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "soslasso", *map(str, arguments)])
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(own.memory_full_info().pss for own in [process, *process.children(recursive=True)]))
        time.sleep(0.25)
    if process.returncode:
        raise SystemExit(process.returncode)
    seconds = time.perf_counter() - start
    print(f"soslasso {arguments[0]}: {seconds:.1f} s, {peak / 1e9:.2f} GB", flush=True)
    return seconds


def index(data: Path, root: Path, n_subjects: int) -> None:
    copy_names(data, root, n_subjects)
    print(f"{n_subjects} subjects, {sum(file.is_file() for file in root.rglob('*')):,} files")
    command("init", root, "--bids", root)
    study, start = Study.from_toml(root / "study.toml"), time.perf_counter()
    n_runs = sum(len(files.data) for files in subject_files(study.settings, root))
    print(f"finding and pairing the files of {n_runs} runs: {time.perf_counter() - start:.1f} s")


def workflow(data: Path, root: Path, kind: str, n_subjects: int, only_simulate: bool) -> None:
    brain, done = BRAINS[kind](data), root / f"simulated-{kind}-{n_subjects}"
    if not done.exists():
        simulate(root, copy_names(data, root, n_subjects), brain)
        done.touch()
    if only_simulate:
        return
    file, out = root / "study.toml", root / "results"
    file.unlink(missing_ok=True)
    shutil.rmtree(out, ignore_errors=True)
    seconds = command("init", file, "--bids", root, *(["--space", SPACES[kind]] if kind != "volume" else []))
    text = re.sub(r"# classes = \[.*\]", f"classes = {json.dumps(CLASSES)}", file.read_text())
    for side, mesh in getattr(brain, "meshes", {}).items():
        text = text.replace(f"{side[0].upper()}.midthickness.surf.gii", mesh.as_posix())
    file.write_text(text)
    seconds += command("run", file, "--out", out)
    print(f"From init to the report: {seconds:.0f} s")
    show_peaks(out, brain)
    print("Again, from its checkpoints:")
    command("run", file, "--out", out)


def show_peaks(out: Path, brain: Volumes | Fsaverage5) -> None:
    peaks = pd.read_csv(out / "evidence.tsv", sep="\t")
    distances = {
        name: [np.linalg.norm(brain.xyz[places] - peak, axis=1).min() for peak in peaks[["x", "y", "z"]].to_numpy()]
        for name, places in brain.truth.items()
    }
    table = pd.DataFrame(distances)
    print(peaks.assign(nearest_signal=table.idxmin(axis=1), mm_from_it=table.min(axis=1).round(1)).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=[*BRAINS, "index"])
    parser.add_argument("--subjects", type=int)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--only-simulate", action="store_true")
    options = parser.parse_args()
    data = Path(os.environ["SOSLASSO_DATA"]).absolute() / "data/more"
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.folder or Path(scratch)).absolute() / options.kind
        if options.kind == "index":
            index(data, root, options.subjects or 100)
        else:
            workflow(data, root, options.kind, options.subjects or 8, options.only_simulate)


if __name__ == "__main__":
    main()
