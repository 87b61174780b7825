"""Why the map test does not keep the tuned parameters: both schemes' error rates, with no signal at all.

    python -m benchmarks.study_map_schemes [--fixed 3000] [--tuned 300] [--seed 8]

Six subjects, eight runs as folds, and alphas spaced as by default. Only the fits that the map test needs
are made, so this reaches many more folds and alphas than `study_null` can.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.study_files import matrix_study
from benchmarks.study_null import PERMUTATIONS, noise, rate, shuffled_within
from soslasso.resampling.driver import Driver
from soslasso.resampling.executors.threads import Threads
from soslasso.study.statistics.permutations import p_values
from soslasso.study.work import Labelling, NullMap

SIDE, SUBJECTS, RUNS = 12, 6, np.repeat(np.arange(8), 6)
XYZ = np.indices((SIDE, SIDE)).reshape(2, -1).T * 4.0
MODEL = {"l1_ratio": [0.1, 0.5, 0.9], "n_alphas": 9, "alpha_min_ratio": 0.38}


def tuned_choice(work):
    return Driver(Threads(work)).table().choose()


def map_p_value(work, choice):
    if choice.alpha == 0:  # the empty model
        return 1.0
    pieces = [NullMap(Labelling(0, number), choice, "") for number in [None, *range(PERMUTATIONS)]]
    real, *null = (piece.compute(work, lambda: None)["maximum"] for piece in pieces)
    return float(p_values(real, np.array(null)))


def null_studies(count, seed):
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        subjects = {
            f"s{index}": (
                noise(rng, RUNS * 0, 0, SIDE),
                XYZ,
                {"label": shuffled_within(rng, RUNS), "run": RUNS},
            )
            for index in range(SUBJECTS)
        }
        with tempfile.TemporaryDirectory() as folder:
            settings = {"runs": "run", "blocks": False, "model": MODEL, "permutations": {"seed": number}}
            yield matrix_study(Path(folder), subjects, **settings).check().work


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixed", type=int, default=3000, help="how many studies")
    parser.add_argument("--tuned", type=int, default=300, help="how many studies")
    parser.add_argument("--seed", type=int, default=8, help="of the simulated data")
    arguments = parser.parse_args()
    if fixed := [map_p_value(work, work.mapped_model(None)) for work in null_studies(arguments.fixed, arguments.seed)]:
        print(f"Fixed parameters, {len(fixed)} studies: {rate(fixed)}", flush=True)
    tuned, not_empty = [], []
    for work in null_studies(arguments.tuned, arguments.seed):
        tuned.append(map_p_value(work, choice := tuned_choice(work)))
        not_empty += tuned[-1:] * (choice.alpha > 0)
    if tuned:
        print(f"Tuned parameters, {len(tuned)} studies: {rate(tuned)}")
        print(f"Tuned parameters, the {len(not_empty)} whose model is not empty: {rate(not_empty)}")


if __name__ == "__main__":
    main()
