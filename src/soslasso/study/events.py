"""One estimate per trial, from a raw run and its BIDS events."""

import fnmatch
import json
import re
import warnings
from pathlib import Path

import numpy as np
from nibabel.filename_parser import splitext_addext

from soslasso.formats.tables import Table
from soslasso.study.images import Image
from soslasso.study.schema import GlmSection

_MOTION = ["trans_[xyz]", "rot_[xyz]"]
_PLAUSIBLE_TR = (0.01, 30.0)
_DEPENDENT = 1e-6
_OVERSAMPLING = 50
# Seconds. Of a trial that ends longer before the first volume, or starts closer to the last, too little is seen.
_LONGEST_BEFORE, _SHORTEST_SEEN = 6.0, 4.0
_ENTITY = re.compile(r"(?:^|_)(sub|ses|task|run)-0*([a-zA-Z0-9]+)")


def repetition_time(image: Image, glm: GlmSection) -> float:
    """Seconds between volumes: from the study, or else the BIDS sidecar, or else the header."""
    if glm.tr:
        return glm.tr
    source, seconds = image.file, image.seconds_apart
    if (sidecar := Path(splitext_addext(image.file)[0] + ".json")).is_file():
        try:
            if "RepetitionTime" in (fields := json.loads(sidecar.read_bytes())):
                source, seconds = sidecar, float(fields["RepetitionTime"])
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"{sidecar} is not a valid BIDS sidecar ({error})") from None
    if not _PLAUSIBLE_TR[0] <= seconds <= _PLAUSIBLE_TR[1]:
        raise ValueError(f"{source} gives {seconds:g} s between volumes. Set tr under [glm].")
    return seconds


def check_pairing(image: Image, file: Path) -> None:
    """Files are paired in order, so one that is missing would shift the rest."""
    own, other = (dict(_ENTITY.findall(path.name)) for path in (image.file, file))
    if differing := [key for key in own if other.get(key, own[key]) != own[key]]:
        raise ValueError(f"{image.file} is paired with {file}, but their '{differing[0]}-' differs. Is a file missing?")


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


def _durations(events: Table) -> np.ndarray:
    """One that is unknown is the run's median, since a trial's estimate scales with one over its duration."""
    durations = events.numbers("duration", allow_missing=True)
    known = durations[~np.isnan(durations)]
    return np.nan_to_num(durations, nan=np.median(known) if len(known) else 0.0)


def design_matrix(
    events: Table, image: Image, confounds: np.ndarray | None, glm: GlmSection
) -> tuple[np.ndarray, np.ndarray]:
    """A column for each event whose response was seen, then a basis for everything else; and which those are."""
    import pandas as pd
    from nilearn.glm.first_level import make_first_level_design_matrix
    from scipy.linalg import orth

    tr, file = repetition_time(image, glm), events.source
    onsets, durations = events.numbers("onset"), _durations(events)
    times = (np.arange(image.n_volumes) + glm.slice_time_ref) * tr
    if len(outside := np.flatnonzero((onsets >= times[-1]) | (onsets < -20) | (durations < 0))):
        raise ValueError(
            f"{file}: the event at {onsets[outside[0]]:g} s, lasting {durations[outside[0]]:g} s, is not "
            f"within {image.file} ({image.n_volumes} volumes, {tr:g} s apart). Are the times in seconds, and "
            "is tr right?"
        )
    if len(onsets) >= image.n_volumes:
        raise ValueError(f"{file} has {len(onsets)} events, too many for the {image.n_volumes} volumes of its run")
    trials = [f"trial{index}" for index in range(len(onsets))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of events without duration, and of singular designs, checked below
        design = make_first_level_design_matrix(
            times,
            pd.DataFrame({"onset": onsets, "duration": durations, "trial_type": trials}),
            hrf_model=glm.hrf,
            high_pass=glm.high_pass,
            oversampling=_OVERSAMPLING,
        )
    # nilearn gives an event without duration one tick. It gets the area of one second, to be on the others' scale.
    responses = design[trials].to_numpy() * np.where(durations > 0, 1.0, _OVERSAMPLING / tr)
    seen = (onsets + durations >= times[0] - _LONGEST_BEFORE) & (onsets <= times[-1] - _SHORTEST_SEEN)
    nuisance = np.hstack([design.drop(columns=trials).to_numpy(), responses[:, ~seen]])
    nuisance = orth(nuisance if confounds is None else np.hstack([nuisance, confounds]), rcond=_DEPENDENT)
    matrix = np.hstack([responses[:, seen], nuisance])
    unit_columns = matrix / np.maximum(np.linalg.norm(matrix, axis=0), np.finfo(float).tiny)
    if matrix.shape[1] >= len(times) or np.linalg.matrix_rank(unit_columns, rtol=_DEPENDENT) < matrix.shape[1]:
        raise ValueError(
            f"{file}: its events cannot be told apart from one another, the drifts and the confounds. "
            "Look for a repeated event, or name fewer confounds under [glm]."
        )
    return matrix, seen


def trial_estimates(volumes: np.ndarray, design: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Each trial's coefficient at each voxel, under AR(1) noise. Unseen trials and incomplete voxels get NaN."""
    from nilearn.glm.first_level import run_glm

    finite = np.isfinite(volumes).all(axis=0)
    estimates = np.where(seen[:, None] & finite, np.float32(0), np.float32(np.nan))
    varying = np.flatnonzero(finite & (volumes != volumes[0]).any(axis=0))
    if len(varying):
        labels, results = run_glm(volumes[:, varying].astype(float), design, noise_model="ar1")
        for label, result in results.items():
            estimates[np.ix_(seen, varying[labels == label])] = result.theta[: seen.sum()]
    return estimates
