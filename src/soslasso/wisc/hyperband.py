"""Which of a Hyperband job's models are saved."""

import numpy as np

from soslasso.resampling.choice import choose
from soslasso.wisc.parameters import Job
from soslasso.wisc.results import SubjectFit


def _best(fits: np.ndarray) -> int:
    """Of penalties x holdouts x subjects, the penalty with the least mean test error, then the sparsest."""
    by_penalty = fits.reshape(len(fits), -1).T
    errors = np.array([[fit.scores["err1"] for fit in row] for row in by_penalty])
    support = np.array([[np.count_nonzero(fit.weights()) for fit in row] for row in by_penalty])
    errors = errors[~np.isnan(errors[:, 0])]
    if not len(errors):
        raise ValueError("Hyperband cannot choose, since no cvholdout has both classes of a subject.")
    return choose(errors[:, :, None], support[:, :, None]).candidate


def winners(job: Job, fits: list[SubjectFit]) -> list[SubjectFit]:
    """The best penalty's fits for each seed. As the toolbox leaves them, cvholdout now varies faster than the seed."""
    grid = np.array(fits, dtype=object).reshape(-1, len(job.cvholdout), len(job.seeds), len(job.data))
    # Only under soslasso do subjects share a model, and so a penalty.
    n_groups = 1 if job.regularization == "soslasso" else len(job.data)
    saved = []
    for of_seed in np.moveaxis(grid, 2, 0):
        groups = np.split(of_seed, n_groups, axis=2)
        best = [group[_best(group) if len(group) > 1 else 0] for group in groups]
        saved += np.hstack(best).ravel().tolist()
    return saved
