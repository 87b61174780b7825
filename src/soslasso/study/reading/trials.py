"""The trial estimator: a linear filter over a run's volumes for each regressor."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse import diags_array

# The noise's correlation between successive volumes. A fixed value makes the filters the same at every voxel.
AUTOCORRELATION = 0.3
_STEPS_PER_SECOND = 100
_DEPENDENT = 1e-6
_MOST_NUISANCE = 0.8  # of a run's volumes
_FAINTEST_RESPONSE = 1e-3  # of its norm, once drifts and confounds have been taken out


class RunRecord(NamedTuple):
    """What a run's model held, for the report."""

    file: Path
    times: np.ndarray  # of the volumes
    confounds: list[str]
    n_scrubbed: int
    design: dict[str, np.ndarray]  # volumes x regressors, by kind; kept for a subject's first run only


def event_responses(onsets: np.ndarray, durations: np.ndarray, times: np.ndarray, hrf: str) -> np.ndarray:
    """Each event's expected signal, as volumes x events. An impulse has the area of one second."""
    from nilearn.glm.first_level import glover_hrf, spm_hrf

    kernel = {"glover": glover_hrf, "spm": spm_hrf}[hrf](1.0, _STEPS_PER_SECOND)
    step_response = np.cumsum(kernel)
    lags = np.arange(len(kernel)) / _STEPS_PER_SECOND
    widths = np.where(durations > 0, durations, 1 / _STEPS_PER_SECOND)
    heights = np.where(durations > 0, 1, _STEPS_PER_SECOND)
    since_onset = times[:, None] - onsets
    return heights * (
        np.interp(since_onset, lags, step_response) - np.interp(since_onset - widths, lags, step_response)
    )


def cosine_drifts(times: np.ndarray, high_pass: float) -> np.ndarray:
    """A constant, and the cosines slower than `high_pass` Hz."""
    interval = np.diff(times).mean()
    length = len(times) * interval
    half_cycles = np.arange(min(len(times), int(2 * length * high_pass) + 1))
    return np.cos(np.pi * np.outer(times - times[0] + interval / 2, half_cycles) / length)


def trial_filters(responses: np.ndarray, nuisance: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """Regressors x volumes: times a voxel's series, each row gives one regressor's estimate.

    Least squares collapses when responses overlap, so each is given a ridge equal to its own energy, and then
    scaled back to unit gain. `compared` marks those that the study tells apart, whatever their labels. A response
    that the nuisance columns hide gets NaN.
    """
    diagonal = np.append(np.sqrt(1 - AUTOCORRELATION**2), np.ones(len(responses) - 1))
    whitening = diags_array([diagonal, np.full(len(responses) - 1, -AUTOCORRELATION)], offsets=[0, -1])
    basis = orth(whitening @ nuisance, rcond=_DEPENDENT)
    if basis.shape[1] > _MOST_NUISANCE * len(basis):
        raise ValueError(
            f"drifts and confounds take up {basis.shape[1]} of its {len(basis)} volumes. Name fewer confounds "
            "under [glm], or check that high_pass is in Hz and tr in seconds."
        )
    whitened = whitening @ responses
    visible = whitened - basis @ (basis.T @ whitened)
    norms = np.linalg.norm(visible, axis=0)
    estimable = norms > _FAINTEST_RESPONSE * np.linalg.norm(whitened, axis=0)
    left, singular, right = np.linalg.svd(visible[:, estimable] / norms[estimable], full_matrices=False)
    filters = np.full(responses.T.shape, np.nan)
    filters[estimable] = (right.T * (singular / (singular**2 + 1))) @ left.T
    filters /= np.einsum("rt,tr->r", filters, visible)[:, None]
    if (compared := compared & estimable).any():
        filters[compared] = _equalise(filters[compared], visible[:, compared].sum(axis=1))
    return filters @ whitening  # so that no voxel has to be whitened


def _equalise(filters: np.ndarray, common_response: np.ndarray) -> np.ndarray:
    """Give all the filters one noise variance, and one gain for a response that every event shares.

    Otherwise a class whose events are shorter or fewer could be told from the rest by that alone.
    """
    direction = common_response / np.linalg.norm(common_response)
    along = filters @ direction
    across = filters - np.outer(along, direction)
    norms = np.maximum(np.linalg.norm(across, axis=1), np.finfo(float).tiny)
    return np.median(along) * direction + np.median(norms) * (across / norms[:, None])


def apply_filters(filters: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Each regressor's estimate at each voxel, and NaN at a voxel that lacks a value."""
    with np.errstate(invalid="ignore", over="ignore"):
        # The filters ignore a constant. Taking one out keeps float32 precise, and a flat voxel at exactly 0.
        return filters.astype(np.float32) @ (volumes - volumes[-1])
