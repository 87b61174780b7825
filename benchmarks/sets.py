"""Time each way of building sets, at one size and at ten times that."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from soslasso import Sets


def cases(scale: int, folder: Path) -> dict[str, partial[Sets]]:
    rng = np.random.default_rng(0)
    subjects = [rng.uniform(0, 140, (100_000, 3)) for _ in range(3 * scale)]
    labels = rng.integers(0, 10_000 * scale, 100_000 * scale)
    lists = rng.integers(0, 20_000, (3_000 * scale, 100))
    genes = np.array([f"GENE{number}" for number in range(20_000)])
    file = folder / f"{scale}.gmt"
    file.write_text("".join(f"SET{g}\tna\t" + "\t".join(genes[row]) + "\n" for g, row in enumerate(lists)))
    return {
        "spheres 18/9": partial(Sets.from_coordinates, subjects, 18, 9),
        "spheres 18/0": partial(Sets.from_coordinates, subjects, 18, 0),
        "cubes 18/9": partial(Sets.from_coordinates, subjects, 18, 9, "cube"),
        "number labels": partial(Sets.from_labels, labels),
        "text labels": partial(Sets.from_labels, labels.astype(str)),
        "lists": partial(Sets.from_lists, lists.tolist(), len(genes)),
        "GMT": partial(Sets.from_gmt, file, genes),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (cases(scale, Path(folder)) for scale in (1, 10))
        print(f"{'from':16}{'features':>12}{'memberships':>14}{'CPU s':>8}{'a tenth':>9}")
        for name in small:
            seconds = []
            for build in (small[name], small[name], large[name]):  # the first pays for imports
                started = time.process_time()
                sets = build()
                seconds.append(time.process_time() - started)
            print(f"{name:16}{sets.n_features:12,}{len(sets.indices):14,}{seconds[2]:8.2f}{seconds[1]:9.3f}")


if __name__ == "__main__":
    main()
