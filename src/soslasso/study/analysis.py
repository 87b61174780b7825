"""The order of the work: nested cross-validation, its permutations, and the maps."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.resampling.executors.base import Advance, Arrays, Executor, Piece
from soslasso.study.pieces import (
    Choice,
    FinalFit,
    NullMap,
    Stability,
    Testing,
    Tuning,
    Workload,
)
from soslasso.study.statistics.maps import GroupMaps, group_maps
from soslasso.tuning import choose


@dataclass(frozen=True)
class Tuned:
    """One contrast's tuning. `choices` has one for each outer fold, and lastly the final model's."""

    choices: list[Choice]
    final_loss: np.ndarray


@dataclass(frozen=True)
class Scores:
    """Test scores of one set of labels: of the study's predictions by subject, and of each contrast's."""

    subjects: np.ndarray
    contrasts: np.ndarray


@dataclass(frozen=True)
class ContrastFindings:
    """One contrast's final model and maps. `weights` has an array for each subject."""

    tuned: Tuned
    final: Arrays
    weights: list[np.ndarray]
    maps: GroupMaps | None
    stability: Arrays | None


@dataclass(frozen=True)
class Findings:
    """`decisions` is all subjects' rows by contrasts. `null` has each accuracy permutation's scores."""

    decisions: np.ndarray
    scores: Scores
    null: list[Scores]
    contrasts: list[ContrastFindings]


@dataclass
class Ledger:
    """Hands out pieces' results, and counts the fits behind them."""

    executor: Executor
    advance: Advance
    n_fits: int = 0
    n_unconverged: int = 0

    def results(self, pieces: Sequence[Piece]) -> Iterator[Arrays]:
        for piece, result in zip(pieces, self.executor.results(pieces, self.advance), strict=True):
            self.n_fits += piece.n_fits
            self.n_unconverged += int((~result["converged"]).sum())
            yield result


def analyse(work: Workload, ledger: Ledger) -> Findings:
    """Ask the ledger for every piece, and put the results together."""
    (tuned,) = tune(work, ledger, [None])
    (decisions,) = _test(work, ledger, [None], [tuned])
    contrasts = [map_contrast(work, ledger, contrast, own) for contrast, own in enumerate(tuned)]
    numbers = range(work.settings.permutations.accuracy)
    null_decisions = _test(work, ledger, numbers, tune(work, ledger, numbers))
    null = [_null_scores(work, work.labels(number), own) for number, own in zip(numbers, null_decisions, strict=True)]
    return Findings(decisions, score(work, work.y, decisions), null, contrasts)


def _batches(items: Sequence, permutation: int | None) -> list[tuple]:
    """The real labels get a piece for each fit. Permutations are many, so they need fewer files each."""
    return [(item,) for item in items] if permutation is None else [tuple(items)]


def tune(work: Workload, ledger: Ledger, permutations: Sequence[int | None]) -> list[list[Tuned]]:
    """For each set of labels (None for the real ones) and each contrast, choose the models."""
    folds, contrasts = range(work.n_folds), range(len(work.target.contrasts))
    pairs, singles = list(itertools.combinations(folds, 2)), [(fold,) for fold in folds]
    pieces = [
        Tuning(contrast, permutation, candidate, held_out)
        for permutation, contrast, candidate in itertools.product(permutations, contrasts, range(len(work.candidates)))
        for held_out in _batches(pairs + singles * (permutation is None), permutation)
    ]
    results, tuned = zip(pieces, ledger.results(pieces), strict=True), []
    for _, parts in itertools.groupby(results, lambda pair: (pair[0].permutation, pair[0].contrast)):
        loss, support = np.zeros((2, work.n_folds + 1, len(work.candidates), len(work.grid.values)))
        for piece, result in parts:
            loss[:, piece.candidate] += result["loss"]
            support[:, piece.candidate] += result["support"]
        choices = [Choice(*choose(loss[[row]], support[[row]])) for row in range(len(loss))]
        tuned.append(Tuned(choices, loss[-1].copy()))
    return [tuned[start : start + len(contrasts)] for start in range(0, len(tuned), len(contrasts))]


def _test(
    work: Workload, ledger: Ledger, permutations: Sequence[int | None], tuned: list[list[Tuned]]
) -> list[np.ndarray]:
    pieces = [
        Testing(contrast, permutation, choices)
        for permutation, contrasts in zip(permutations, tuned, strict=True)
        for contrast, own in enumerate(contrasts)
        for choices in _batches(list(enumerate(own.choices[:-1])), permutation)
    ]
    shape = (sum(map(len, work.y)), len(work.target.contrasts))
    decisions = {permutation: np.zeros(shape) for permutation in permutations}
    for piece, result in zip(pieces, ledger.results(pieces), strict=True):
        decisions[piece.permutation][:, piece.contrast] += result["decisions"]
    return list(decisions.values())


def map_contrast(work: Workload, ledger: Ledger, contrast: int, tuned: Tuned) -> ContrastFindings:
    """Fit the final model, and the group maps' model with its permutations."""
    asked, space, mapped = work.settings.maps, work.space, work.mapped_model(tuned.choices[-1])
    pieces: list[Piece] = [FinalFit(contrast, tuned.choices[-1])]
    if asked.stability:
        pieces.append(Stability(contrast, mapped.candidate, asked.stability_pairs, asked.stability_false_selections))
    if space:
        pieces.append(FinalFit(contrast, mapped))
        numbers = range(work.settings.permutations.maps)
        pieces += [NullMap(contrast, number, mapped, space.describe_smoothing()) for number in numbers]
    results = ledger.results(pieces)
    final, stability, maps = next(results), next(results) if asked.stability else None, None
    if space:
        weights = work.as_fitted(work.by_subject(next(results)["weights"]))
        maxima, counts = [], np.zeros(space.shape, np.int64)
        for result in results:
            maxima.append(result["maximum"])
            counts.flat[result["cells"]] += result["counts"]
        maps = group_maps(space, weights, np.array(maxima), counts, asked.level)
        if stability:
            stable = enumerate(work.by_subject(stability["stable"]))
            maps.volumes["stable_count"] = np.sum([space.smooth(subject, own)[1] for subject, own in stable], axis=0)
    return ContrastFindings(tuned, final, work.by_subject(final["weights"]), maps, stability)


def outcomes(work: Workload, y: np.ndarray, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The truth and the prediction of each row: numbers, or indices into the target's outcomes."""
    if not work.target.classes:
        return y, decisions[:, 0]
    if decisions.shape[1] > 1:
        return y, decisions.argmax(axis=1)
    return work.target.response(y, 0), (decisions[:, 0] > 0).astype(np.int64)


def _balanced_accuracy(truth: np.ndarray, prediction: np.ndarray) -> float:
    return float(np.mean(np.bincount(truth, truth == prediction) / np.bincount(truth)))


def _r_squared(truth: np.ndarray, prediction: np.ndarray) -> float:
    return float(1 - np.mean((truth - prediction) ** 2) / truth.var())


def score(work: Workload, y: Sequence[np.ndarray], decisions: np.ndarray) -> Scores:
    """Score each subject's pooled test predictions."""
    metric = _balanced_accuracy if work.target.classes else _r_squared
    subjects = list(zip(y, np.split(decisions, np.cumsum([len(own) for own in y])[:-1]), strict=True))
    overall = np.array([metric(*outcomes(work, *subject)) for subject in subjects])
    if decisions.shape[1] == 1:
        return Scores(overall, overall[None])
    each = [
        [metric(work.target.response(labels, contrast), own[:, contrast] > 0) for labels, own in subjects]
        for contrast in range(decisions.shape[1])
    ]
    return Scores(overall, np.array(each))


def _null_scores(work: Workload, y: Sequence[np.ndarray], decisions: np.ndarray) -> Scores:
    """A permutation's scores, starting from the same empty model's score as the real labels do.

    The training rows' mean scores an R² below 0, the more so the more the folds' means differ. Where items
    carry numbers from fold to fold, that alone would put evenly spread real ones ahead of every permutation.
    """
    scores = score(work, y, decisions)
    if work.target.classes or not (work.permutations.is_shared and work.settings.model.fit_intercept):
        return scores
    shift = _empty_model_scores(work, work.y) - _empty_model_scores(work, y)
    return Scores(scores.subjects + shift, scores.contrasts + shift)


def _empty_model_scores(work: Workload, y: Sequence[np.ndarray]) -> np.ndarray:
    means = [
        (own.sum() - np.bincount(folds, own))[folds] / (len(own) - np.bincount(folds))[folds]
        for own, folds in zip(y, work.folds, strict=True)
    ]
    return score(work, y, np.concatenate(means)[:, None]).subjects
