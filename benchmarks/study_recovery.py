"""Which truly informative features SOS Lasso, the lasso and ridge find, through the study workflow.

    python -m benchmarks.study_recovery [--seeds 3]

"Found" is the share of features with a nonzero weight, which for ridge is all of them. So the tables also
rank features by the size of their standardised weights: the AUC is the chance that an informative feature
outranks another, with ties counting half. The auto-encoders (Cox and Rogers, 2021, J Neurosci 41:1019)
need SOSLASSO_DATA.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.study_files import matrix_study
from soslasso.datasets import simulate_study

IRRELEVANT_UNITS, NOISE, GAP, REGIONS = 28, 1.0, 30, 3


def simulated(seed):
    study = simulate_study(random_state=seed)
    subjects = {
        name: (X, xyz, {"label": y, "run": runs})
        for name, X, xyz, y, runs in zip(study.ids, study.X, study.coordinates, study.y, study.runs, strict=True)
    }
    informative = np.concatenate(study.truth) != 0
    return subjects, {"runs": "run"}, {}, informative, {"informative": informative, "others": ~informative}


def autoencoders(seed, dispersed):
    """Units lie on a line: inputs, then hidden and irrelevant units, then outputs, with gaps between."""
    data = np.load(Path(os.environ["SOSLASSO_DATA"]) / "data/fmri/autoencoder.npz")
    rng, subjects = np.random.default_rng(seed), {}
    kinds = np.concatenate([data["unit_type"], ["none"] * IRRELEVANT_UNITS])
    inputs, outputs = np.isin(kinds, ["SI", "AI"]), np.isin(kinds, ["SO", "AO"])
    middle = np.flatnonzero(~inputs & ~outputs)
    regions = [middle[start::REGIONS] for start in range(REGIONS)] if dispersed else [middle]
    for name in data["subjects"]:
        groups = [
            np.flatnonzero(inputs),
            *(map(rng.permutation, regions) if dispersed else regions),
            np.flatnonzero(outputs),
        ]
        place = np.empty(len(kinds))
        place[np.concatenate(groups)] = np.arange(len(kinds)) + GAP * np.repeat(
            range(len(groups)), list(map(len, groups))
        )
        X = np.pad(data[f"{name}_X"], [(0, 0), (0, IRRELEVANT_UNITS)])
        subjects[str(name)] = (X + NOISE * rng.standard_normal(X.shape), place, {"label": data["category"]})
    kinds = np.tile(kinds, len(subjects))
    informative = np.isin(kinds, ["SI", "SH", "SO"])
    shown = {
        "input and output": np.isin(kinds, ["SI", "SO"]),
        "hidden": kinds == "SH",
        "others": ~informative,
    }
    return (
        subjects,
        {"n_folds": 6},
        {"sets": {"shape": "cube", "diameter": 14, "overlap": 7}},
        informative,
        shown,
    )


def measure(subjects, settings, model, informative, shown):
    for penalty in ("sos", "lasso", "ridge"):
        with tempfile.TemporaryDirectory() as folder:
            own = model if penalty == "sos" else {"penalty": penalty}
            study = matrix_study(Path(folder), subjects, model=own, **settings)
            result = study.run(jobs=1)
            sizes = np.abs(np.concatenate(result.plan.work.as_fitted(result.findings.contrasts[0].final)))
        found = {f"found: {name}": np.mean(sizes[features] > 0) for name, features in shown.items()}
        yield {
            "penalty": penalty,
            "accuracy": result.summary["test_score"],
            **found,
            "AUC": roc_auc_score(informative, sizes),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    cases = {"Simulated study": simulated}
    if "SOSLASSO_DATA" in os.environ:
        cases["Auto-encoders, localised"] = lambda seed: autoencoders(seed, dispersed=False)
        cases["Auto-encoders, dispersed"] = lambda seed: autoencoders(seed, dispersed=True)
    for name, make in cases.items():
        table = pd.DataFrame(row for seed in seeds for row in measure(*make(seed)))
        print(f"{name}, mean of {len(seeds)} seeds")
        print(table.groupby("penalty", sort=False).mean().round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
