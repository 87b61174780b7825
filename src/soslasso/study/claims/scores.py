"""A study's test scores, from its held-out decisions."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from soslasso.resampling.metrics import UNDECIDED, fold_correlations, score
from soslasso.study.grouping import group_means
from soslasso.study.work import StudyWork

_FEWEST_ITEMS = 3


def decisions_of(work: StudyWork, margins: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each subject's rows by contrasts or responses, from each contrast's held-out margins."""
    decisions = [np.hstack(own) for own in zip(*margins, strict=True)]
    if work.target.classes:
        return [np.where(np.abs(own) < UNDECIDED, 0, own) for own in decisions]
    return decisions


def subject_score(work: StudyWork, subject: int, y: np.ndarray, decisions: np.ndarray, rows: np.ndarray) -> float:
    """That of some of one subject's rows, over all the contrasts."""
    target, y, decisions = work.target, y[rows], decisions[rows]
    if target.responses:
        correlations = fold_correlations(target.response(y, 0), decisions, work.folds[subject][rows])
        return float(np.nanmean(correlations)) if np.isfinite(correlations).any() else np.nan
    return score(target.metric, work.problem.loss, target.outcome_codes(y), decisions)


def study_scores(work: StudyWork, y: Sequence[np.ndarray], decisions: Sequence[np.ndarray]) -> np.ndarray:
    """The study's score and then each contrast's, by subjects."""
    target, scores = work.target, []
    for subject, (truth, own, rows) in enumerate(zip(y, decisions, work.tested, strict=True)):
        overall = subject_score(work, subject, truth, own, rows)
        each = [overall]
        if len(target.contrasts) > 1:
            columns = [(target.response(truth[rows], k), own[rows, k, None]) for k in range(own.shape[1])]
            each = [score(target.metric, work.problem.loss, *column) for column in columns]
        scores.append([overall, *each])
    return np.transpose(scores)


def head_start(work: StudyWork, permuted: Sequence[np.ndarray]) -> np.ndarray | float:
    """How much better the empty model scores on the real labels than on a permutation's.

    The training rows' mean scores an R² below 0, the more so the more the folds' means differ. Where items
    carry numbers from fold to fold, that alone would put evenly spread real ones ahead of every permutation.
    """
    if work.target.metric != "r2" or not (work.permutations.is_shared and work.settings.model.fit_intercept):
        return 0.0
    real, null = (study_scores(work, y, list(map(_training_means, y, work.folds))) for y in (work.y, permuted))
    return real - null


def _training_means(y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    return ((y.sum() - np.bincount(folds, y)) / (len(y) - np.bincount(folds)))[folds, None]


def dimension_scores(work: StudyWork, decisions: Sequence[np.ndarray]) -> np.ndarray:
    """With several responses, each one's correlation: subjects by responses."""
    subjects = zip(work.y, decisions, work.folds, work.tested, strict=True)
    response = work.target.response
    return np.array(
        [fold_correlations(response(y[rows], 0), own[rows], folds[rows]) for y, own, folds, rows in subjects]
    )


def matrix_scores(work: StudyWork, decisions: Sequence[np.ndarray]) -> np.ndarray:
    """For each subject, how well the predicted similarities rank the embedded ones, among each fold's items."""
    scores = []
    for y, own, folds, tested in zip(work.y, decisions, work.folds, work.tested, strict=True):
        true, predicted, fold_of_pair = [], [], []
        for fold in np.unique(folds[tested]):
            rows = tested & (folds == fold)
            items, item = np.unique(y[rows], return_inverse=True)
            if len(items) >= _FEWEST_ITEMS:
                true.append(_ranked_pairs(work.target.response(items, 0)))
                predicted.append(_ranked_pairs(group_means(own[rows], item)))
                fold_of_pair.append(np.full(len(true[-1]), fold))
        scores.append(fold_correlations(*map(np.concatenate, (true, predicted, fold_of_pair)))[0] if true else np.nan)
    return np.array(scores)


def _ranked_pairs(places: np.ndarray) -> np.ndarray:
    products = (places @ places.T)[np.triu_indices(len(places), 1)]
    # An empty model predicts one place for all, and its rounding must not be ranked.
    return stats.rankdata(np.round(products / (np.abs(products).max() or 1), 10))[:, None]
