"""One estimate per trial, from a raw run and its BIDS events."""

import warnings

import numpy as np

from soslasso.formats.tables import Table
from soslasso.study.reading.bids import repetition_time
from soslasso.study.reading.images import Image
from soslasso.study.schema import GlmSection

_DEPENDENT = 1e-6
_OVERSAMPLING = 50
# Seconds. Of a trial that ends longer before the first volume, or starts closer to the last, too little is seen.
_LONGEST_BEFORE, _SHORTEST_SEEN = 6.0, 4.0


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
