"""Pure noise, in designs that could pass it off as a finding.

    python -m benchmarks.study_awkward [--studies 40] [NAME ...]

For each design: the mean score less chance, how often its interval lies above or below chance, and how often there is a
cluster of evidence. The model is ridge, which is never empty.
"""

import argparse
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import signal, stats

from benchmarks.study_files import matrix_study
from benchmarks.study_null import XYZ, noise, shuffled_within
from soslasso import Study

MODEL = {"penalty": "ridge", "n_alphas": 3}


def lone(folder, X, samples, **settings):
    return matrix_study(folder, {"a": (X, XYZ, samples)}, **{"model": MODEL} | settings)


def drift(rng, n_rows, autocorrelation):
    return noise(rng, np.zeros(n_rows, int), autocorrelation, offsets=0)


def uneven(rng, groups, shares):
    return (rng.random(len(groups)) < np.array(shares)[groups]).astype(int)


def uneven_runs(folder, rng):
    """Each of six runs has its own level, and mostly one class."""
    runs = np.repeat(range(6), 16)
    samples = {"label": uneven(rng, runs, [0.2, 0.8] * 3), "run": runs}
    return lone(folder, noise(rng, runs, 0, offsets=2), samples, runs="run")


def rare_class(folder, rng):
    """Eight rows of 120 are of one class."""
    labels = np.concatenate([rng.permutation(30) < 2 for _ in range(4)]).astype(int)
    return lone(folder, drift(rng, 120, 0), {"label": labels, "run": np.repeat(range(4), 30)}, runs="run")


def _sites(rng):
    site = np.repeat(range(5), 20)
    people = [f"p{number}" for number in range(len(site))]
    labels = uneven(rng, site, [0.15, 0.85, 0.5, 0.85, 0.15])
    return noise(rng, site, 0), {"label": labels, "site": site + 1, "participant_id": people}


def sites_as_folds(folder, rng):
    """Five sites differ in their images and their share of patients, and are the folds."""
    return lone(folder, *_sites(rng), folds="site")


def numbered_sites(folder, rng):
    """Those sites are a covariate, numbered 1 to 5."""
    return lone(folder, *_sites(rng), covariates="site")


def blocks_in_one_run(folder, rng):
    """Blocks of four alternate in one run, without rest, and the noise drifts."""
    return lone(folder, drift(rng, 160, 0.8), {"label": np.arange(160) // 4 % 2})


def averaged_blocks(folder, rng):
    """Items come in one order, in blocks of a class, and are averaged over runs."""
    item = np.tile(range(48), 4)
    samples = {"label": item // 4 % 2, "item": item, "run": np.repeat(range(4), 48)}
    return lone(folder, drift(rng, len(item), 0.8), samples, runs="run", average="item")


def one_slow_response(folder, rng):
    """One of three responses drifts, as the noise does."""
    slow, others = signal.lfilter([1], [1, -0.95], rng.standard_normal(200)), rng.standard_normal((2, 200))
    samples = {"u": slow / slow.std(), "v": others[0], "w": others[1]}
    return lone(folder, drift(rng, 200, 0.9), samples, target=list(samples))


def like_items_together(folder, rng):
    """Raw runs show like items one after another, and the target is their similarity."""
    kind, names = np.repeat(range(4), 8), np.array([f"item {number}" for number in range(32)])
    places = 2 * rng.standard_normal((4, 3))[kind] + 0.3 * rng.standard_normal((32, 3))
    pd.DataFrame(places @ places.T, names, names).to_csv(folder / "similarity.tsv", sep="\t")
    for run in range(4):
        order = np.concatenate([rng.permutation(np.flatnonzero(kind == own)) for own in rng.permutation(4)])
        events = pd.DataFrame({"onset": 6 + 3.0 * np.arange(32), "duration": 1, "item": names[order]})
        events.to_csv(folder / f"run-{run}_events.tsv", sep="\t", index=False)
        volumes = 100 + drift(rng, 62, 0.6).T.reshape(6, -1, 1, 62)
        nib.Nifti1Image(volumes.astype("f4"), np.diag([4.0, 4, 4, 1])).to_filename(folder / f"run-{run}_bold.nii")
    subject = {"id": "a", "images": "*_bold.nii", "events": "*_events.tsv"}
    keys = {"items": "item", "similarity": {"file": "similarity.tsv", "rank": 2}, "glm": {"tr": 2}, "model": MODEL}
    return Study(keys | {"subjects": [subject]}, folder)


def recall_after_seeing(folder, rng):
    """Cross-decoding, where each tested row follows a training row of its class, and the noise drifts."""
    runs = np.repeat(range(4), 32)
    labels = shuffled_within(rng, runs[::2]).repeat(2)
    samples = {"label": labels, "run": runs, "phase": ["see", "recall"] * 64}
    sides = {"train": {"phase": "see"}, "test": {"phase": "recall"}}
    return lone(folder, noise(rng, runs, 0.8), samples, runs="run", generalize=sides)


DESIGNS = {
    design.__name__: design
    for design in (
        uneven_runs,
        rare_class,
        sites_as_folds,
        numbered_sites,
        blocks_in_one_run,
        averaged_blocks,
        one_slow_response,
        like_items_together,
        recall_after_seeing,
    )
}


def outcome(design, seed):
    with tempfile.TemporaryDirectory() as folder:
        result = design(Path(folder), np.random.default_rng(seed)).run(jobs=1)
    summary, clusters = result.summary, result.evidence
    low, high = np.subtract(summary["interval"] or [np.nan] * 2, summary["chance"])
    return summary["test_score"] - summary["chance"], low > 0, high < 0, clusters is not None and len(clusters) > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(DESIGNS))
    parser.add_argument("--studies", type=int, default=40)
    arguments = parser.parse_args()
    print("| design | score less chance | interval above chance | below | a cluster |\n" + "|---" * 5 + "|")
    for design in map(DESIGNS.__getitem__, arguments.names):
        scores, *flags = np.transpose([outcome(design, seed) for seed in range(arguments.studies)])
        shares = " | ".join(f"{own.mean():.0%}" for own in flags)
        print(f"| {design.__doc__[:-1]} | {scores.mean():+.3f} ± {stats.sem(scores):.3f} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
