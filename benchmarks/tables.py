"""How fast tables are read, fitted and predicted: `python -m benchmarks.tables [read] [commands]`.

Reading is set beside pandas, which does less: it does not find the header or the decimal mark.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from soslasso.formats.tables import read_table

SHAPES = {"small": (100, 10), "genes": (70, 4_000), "wide": (100, 50_000), "long": (250_000, 20)}
MOST_WORKBOOK_CELLS = 300_000
FORMATS = {
    "csv": (
        lambda frame, file: frame.to_csv(file, index=False),
        pd.read_csv,
    ),
    "decimal-comma.csv": (
        lambda frame, file: frame.to_csv(file, index=False, sep=";", decimal=","),
        lambda file: pd.read_csv(file, sep=";", decimal=","),
    ),
    "parquet": (lambda frame, file: frame.to_parquet(file), pd.read_parquet),
    "xlsx": (lambda frame, file: frame.to_excel(file, index=False), pd.read_excel),
}


def simulate(n_rows: int, n_columns: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    values = np.column_stack([X, X[:, :5].sum(axis=1) + random.normal(size=n_rows)]).round(5)
    return pd.DataFrame(values, columns=[*(f"x{column}" for column in range(n_columns)), "y"])


def seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    """The better of two runs, since the first may compile and import."""
    times = []
    for _ in range(2):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def read_numbers(file: Path) -> np.ndarray:
    table = read_table(file)
    return table.matrix(table.names)


def time_reading(folder: Path) -> None:
    print("| table | format | read_table, CPU s | pandas, CPU s |\n|---|---|---|---|")
    for name, shape in SHAPES.items():
        frame = simulate(*shape)
        for suffix, (write, read) in FORMATS.items():
            if suffix == "xlsx" and frame.size > MOST_WORKBOOK_CELLS:
                continue
            write(frame, file := folder / f"{name}.{suffix}")
            ours = seconds(lambda file=file: read_numbers(file), time.process_time)
            theirs = seconds(lambda file=file, read=read: read(file).to_numpy(), time.process_time)
            print(f"| {shape[0]:,} x {shape[1]:,} | {suffix} | {ours:.3f} | {theirs:.3f} |", flush=True)


def time_commands(folder: Path) -> None:
    def command(*words: object) -> float:
        line = [sys.executable, "-m", "soslasso", *map(str, words)]
        return seconds(lambda: subprocess.run(line, check=True, capture_output=True), time.perf_counter)

    print("| table | soslasso fit, s | soslasso predict, s |\n|---|---|---|")
    for name, shape in SHAPES.items():
        simulate(*shape).to_csv(file := folder / f"{name}.csv", index=False)
        fit = command("fit", file, "--target", "y", "--out", folder / name)
        predict = command("predict", folder / name, file, "--no-score")
        print(f"| {shape[0]:,} x {shape[1]:,} | {fit:.1f} | {predict:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["read", "commands"]:
            {"read": time_reading, "commands": time_commands}[part](Path(scratch))
