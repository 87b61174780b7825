"""Similarity studies and decoding through time, through the whole workflow with tuning.

    python -m benchmarks.study_similarity items|time|recovery|template [--studies N] [--seed 0] [--keep FILE]

"items" and "time" have no signal. "recovery" compares the three penalties. "template" times one study of 27 subjects
x 100 items x 10,000 voxels at rank 3, in ten nested folds, with --penalty and on all cores.
"""

import time

import numpy as np
import pandas as pd
from scipy import ndimage, signal, stats
from sklearn.metrics import roc_auc_score

from benchmarks.study_files import matrix_study
from benchmarks.study_null import PERMUTATIONS, XYZ, noise, rate, shuffled_within
from benchmarks.study_runs import run_numbered, study_arguments

PENALTIES = ("sos", "growl", "group")
# On noise, tuning would mostly pick the empty model, which could not be biased. This grid has no such choice.
SHORT_GRID = {"alphas": [0.2, 0.1], "tol": 1e-3}


def write_similarity(folder, places, **more):
    names = [f"item {number}" for number in range(len(places))]
    pd.DataFrame(places @ places.T, names, names).to_csv(folder / "similarity.tsv", sep="\t")
    return np.array(names), {
        "target": None,
        "items": "item",
        "similarity": {"file": "similarity.tsv", "rank": 3},
    } | more


def items_study(folder, seed, number):
    """Four subjects see 24 items twice. Their data follow a likeness of the items that is not the target."""
    rng, runs, subjects = np.random.default_rng([seed, number]), np.repeat([0, 1], 24), {}
    names, settings = write_similarity(folder, rng.standard_normal((24, 3)) + np.array([1, 0, 0]))
    likeness = rng.standard_normal((24, 5))
    for index in range(4):
        items = np.concatenate([rng.permutation(24) for _ in range(2)])
        X = noise(rng, runs, 0) + 0.7 * likeness[items] @ rng.standard_normal((5, len(XYZ)))
        subjects[f"s{index}"] = X, XYZ, {"item": names[items], "run": runs}
    model = {"penalty": PENALTIES[number % 3], **SHORT_GRID} | ({} if number % 3 else {"l1_ratio": 0.3})
    tests = {"accuracy": PERMUTATIONS, "seed": number}
    summary = (
        matrix_study(folder, subjects, runs="run", n_folds=3, model=model, permutations=tests, **settings)
        .run(jobs=1)
        .summary
    )
    return {"score": summary["test_score"], "matrix": summary["matrix_score"], "p": summary["p_value"]}


def time_study(folder, seed, number):
    """Two subjects, two classes, and four windows of noise that is smooth in time."""
    rng, runs, subjects = np.random.default_rng([seed, number]), np.repeat(np.arange(3), 12), {}
    for index in range(2):
        X = signal.lfilter([1], [1, -0.6], rng.standard_normal((len(runs), 6, 12)), axis=2)
        subjects[f"s{index}"] = X, XYZ[:6], {"label": shuffled_within(rng, runs), "run": runs}
    settings = {
        "model": {"penalty": "lasso", "alphas": [0.1, 0.05]},
        "permutations": {"accuracy": PERMUTATIONS, "seed": number},
    }
    result = matrix_study(folder, subjects, runs="run", windows={"width": 3}, **settings).run(jobs=1)
    return {"score": result.summary["test_score"], "p": result.windows.p_corrected.min()}


def null_table(rows):
    for key in rows[0].keys() - {"p"}:
        values = [row[key] for row in rows]
        print(f"Mean {key}: {np.mean(values):.4f} ± {stats.sem(values):.4f}")
    print(f"The test rejects in {rate([row['p'] for row in rows])} of {len(rows)} studies.")


def simulated(folder, rng, n_subjects, shape, effect):
    """100 items. Each subject has 12 informative voxels in each of two regions, with loadings of its own."""
    places = rng.standard_normal((100, 3)) * [1.4, 1, 0.8]
    names, settings = write_similarity(folder, places)
    xyz = np.indices(shape).reshape(3, -1).T * 3.0
    regions = [np.flatnonzero(np.linalg.norm(xyz - xyz.max(axis=0) * at, axis=1) <= 7.5) for at in (0.28, 0.72)]
    subjects, truths = {}, {}
    for name in (f"s{index}" for index in range(n_subjects)):
        X = ndimage.gaussian_filter(rng.standard_normal((100, *shape)), 0.5, axes=(1, 2, 3)).reshape(100, -1)
        truths[name] = informative = np.concatenate([rng.choice(region, 12, replace=False) for region in regions])
        X /= X.std()
        X[:, informative] += effect * places @ rng.standard_normal((3, len(informative)))
        subjects[name] = X.astype(np.float32), xyz, {"item": names}
    return subjects, truths, settings


def recovery_study(folder, seed, number):
    subjects, truths, settings = simulated(folder, np.random.default_rng([seed, number]), 8, (12, 12, 8), 0.17)
    row = {}
    for penalty in PENALTIES:
        model = {"penalty": penalty, "n_alphas": 12, "alpha_min_ratio": 0.05}
        result = matrix_study(folder, subjects, n_folds=5, model=model, **settings).run(jobs=1)
        sizes = np.concatenate([np.linalg.norm(own, axis=0) for own in result.weights["similarity"].values()])
        true = np.concatenate([np.isin(np.arange(len(sizes) // len(truths)), own) for own in truths.values()])
        found = [np.mean(sizes[true] > 0), np.mean(sizes[~true] > 0), roc_auc_score(true, sizes)]
        row[penalty] = [result.summary["test_score"], result.summary["matrix_score"], *found]
    return row


def recovery_table(rows):
    print("| penalty | correlation | of the matrix | informative found | others found | AUC |\n" + "|---" * 6 + "|")
    for penalty in PENALTIES:
        figures = np.mean([row[penalty] for row in rows], axis=0)
        print("| {} | {:.3f} | {:.3f} | {:.0%} | {:.1%} | {:.3f} |".format(penalty, *figures))


def main():
    def template_study(folder, seed, number):
        subjects, _, settings = simulated(folder, np.random.default_rng([seed, number]), 27, (25, 25, 16), 0.25)
        study = matrix_study(folder, subjects, model={"penalty": arguments.penalty}, **settings)
        started = time.perf_counter()
        summary = study.run(folder / "out").summary
        return {"seconds": time.perf_counter() - started} | {
            key: summary[key] for key in ("test_score", "fits", "converged")
        }

    kinds = {
        "items": (items_study, null_table),
        "time": (time_study, null_table),
        "recovery": (recovery_study, recovery_table),
        "template": (template_study, print),
    }
    arguments = study_arguments(__doc__, kinds, penalty="growl")
    study, table = kinds[arguments.kind]
    table(run_numbered(study, arguments))


if __name__ == "__main__":
    main()
