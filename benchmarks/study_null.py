"""Error rates of a study's two permutation tests, on studies with no signal at all.

    python -m benchmarks.study_null [--items separate|shared] [--studies 210] [--test both|maps|accuracy] [--seed 0]

Each study goes through the whole workflow, from files. With 19 permutations a test rejects at 5% only when
the real labels beat them all, which a valid test does in at most one study of 20.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage, signal, stats

from benchmarks.study_files import matrix_study

PERMUTATIONS, LEVEL, SIDE = 19, 0.05, 6
XYZ = np.indices((SIDE, SIDE)).reshape(2, -1).T * 6.0


def noise(rng, runs, autocorrelation, side=SIDE, offsets=1.0):
    """Smooth in space, AR(1) in time, and with an offset for each run."""
    white = ndimage.gaussian_filter(rng.standard_normal((len(runs), side, side)), 0.6, axes=(1, 2))
    series = signal.lfilter([1], [1, -autocorrelation], white.reshape(len(runs), -1), axis=0)
    return series / series.std() + offsets * rng.standard_normal((runs.max() + 1, side * side))[runs]


def shuffled_within(rng, groups):
    """Two classes, in equal numbers within each group."""
    labels = np.empty(len(groups), int)
    for group in np.unique(groups):
        labels[groups == group] = rng.permutation(np.count_nonzero(groups == group)) % 2
    return labels


def trials(rng, n_subjects=4):
    """Independent trials, and runs as folds."""
    runs = np.repeat(np.arange(3), 16)
    return [(noise(rng, runs, 0), {"label": shuffled_within(rng, runs), "run": runs}) for _ in range(n_subjects)], {}


def blocks(rng, n_subjects=4):
    """Blocks of 5 that the study file does not name, and autocorrelation 0.8."""
    block_runs = np.repeat(np.arange(3), 4)
    runs = np.repeat(block_runs, 5)
    return [
        (noise(rng, runs, 0.8), {"label": np.repeat(shuffled_within(rng, block_runs), 5), "run": runs})
        for _ in range(n_subjects)
    ], {}


def crossing(rng, n_subjects=27):
    """Balanced folds that cross 6 runs, and autocorrelation 0.4."""
    runs, subjects = np.repeat(np.arange(6), 5), []
    for _ in range(n_subjects):
        folds = rng.permutation(len(runs)) % 3
        samples = {"label": shuffled_within(rng, folds), "run": runs, "fold": folds}
        subjects.append((noise(rng, runs, 0.4), samples))
    return subjects, {"folds": "fold"}


def shared_items(rng, n_subjects, runs_differ):
    labels, likeness = shuffled_within(rng, np.repeat(np.arange(3), 12)), rng.standard_normal((36, 5))
    runs, subjects = np.repeat(np.arange(3), 12), []
    for _ in range(n_subjects):
        items = np.arange(36)
        if runs_differ:  # each run still has as many of each class
            for label in (0, 1):
                items[labels == label] = rng.permutation(items[labels == label])
            items = rng.permuted(items.reshape(3, 12), axis=1).ravel()
        X = noise(rng, runs, 0) + 1.5 * likeness[items] @ rng.standard_normal((5, SIDE * SIDE))
        subjects.append((X, {"label": labels[items], "run": runs, "item": items}))
    return subjects


def same_design(rng, n_subjects=6):
    """The same items in the same order, which the study file does not say."""
    return shared_items(rng, n_subjects, runs_differ=False), {}


def same_items(rng, n_subjects=6):
    """The same items in different runs, with `items`."""
    return shared_items(rng, n_subjects, runs_differ=True), {"items": "item"}


DESIGNS = {"separate": (trials, blocks, crossing), "shared": (same_design, same_items)}


def null_study(folder, designs, seed, number, tests):
    subjects, settings = designs[number % len(designs)](np.random.default_rng([seed, number]))
    return matrix_study(
        folder,
        {f"s{index}": (X, XYZ, samples) for index, (X, samples) in enumerate(subjects)},
        runs="run",
        model={"l1_ratio": [0.1, 0.9], "n_alphas": 6, "alpha_min_ratio": 0.2},
        permutations={"seed": number} | dict.fromkeys(tests, PERMUTATIONS),
        **settings,
    )


def rate(p_values):
    rejected = int((np.array(p_values) <= LEVEL).sum())
    low, high = stats.binomtest(rejected, len(p_values)).proportion_ci()
    return f"{rejected / len(p_values):.1%} ({low:.1%} to {high:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", choices=DESIGNS, default="separate", help="whether subjects saw the same ones")
    parser.add_argument("--studies", type=int, default=210)
    parser.add_argument("--test", choices=["both", "maps", "accuracy"], default="both")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    tests = ["accuracy", "maps"] if arguments.test == "both" else [arguments.test]
    designs, rows = DESIGNS[arguments.items], []
    for number in range(arguments.studies):
        with tempfile.TemporaryDirectory() as folder:
            summary = null_study(Path(folder), designs, arguments.seed, number, tests).run(jobs=arguments.jobs).summary
        (contrast,) = summary["contrasts"].values()
        rows.append(
            {
                "score": summary["test_score"],
                "accuracy": summary["p_value"],
                "maps": contrast.get("map_p_value"),
            }
        )
    print("| design | studies | mean accuracy | " + " | ".join(f"{test} test rejects" for test in tests) + " |")
    print("|---" * (3 + len(tests)) + "|")
    groups = {design.__doc__[:-1]: rows[start :: len(designs)] for start, design in enumerate(designs)}
    for name, group in (groups | {"all": rows}).items():
        scores = [row["score"] for row in group]
        rates = " | ".join(rate([row[test] for row in group]) for test in tests)
        print(f"| {name} | {len(group)} | {np.mean(scores):.3f} ± {stats.sem(scores):.3f} | {rates} |")


if __name__ == "__main__":
    main()
