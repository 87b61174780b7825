"""Tell faces from places and objects in nine real subjects, with SOS Lasso.

The data are Lewis-Peacock and Postle's (2008, J Neurosci 28:8765), prepared by Chris Cox and the Knowledge
and Concepts Lab. Set SOSLASSO_DATA to the folder that holds data/fmri/jlp.npz.

The penalty is fixed in advance here. `soslasso run` tunes it by nested cross-validation.
"""

import os
import sys
from pathlib import Path

import numpy as np

import soslasso as sl

if "SOSLASSO_DATA" not in os.environ:
    sys.exit("Set SOSLASSO_DATA to the folder that holds data/fmri/jlp.npz.")
data = np.load(Path(os.environ["SOSLASSO_DATA"]) / "data/fmri/jlp.npz")
subjects = data["subjects"]
X = [data[f"{name}_X"] for name in subjects]
is_face = [data[f"{name}_label"] == 1 for name in subjects]
folds = [data[f"{name}_fold"] for name in subjects]
sets = sl.Sets.from_coordinates([data[f"{name}_xyz"] for name in subjects], diameter=18, overlap=9)

decisions = [np.zeros(len(y)) for y in is_face]
for held_out in range(1, 11):
    # A weight of 0 leaves a row out. A third of the trials are faces, so each counts double.
    weights = [(fold != held_out) * (1.0 + y) for fold, y in zip(folds, is_face, strict=True)]
    penalty = sl.penalties.SOS(sets, l1_ratio=0.5)
    fit = sl.path(X, is_face, penalty, "logistic", fractions=[0.1], standardize=True, sample_weight=weights)
    for own, margins, fold in zip(decisions, fit.predict(X), folds, strict=True):
        own[fold == held_out] = margins[fold == held_out, 0]

scores = [((own[y] > 0).mean() + (own[~y] <= 0).mean()) / 2 for own, y in zip(decisions, is_face, strict=True)]
print("Held-out balanced accuracy, faces against the rest")
for name, score in [*zip(subjects, scores, strict=True), ("mean", np.mean(scores))]:
    print(f"{name:<5} {score:.3f}")
