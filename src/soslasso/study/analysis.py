"""The order of the work: nested cross-validation, the maps, and the permutations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.resampling.candidates import Model
from soslasso.resampling.choice import Choice
from soslasso.resampling.driver import Driver, NestedFit
from soslasso.resampling.executors.base import Arrays
from soslasso.resampling.metrics import UNDECIDED, score
from soslasso.study.statistics.maps import GroupMaps, group_maps
from soslasso.study.work import Labelling, NullMap, StabilityMap, StudyWork


@dataclass(frozen=True)
class ContrastFindings:
    """One contrast's cross-validation, its `final` model with the `choice` behind it, and its maps.

    `weights` has an array for each subject.
    """

    nested: NestedFit
    choice: Choice
    final: Model
    weights: list[np.ndarray]
    maps: GroupMaps | None
    stability: Arrays | None

    @property
    def tuning_loss(self) -> np.ndarray:
        """What chose the final model: candidates by alphas."""
        return self.nested.table.mean_and_error()[0]


@dataclass(frozen=True)
class StudyFindings:
    """`decisions` is all subjects' rows by contrasts.

    `scores` has three axes: the real labels and then each accuracy permutation; the study's predictions and then
    each contrast's; and the subjects.
    """

    decisions: np.ndarray
    scores: np.ndarray
    contrasts: list[ContrastFindings]


def analyse(work: StudyWork, driver: Driver) -> StudyFindings:
    """Ask the driver for every fit, and put the results together."""
    numbers = range(len(work.target.contrasts))
    contrasts = [_analyse_contrast(work, driver, Labelling(contrast)) for contrast in numbers]
    decisions = _decisions(work, [found.nested.margins for found in contrasts])
    scores = [_scores(work, work.y, decisions)]
    permutations = range(work.settings.permutations.accuracy)
    margins = driver.permuted([Labelling(contrast, number) for number in permutations for contrast in numbers])
    for number, own in enumerate(zip(*[margins] * len(numbers), strict=True)):
        y = work.labels(number)
        scores.append(_scores(work, y, _decisions(work, own)) + _head_start(work, y))
    return StudyFindings(np.vstack(decisions), np.array(scores), contrasts)


def _analyse_contrast(work: StudyWork, driver: Driver, real: Labelling) -> ContrastFindings:
    asked = work.settings.maps
    nested = driver.nested(real)
    choice = nested.table.choose()
    mapped = work.mapped_model(choice)
    (final,) = driver.fit([(real, None, choice)])
    stability = None
    if asked.stability:
        piece = StabilityMap(real, mapped.candidate, asked.stability_pairs, asked.stability_false_selections)
        (stability,) = driver.results([piece])
    maps = _group_maps(work, driver, real, mapped, stability)
    return ContrastFindings(nested, choice, final, work.by_subject(final.coef.toarray()[0]), maps, stability)


def _group_maps(
    work: StudyWork, driver: Driver, real: Labelling, choice: Choice, stability: Arrays | None
) -> GroupMaps | None:
    space = work.space
    if space is None:
        return None
    (model,) = driver.fit([(real, None, choice)])
    permuted = [Labelling(real.contrast, number) for number in range(work.settings.permutations.maps)]
    maxima, counts = [], np.zeros(space.shape, np.int64)
    for result in driver.results([NullMap(labelling, choice, space.describe_smoothing()) for labelling in permuted]):
        maxima.append(result["maximum"])
        counts.flat[result["cells"]] += result["counts"]
    maps = group_maps(space, work.as_fitted(model), np.array(maxima), counts, work.settings.maps.level)
    if stability:
        stable = enumerate(work.by_subject(stability["stable"]))
        maps.volumes["stable_count"] = np.sum([space.smooth(subject, own)[1] for subject, own in stable], axis=0)
    return maps


def _decisions(work: StudyWork, margins: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each subject's rows by contrasts, from each contrast's held-out margins."""
    decisions = [np.hstack(own) for own in zip(*margins, strict=True)]
    if work.target.classes:
        return [np.where(np.abs(own) < UNDECIDED, 0, own) for own in decisions]
    return decisions


def _scores(work: StudyWork, y: Sequence[np.ndarray], decisions: Sequence[np.ndarray]) -> np.ndarray:
    target, loss, scores = work.target, work.problem.loss, []
    for truth, own in zip(y, decisions, strict=True):
        each = [score(target.metric, loss, target.response(truth, k), own[:, [k]]) for k in range(own.shape[1])]
        overall = each[0] if len(each) == 1 else score(target.metric, loss, truth, own)
        scores.append([overall, *each])
    return np.transpose(scores)


def _head_start(work: StudyWork, permuted: Sequence[np.ndarray]) -> np.ndarray | float:
    """How much better the empty model scores on the real labels than on a permutation's.

    The training rows' mean scores an R² below 0, the more so the more the folds' means differ. Where items
    carry numbers from fold to fold, that alone would put evenly spread real ones ahead of every permutation.
    """
    if work.target.classes or not (work.permutations.is_shared and work.settings.model.fit_intercept):
        return 0.0
    real, null = (_scores(work, y, list(map(_training_means, y, work.folds))) for y in (work.y, permuted))
    return real - null


def _training_means(y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    return ((y.sum() - np.bincount(folds, y)) / (len(y) - np.bincount(folds)))[folds, None]
