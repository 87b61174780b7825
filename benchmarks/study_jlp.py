"""The whole workflow on nine real subjects: faces against the rest, default model, 10 x 9 nested.

    python -m benchmarks.study_jlp [--maps 500] [--jobs 2] [--out DIR]

Prints the test accuracy, the time and the peak memory. It lists the clusters of evidence, and with --maps those of
the weights, and counts their cells in each fusiform gyrus.
Needs SOSLASSO_DATA.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.study_files import matrix_study

# The file's coordinates have +x to the left and +y to the back.
TO_RAS = np.array([-1, -1, 1])
CLASSES = np.array(["", "face", "place", "object"])
# A box around the middle fusiform gyrus, in Talairach mm: |x|, y, z.
FUSIFORM = np.array([[28, -65, -26], [48, -35, -6]])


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


def peak_bytes(jobs):
    """This process's peak, plus the largest worker's for each job."""
    own, worker = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return (own + jobs * worker * (jobs > 1)) * (1 if sys.platform == "darwin" else 1024)


def report_fusiform(result, clusters, significant):
    print(clusters.to_string(index=False))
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
        (evidence,) = result.findings.evidence
        report_fusiform(result, result.evidence, evidence.as_map(evidence.p[0] <= 0.05))
        if arguments.maps:
            report_fusiform(result, result.clusters, result.contrasts["face"].maps.significant)


if __name__ == "__main__":
    main()
