"""The order of the work: nested cross-validation in each window, the maps, and the permutations."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from soslasso.resampling.candidates import Model
from soslasso.resampling.choice import Choice
from soslasso.resampling.driver import Driver, NestedFit
from soslasso.resampling.executors.base import Arrays
from soslasso.study.claims.evidence import Evidence, count_subjects, held_out_evidence
from soslasso.study.claims.group_evidence import GroupEvidence, group_evidence
from soslasso.study.claims.scores import decisions_of, head_start, study_scores
from soslasso.study.statistics.maps import GroupMaps, group_maps
from soslasso.study.work import Labelling, NullMap, StabilityMap, StudyWork

# For each window, each subject's rows by contrasts or responses.
Decisions = list[list[np.ndarray]]


@dataclass(frozen=True)
class ContrastFindings:
    """One contrast's cross-validation in one window, and its `final` model with the `choice` behind it.

    `evidence` has an entry for each subject.
    """

    labelling: Labelling
    nested: NestedFit
    choice: Choice
    final: Model
    evidence: list[Evidence]
    maps: GroupMaps | None
    stability: Arrays | None

    @property
    def tuning_loss(self) -> np.ndarray:
        """What chose the final model: candidates by alphas."""
        return self.nested.table.mean_and_error()[0]


@dataclass(frozen=True)
class StudyFindings:
    """`fits` is windows by contrasts, and `evidence` has an entry for each contrast.

    `window_scores` has four axes: the real labels and then each accuracy permutation; the windows; the study's
    predictions and then each contrast's; and the subjects. `generalisation` is the mean score of each window's
    models, by row, in each window.
    """

    fits: list[list[ContrastFindings]]
    decisions: Decisions
    window_scores: np.ndarray
    evidence: list[GroupEvidence | None]
    generalisation: np.ndarray | None

    @property
    def scores(self) -> np.ndarray:
        """The mean of `window_scores` over the windows."""
        return self.window_scores.mean(axis=1)

    @property
    def best_window(self) -> int:
        return int(self.window_scores[0, :, 0].mean(axis=1).argmax())

    @property
    def contrasts(self) -> list[ContrastFindings]:
        """Those of the best window."""
        return self.fits[self.best_window]


def analyse(work: StudyWork, driver: Driver) -> StudyFindings:
    """Ask the driver for every fit, and put the results together."""
    fits = [[_analyse_contrast(work, driver, real) for real in window] for window in work.labellings()]
    decisions = [decisions_of(work, [found.nested.margins for found in window]) for window in fits]
    scores = [[study_scores(work, work.y, own) for own in decisions]]
    permutations = range(work.settings.permutations.accuracy)
    if work.settings.generalize:  # no model has seen the tested rows, so theirs are the only labels to move
        scores += [[study_scores(work, y, own) for own in decisions] for y in map(work.labels, permutations)]
    else:
        for number, permuted in enumerate(held_out_decisions(work, driver, permutations)):
            y = work.labels(number)
            scores.append([study_scores(work, y, own) + head_start(work, y) for own in permuted])
    evidence = [group_evidence(work, [found.evidence for found in contrast]) for contrast in zip(*fits, strict=True)]
    generalisation = _across_windows(work, fits) if work.settings.windows else None
    return StudyFindings(fits, decisions, np.array(scores), evidence, generalisation)


def held_out_decisions(work: StudyWork, driver: Driver, permutations: Sequence[int | None]) -> Iterator[Decisions]:
    """Those of the whole nested procedure, for each permutation. None stands for the real labels."""
    labellings = [work.labellings(number) for number in permutations]
    margins = driver.permuted([each for own in labellings for window in own for each in window])
    for own in labellings:
        yield [decisions_of(work, list(itertools.islice(margins, len(window)))) for window in own]


def _analyse_contrast(work: StudyWork, driver: Driver, real: Labelling) -> ContrastFindings:
    asked = work.settings.maps
    nested = driver.nested(real)
    choice = nested.table.choose()
    mapped = work.mapped_model(choice)
    (final,) = driver.fit([(real, None, choice)])
    evidence, stability = held_out_evidence(work, real, nested.models), None
    if asked.stability:
        piece = StabilityMap(real, mapped.candidate, asked.stability_pairs, asked.stability_false_selections)
        (stability,) = driver.results([piece])
    maps = _group_maps(work, driver, real, mapped, evidence, stability) if work.maps_weights else None
    return ContrastFindings(real, nested, choice, final, evidence, maps, stability)


def _group_maps(
    work: StudyWork, driver: Driver, real: Labelling, choice: Choice, evidence: list[Evidence], stability: Arrays | None
) -> GroupMaps:
    space = work.space
    assert space
    (model,) = driver.fit([(real, None, choice)])
    permuted = [real._replace(permutation=number) for number in range(work.settings.permutations.maps)]
    maxima, counts = [], np.zeros(space.shape, np.int64)
    for result in driver.results([NullMap(labelling, choice, space.describe_smoothing()) for labelling in permuted]):
        maxima.append(result["maximum"])
        counts.flat[result["cells"]] += result["counts"]
    with_evidence = functools.partial(count_subjects, work, space, evidence)
    maps = group_maps(space, work.as_fitted(model), np.array(maxima), counts, work.settings.maps.level, with_evidence)
    if stability:
        stable = enumerate(work.by_place(stability["stable"]))
        maps.volumes["stable_count"] = np.sum([space.smooth(subject, own)[1] for subject, own in stable], axis=0)
    return maps


def _across_windows(work: StudyWork, fits: list[list[ContrastFindings]]) -> np.ndarray:
    """Each test fold's models predict its rows in every other window too."""
    folds = [work.splits.fold(split) for split in range(work.splits.n_outer)]
    stacked = [
        [_stacked([found.nested.models[split] for found in contrast]) for split in range(len(folds))]
        for contrast in zip(*fits, strict=True)
    ]
    scores = np.empty((len(fits), len(fits)))
    for tested, (real, *_) in enumerate(work.labellings()):
        problem = work.labelled(real)
        margins = [[np.empty((n, len(fits), problem.n_outputs)) for n in problem.n_rows] for _ in stacked]
        for split, (train, test) in enumerate(folds):
            training = problem.training(train)
            for of_contrast, models in zip(margins, stacked, strict=True):
                for whole, rows, own in zip(of_contrast, test, training.margins(models[split], test), strict=True):
                    whole[rows] = own
        for trained in range(len(fits)):
            decisions = decisions_of(work, [[own[:, trained] for own in of_contrast] for of_contrast in margins])
            scores[trained, tested] = study_scores(work, work.y, decisions)[0].mean()
    return scores


def _stacked(models: Sequence[Model]) -> Model:
    coef = sparse.vstack([model.coef for model in models], format="csr")
    return Model(coef, np.array([model.intercept for model in models]))
