"""A run's confounds."""

import fnmatch

import numpy as np

from soslasso.formats.tables import Table
from soslasso.study.reading.images import Image
from soslasso.study.schema import GlmSection

_MOTION = ["trans_[xyz]", "rot_[xyz]"]


def read_confounds(table: Table, image: Image, glm: GlmSection) -> np.ndarray:
    """The named columns; by default fMRIPrep's six of motion or, if those are not there, all."""
    file = table.source
    if len(table) != image.n_volumes:
        raise ValueError(f"{file} has {len(table)} rows, but {image.file} has {image.n_volumes} volumes")
    matches = {
        pattern: [name for name in table.names if fnmatch.fnmatch(name.casefold(), pattern.casefold())]
        for pattern in glm.confounds or _MOTION
    }
    if absent := [pattern for pattern in glm.confounds or () if not matches[pattern]]:
        raise ValueError(f"{file} has no column '{absent[0]}'")
    names = list(dict.fromkeys(name for found in matches.values() for name in found)) or table.names
    values = np.ma.masked_invalid(table.matrix(names, allow_missing=True))
    # A derivative has no value at the first volume, which gets the mean.
    centred = (values - values.mean(axis=0)).filled(0)
    spread = centred.std(axis=0)
    return centred[:, spread > 0] / spread[spread > 0]
