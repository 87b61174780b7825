"""The toolbox's ways of scaling columns."""

import numpy as np

from soslasso.data import Preprocessed, as_storage
from soslasso.runtime.arrays import Floats
from soslasso.wisc.parameters import Job


def _normalize(X: np.ndarray, weight: Floats, method: str) -> np.ndarray:
    """Scale each column by its statistics over the weighted rows. One that is constant there becomes zeros."""
    design = as_storage(X).design(weight / weight.sum(), centre=True, standardize=False, name="X")
    mean, deviation, n_rows = design.shift, design.spread, len(design.rows)
    if method == "center":
        scale = np.ones_like(deviation)
    elif method == "2norm":
        scale = np.sqrt(n_rows) * np.hypot(mean, deviation)
    else:
        scale = deviation * np.sqrt(n_rows / (n_rows - 1))
    factor = np.divide(1, scale, out=np.zeros_like(scale), where=deviation > 0)
    normalized = np.subtract(X, 0 if method == "stdev" else mean, out=np.empty_like(X))
    normalized *= factor.astype(X.dtype)
    return normalized


class _Normalizer:
    """Of one matrix. It keeps its last result, since a fold's permutations all have the same training rows."""

    def __init__(self, method: str) -> None:
        self.method = method
        self.last: tuple[Floats, np.ndarray] | None = None

    def __call__(self, X: np.ndarray, weight: Floats) -> np.ndarray:
        last = self.last  # read once, as threads share it
        if last is None or not np.array_equal(last[0], weight):
            last = self.last = weight, _normalize(X, weight, self.method)
        return last[1]


def normalized_target(C: Floats, training: np.ndarray, job: Job) -> Floats:
    """A similarity analysis's target, as the model that trains on these rows sees it."""
    if job.normalize_target == "none":
        return C
    weight = np.ones(len(C)) if job.normalize_wrt == "all_examples" else training.astype(float)
    return _normalize(C, weight, job.normalize_target)


def normalized(X: np.ndarray, job: Job) -> np.ndarray | Preprocessed:
    """A subject's X as the job's models see it."""
    if job.normalize_data == "none":
        return X
    if job.normalize_wrt == "all_examples":
        return _normalize(X, np.ones(len(X)), job.normalize_data)
    return Preprocessed(X, _Normalizer(job.normalize_data))
