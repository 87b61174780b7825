"""One estimate per trial."""

import numpy as np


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
