"""Evidence: where the held-out predictions get their accuracy.

A feature's evidence is its weight in each test fold's model, times its covariance with the label in the rows that
the fold held out. It has mean zero wherever a subject has no signal, whatever the weights are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from soslasso.resampling.candidates import Model
from soslasso.study.grouping import codes, group_means
from soslasso.study.spaces.base import Space
from soslasso.study.work import Labelling, StudyWork


@dataclass(frozen=True)
class Evidence:
    """One subject's, as `parts`: units x the `places` (voxels, or channels) that any of its models used."""

    n_places: int
    places: np.ndarray
    parts: np.ndarray

    def of_units(self, units: slice | int = slice(None)) -> np.ndarray:
        """A value for every place, from one unit or from all."""
        values = np.zeros(self.n_places)
        values[self.places] = np.atleast_2d(self.parts[units]).sum(axis=0)
        return values


def held_out_evidence(work: StudyWork, labelling: Labelling, models: Sequence[Model]) -> list[Evidence]:
    """Each subject's, from the model of each test fold."""
    problem, units, width = work.labelled(labelling), work.units, work.windows.width
    weights = [problem.task_blocks(model.coef.toarray()[0]) for model in models]
    used = [np.flatnonzero(np.any([own.any(axis=0) for own in task], axis=0)) for task in zip(*weights, strict=True)]
    parts = [np.zeros((units.count, len(features))) for features in used]
    for split, of_tasks in enumerate(weights):
        training = problem.training(work.splits.fold(split).train)
        for task, (w, features) in enumerate(zip(of_tasks, used, strict=True)):
            rows = np.flatnonzero((work.folds[task] == split) & work.tested[task])
            if len(rows) and w.any():
                X, cells = training.storages[task].take(rows, features), codes(units.cell[task][rows])
                y = problem.y[task][rows].reshape(len(rows), -1).astype(float)
                X, y = (values - group_means(values, cells)[cells] for values in (X.astype(float), y))
                in_unit = np.arange(units.count)[:, None] == units.unit[task][rows]
                parts[task] += in_unit @ (X * (y @ w[:, features])) / np.count_nonzero(work.tested[task])
    found = []
    for features, own, count in zip(used, parts, problem.n_features, strict=True):
        places, first = np.unique(features // width, return_index=True)
        found.append(Evidence(count // width, places, np.add.reduceat(own, first, axis=1) if len(first) else own))
    return found


def own_p_values(work: StudyWork, subject: int, totals: np.ndarray) -> np.ndarray:
    """Whether a subject has evidence of its own in each of some regions, from `totals`: units x regions."""
    units = work.units.unit[subject]
    totals = totals[np.unique(units[units >= 0])]
    if len(totals) < 2:
        return np.ones(totals.shape[1])
    error = totals.std(axis=0, ddof=1) * np.sqrt(work.units.inflation[subject] / len(totals))
    t = np.divide(totals.mean(axis=0), error, np.full(len(error), -np.inf), where=error > 0)
    return stats.t.sf(t, len(totals) - 1)


def count_subjects(work: StudyWork, space: Space, evidence: Sequence[Evidence], clusters: np.ndarray) -> np.ndarray:
    """How many subjects have evidence of their own in each cluster, by its number."""
    cells = np.flatnonzero(clusters)
    labels, counts = clusters.flat[cells], np.zeros(clusters.max() + 1, np.int64)
    for subject, own in enumerate(evidence if len(cells) else ()):
        maps = (space.smooth(subject, own.of_units(unit))[0].flat[cells] for unit in range(len(own.parts)))
        totals = np.array([np.bincount(labels, values, len(counts)) for values in maps])
        counts += own_p_values(work, subject, totals) <= work.settings.maps.level
    return counts


def activation_patterns(work: StudyWork, labelling: Labelling, model: Model) -> list[np.ndarray]:
    """Each subject's, as responses x features: how much each feature changes with the decision (Haufe et al., 2014)."""
    training, patterns = work.labelled(labelling).training(), []
    weights = training.task_blocks(model.coef.toarray()[0])
    for storage, w, weight in zip(training.storages, weights, training.given_weight, strict=True):
        X = storage.take(np.flatnonzero(weight))
        used = np.flatnonzero(w.any(axis=0))
        decisions = X[:, used] @ w[:, used].T
        decoder = np.linalg.pinv(decisions - decisions.mean(axis=0), rcond=1e-6)
        patterns.append(decoder @ (X - X[0].astype(float)))
    return patterns
