"""The whole workflow on nine real subjects: faces against the rest, default model, 10 x 9 nested.

    python -m benchmarks.study_jlp [--maps 500] [--jobs 2] [--out DIR] [--prototype FILE]

Prints the test accuracy, the time and the peak memory. With --maps it lists the corrected clusters, and
says whether they reach both fusiform gyri. With --prototype it also times that solver's paths, on one thread.
Needs SOSLASSO_DATA.
"""

import argparse
import os
import resource
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.study_files import matrix_study

# The file's coordinates have +x to the left and +y to the back.
TO_RAS = np.array([-1, -1, 1])
CLASSES = np.array(["", "face", "place", "object"])
# A box around the middle fusiform gyrus, in Talairach mm: |x|, y, z.
FUSIFORM = np.array([[28, -65, -26], [48, -35, -6]])
PROTOTYPE_PATHS = 60


def jlp_study(folder, maps=0):
    data = np.load(Path(os.environ["SOSLASSO_DATA"]) / "data/fmri/jlp.npz")
    subjects = {
        str(name): (
            data[f"{name}_X"],
            data[f"{name}_xyz"] * TO_RAS,
            {
                "label": CLASSES[data[f"{name}_label"]],
                "run": data[f"{name}_run"],
                "fold": data[f"{name}_fold"],
            },
        )
        for name in data["subjects"]
    }
    return matrix_study(folder, subjects, positive="face", runs="run", folds="fold", permutations={"maps": maps})


def prototype_seconds(file, work):
    """The mean time of a 30-alpha path, over the default values of l1_ratio."""
    prototype, sets = runpy.run_path(str(file)), work.candidates[0].penalty.sets
    members = sparse.csr_array((np.ones(len(sets.indices)), sets.indices, sets.indptr))
    X = [(own - own.mean(axis=0)) / own.std(axis=0) for own in (own.astype(float) for own in work.problem.X)]
    y = [work.target.response(own, 0).astype(float) for own in work.y]
    started = time.perf_counter()
    with threadpool_limits(1):
        for candidate in work.candidates:
            alphas = prototype["alpha_max"](X, y, members, candidate.l1_ratio) * work.grid.values
            list(prototype["sos_path"](X, y, members, alphas, candidate.l1_ratio))
    return (time.perf_counter() - started) / len(work.candidates)


def peak_bytes(jobs):
    """This process's peak, plus the largest worker's for each job."""
    own, worker = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return (own + jobs * worker * (jobs > 1)) * (1 if sys.platform == "darwin" else 1024)


def report_fusiform(result):
    print(result.clusters.to_string(index=False))
    significant = result.contrasts["face"].maps.volumes["p_corrected"] <= 0.05
    places = result.plan.work.space.places(np.flatnonzero(significant))
    for side, sign in (("left", -1), ("right", 1)):
        mirrored = places * [sign, 1, 1]
        inside = ((FUSIFORM[0] <= mirrored) & (mirrored <= FUSIFORM[1])).all(axis=1)
        print(f"Significant cells in the {side} fusiform box: {inside.sum()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--maps", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="keep the results here; a second run then resumes")
    parser.add_argument("--prototype", type=Path, help="a file that defines sos_path and alpha_max")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        study = jlp_study(Path(folder), arguments.maps)
        work = study.check().work
        work.problem.path(work.candidates[0].penalty, fractions=[0.5])  # compiles
        work.space.smooth(0, np.ones(work.problem.n_features[0]))
        started = time.perf_counter()
        result = study.run(arguments.out or Path(folder) / "out", jobs=arguments.jobs)
        seconds = time.perf_counter() - started
        print(result)
        print(f"{result.n_fits} fits, {result.n_reused} reused, {result.n_unconverged} unconverged")
        print(f"{seconds:.1f} s with {arguments.jobs} jobs, in at most {peak_bytes(arguments.jobs) / 1e9:.2f} GB")
        if arguments.maps:
            report_fusiform(result)
        if arguments.prototype:
            budget = PROTOTYPE_PATHS * prototype_seconds(arguments.prototype, work)
            print(
                f"{PROTOTYPE_PATHS} prototype paths on one thread: {budget:.1f} s, or {budget / seconds:.2f}x the study"
            )


if __name__ == "__main__":
    main()
