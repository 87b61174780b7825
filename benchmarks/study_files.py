"""Turning arrays into the files of a study."""

from pathlib import Path

import numpy as np

from soslasso import Study
from soslasso.formats.tsv import write_table


def matrix_study(folder: Path, subjects: dict[str, tuple], **settings) -> Study:
    """`subjects` maps each id to its matrix, its coordinates and the columns of its samples table."""
    for name, (X, xyz, samples) in subjects.items():
        np.save(folder / f"{name}_X.npy", X)
        np.save(folder / f"{name}_xyz.npy", xyz)
        write_table(folder / f"{name}.tsv", samples)
    files = {"matrix": "{subject}_X.npy", "coordinates": "{subject}_xyz.npy", "samples": "{subject}.tsv"}
    return Study({"target": "label", **settings, "subjects": [{"id": list(subjects), **files}]}, folder)
