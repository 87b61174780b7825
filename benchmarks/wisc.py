"""Time WISC_MVPA jobs: the example if SOSLASSO_DATA is set, and a simulated whole-brain study."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.io import loadmat, savemat

from soslasso import wisc
from soslasso.formats.matlab import read_variable, write_records

SUBJECTS, ROWS, SIDE = 12, 100, 30


def simulate(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    grid, faces = 3.0 * np.indices((SIDE,) * 3).reshape(3, -1).T, np.arange(ROWS) % 2 == 0
    metadata = []
    for subject in range(1, SUBJECTS + 1):
        pattern = rng.normal(size=len(grid)) * (np.linalg.norm(grid - 40, axis=1) < 9)
        X = rng.normal(size=(ROWS, len(grid))) + 0.5 * np.outer(faces, pattern)
        savemat(folder / f"{subject}.mat", {"X": X}, do_compression=True)
        metadata.append(
            {
                "subject": subject,
                "cvind": np.arange(ROWS) // 20 + 1,
                "targets": {"label": "faces", "type": "category", "target": faces},
                "coords": {"orientation": "mni", "xyz": grid + rng.uniform(0, 3, 3)},
            }
        )
    write_records(folder / "metadata.mat", "metadata", metadata)
    job = {"regularization": "soslasso", "alpha": 0.5, "lambda": 0.6, "normalize_data": "zscore"}
    job |= {"shape": "sphere", "diameter": 18, "overlap": 9, "cvscheme": 1, "cvholdout": [1, 2, 3, 4, 5]}
    job |= {"data": [f"{entry['subject']}.mat" for entry in metadata], "metadata": "metadata.mat"}
    (folder / "params.json").write_text(json.dumps(job | {"target_label": "faces"}))
    return folder / "params.json"


def report(name: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    print(f"{name:52}{time.perf_counter() - wall:8.2f} s{time.process_time() - cpu:8.2f} s of CPU", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = simulate(folder)
        wisc.run(job, folder / "warm")
        report("read one subject", lambda: read_variable(folder / "1.mat"))
        report("  the same with scipy.io.loadmat", lambda: loadmat(folder / "1.mat"))
        report(f"run: 5 folds, {SUBJECTS} x {ROWS} x {SIDE**3:,}", lambda: wisc.run(job, folder / "large"))
        report("convert it", lambda: wisc.convert(job, folder / "study"))
        if "SOSLASSO_DATA" in os.environ:
            example = Path(os.environ["SOSLASSO_DATA"]) / "wisc/example"
            report("run: the example job, 10 models", lambda: wisc.run(example / "params.json", folder / "job"))
            report("run: the example stub, 540 models", lambda: wisc.run(example / "stub.yaml", folder / "stub"))


if __name__ == "__main__":
    main()
