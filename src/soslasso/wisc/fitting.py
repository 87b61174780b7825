"""Fitting the models of one job."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.formats.set_files import read_set_file
from soslasso.penalties import L1, L1L2, SOS
from soslasso.sets import Sets
from soslasso.tuning import Fold, Problem, check_folds, choose, parallel_map
from soslasso.wisc.normalizing import normalize
from soslasso.wisc.parameters import Job
from soslasso.wisc.penalty import Geometry, Setting
from soslasso.wisc.results import Model, balanced_error, tally
from soslasso.wisc.subjects import Subject, check_holdouts, targets_by_seed


def _sets(job: Job, subjects: list[Subject], geometry: Geometry) -> Sets | None:
    if geometry.shape == "unitary":
        return None
    if geometry.shape == "sosgroups":
        return read_set_file(job.sosgroups[0], [subject.X.shape[1] for subject in subjects])
    xyz = [subject.coords["xyz"][subject.columns] for subject in subjects]
    diameter, overlap = (size[0] if len(size) == 1 else size for size in (geometry.diameter, geometry.overlap))
    return Sets.from_coordinates(xyz, diameter, overlap, geometry.shape)


@dataclass(frozen=True)
class Plan:
    """A job with its data, checked and ready to fit."""

    job: Job
    subjects: list[Subject]
    settings: list[Setting]
    sets: dict[Geometry, Sets | None]
    targets: dict[int, list[np.ndarray]]
    folds: dict[int, Fold]

    @classmethod
    def of(cls, job: Job, subjects: list[Subject], settings: list[Setting]) -> "Plan":
        check_holdouts(job, subjects)
        geometries = dict.fromkeys(setting.geometry for setting in settings)
        sets = {geometry: _sets(job, subjects, geometry) for geometry in geometries}
        labels = [subject.folds[subject.rows] for subject in subjects]
        folds = {number: Fold.holding_out(labels, [number] if number else []) for number in job.cvholdout}
        targets = targets_by_seed(job, subjects)
        for seed, y in targets.items():
            names = [f"subject {subject.id}" + f" (RandomSeed {seed})" * bool(seed) for subject in subjects]
            check_folds(Problem([s.X for s in subjects], y, "logistic"), list(folds.values()), list(folds), names)
        return cls(job, subjects, settings, sets, targets, folds)

    def _normalized(self, holdout: int) -> list[np.ndarray]:
        everywhere = self.job.normalize_wrt == "all_examples"
        return [
            normalize(subject.X, self.job.normalize_data, np.arange(len(subject.X)) if everywhere else train)
            for subject, train in zip(self.subjects, self.folds[holdout].train, strict=True)
        ]

    def _penalty(self, setting: Setting) -> Any:
        if self.job.regularization == "ridge":
            return L1L2(l1_ratio=0)
        return L1() if setting.l1_ratio == 1 else SOS(self.sets[setting.geometry], l1_ratio=setting.l1_ratio)

    def _fit(self, X: list[np.ndarray], piece: tuple[int, int, Setting], tol: float) -> Model:
        holdout, seed, setting = piece
        fold, y = self.folds[holdout], self.targets[seed]
        problem = Problem(X, y, "logistic", fit_intercept=self.job.bias, tol=tol)
        fit = problem.path(self._penalty(setting), fold.train, alphas=[setting.alpha], warn=False)
        margins = [margin[:, 0] for margin in fit.predict(X)]
        counts = [
            (tally(truth[test], margin[test]), tally(truth[train], margin[train]))
            for truth, margin, train, test in zip(y, margins, *fold, strict=True)
        ]
        return Model(setting, holdout, seed, fit, margins, counts)

    def fit(self, tol: float, n_jobs: int | None) -> list[Model]:
        """Fit every model. Under Hyperband, return only the best setting's, chosen afresh for each seed."""
        # Work is ordered by holdout, so that few normalised copies of the data are alive at once.
        normalized = functools.lru_cache(maxsize=2)(self._normalized)
        pieces = itertools.product(self.folds, self.targets, self.settings)
        models = parallel_map(lambda piece: self._fit(normalized(piece[0]), piece, tol), pieces, n_jobs)
        if not self.job.searchwithhyperband or len(self.settings) == 1:
            return models
        grid = np.array(models, dtype=object).reshape(len(self.folds), len(self.targets), len(self.settings))
        winners = [_best(grid[:, seed]) for seed in range(len(self.targets))]
        return grid[:, range(len(winners)), winners].ravel().tolist()


def _best(models: np.ndarray) -> int:
    """The setting (column) with the least test error over holdouts (rows) and subjects, then the sparsest."""
    errors = np.array([[[balanced_error(*test) for test, _ in m.counts] for m in row] for row in models])
    errors = errors.transpose(0, 2, 1).reshape(-1, models.shape[1])
    errors = errors[~np.isnan(errors[:, 0])]
    if not len(errors):
        raise ValueError("Hyperband cannot choose, since no subject has both classes in any cvholdout.")
    support = np.array([[model.fit.coef.nnz for model in row] for row in models])
    return choose(errors[:, :, None], support[:, :, None])[0]
