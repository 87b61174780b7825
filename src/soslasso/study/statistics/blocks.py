"""Blocks: neighbouring rows that share noise and have like targets, so that they must stay together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.study.grouping import codes, first_rows, is_split
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile
from soslasso.study.target import Target

# The rule: there are blocks if the target changes from row to row at most this much, as a share of what it
# would in a random order. Rapid designs give about 1, and two classes that alternate in fours about 0.5.
_MOST_CHANGE = 0.6
# The ends of a stretch of time resemble the next stretch, so it must last many times as long as they do.
_MEMORIES_PER_STRETCH = 20
_FEWEST_STRETCHES = 3
_MOST_NEIGHBOURS_PARTED = 0.25
_RESPONSE_SECONDS = 12  # trials nearer than this leak into each other's estimates
_SHORT_QUANTILE = 0.1


@dataclass(frozen=True)
class BlockDecision:
    """What was decided for the whole study. `kind` is "named", "labels", "time" or "none"."""

    kind: str
    statement: str

    @property
    def advice(self) -> str:
        """Words to add to a refusal that may come from blocks which were found, not named."""
        if self.kind in ("labels", "time"):
            return f" {self.statement} If the rows are independent trials, set blocks = false."
        return ""


def assign_blocks(subjects: Sequence[Subject], target: Target, settings: StudyFile) -> BlockDecision:
    """Set each subject's `block`, or leave each row as a block of its own."""
    # The rows of a cohort are in no order of time, but those of one person are alike.
    is_cohort = all(len(set(subject.labels.get("people", ()))) > 1 for subject in subjects)
    if settings.blocks or (is_cohort and settings.blocks is None and not settings.average):
        role, whose = ("blocks", f"where '{settings.blocks}' is") if settings.blocks else ("people", "of")
        for subject in subjects:
            subject.block = _named_blocks(subject, subject.labels[role], whose)
        if not settings.blocks:
            return BlockDecision("named", "Each person's rows are a block, which stays whole.")
        return BlockDecision("named", f"The column '{settings.blocks}' names blocks, which stay whole.")
    if settings.blocks is False:
        return BlockDecision("none", "Rows count as separate trials, as the study file says.")
    in_time = [subject for subject in subjects if _shows_time(subject, target)]
    if not in_time:
        return BlockDecision("none", "Rows count as separate trials, since they are sorted, or each sums up others.")
    decision = _find_blocks(in_time, target)
    for subject in in_time:
        if "folds" in subject.labels:
            _check_folds(subject, decision.kind)
    return decision


def _named_blocks(subject: Subject, names: np.ndarray, whose: str) -> np.ndarray:
    blocks = codes(names)
    folds = subject.labels.get("folds", subject.runs)
    if is_split(blocks, folds).any():  # blocks are often numbered afresh in each run
        blocks = codes(subject.runs, blocks)
    if (split := is_split(blocks, folds)).any():
        raise ValueError(
            f"Subject {subject.id}: {subject.table_file}: the rows {whose} '{names[split][0]}' are in "
            "more than one fold, but a block must stay in one. If the rows are independent trials, set blocks = false."
        )
    return blocks


def _shows_time(subject: Subject, target: Target) -> bool:
    """Whether the rows' order can be time's, which it is not in a sorted table. An average has its first's place."""
    if subject.merged:
        return False
    if subject.onsets is not None:
        return True
    if target.is_nominal:
        n_stretches = 1 + np.count_nonzero(np.diff(subject.y))
        return bool(n_stretches >= 2 * len(np.unique(subject.y)))
    steps = np.diff(target.as_columns(subject.y), axis=0)
    return bool(((steps < 0).any(axis=0) & (steps > 0).any(axis=0)).all())


def _find_blocks(subjects: Sequence[Subject], target: Target) -> BlockDecision:
    change = _change(subjects, [subject.in_time for subject in subjects], target)
    measured = f"From row to row, '{target.column}' changes {change:.2f} times as much as in a random order."
    if change > _MOST_CHANGE:
        return BlockDecision("none", f"{measured} That is over {_MOST_CHANGE}, so rows count as separate trials.")
    for subject in subjects:
        subject.block = _stretches(subject, subject.y, subject.cells)
    block_starts = [subject.in_time[first_rows(subject.block[subject.in_time])] for subject in subjects]
    if _is_categorical(subjects, target) or _change(subjects, block_starts, target) > _MOST_CHANGE:
        return BlockDecision("labels", f"{measured} So the labels come in blocks, which stay whole.")
    memory = 1 / max(change, 1e-9)  # in rows, since `change` is 1 less the autocorrelation
    for subject in subjects:
        subject.block = stretches_of_time(subject, _MEMORIES_PER_STRETCH * memory)
    return BlockDecision("time", f"{measured} It changes slowly, so stretches of time are blocks, which stay whole.")


def _is_categorical(subjects: Sequence[Subject], target: Target) -> bool:
    """Tables often list like items together, so their likeness counts only where onsets prove the order."""
    return bool(target.classes) or (target.is_nominal and subjects[0].onsets is None)


def _change(subjects: Sequence[Subject], rows: Sequence[np.ndarray], target: Target) -> float:
    """Von Neumann's ratio: the squared steps between these rows, over their mean in shuffles within runs.

    Of several responses, it is that of the one which changes least.
    """
    is_categorical, sums, n_steps = _is_categorical(subjects, target), [], 0
    for subject, in_time in zip(subjects, rows, strict=True):
        y, runs = subject.y[in_time], subject.runs[in_time]
        # With a column for each class, every change of class is a step of one size.
        values = target.as_columns(y) if is_categorical else target.standardised(y)
        axis = None if is_categorical else 0
        for run in np.split(values, np.flatnonzero(runs[1:] != runs[:-1]) + 1):
            sums.append([np.sum(np.diff(run, axis=0) ** 2, axis), 2 * np.sum((run - run.mean(axis=0)) ** 2, axis)])
            n_steps += len(run) - 1
    observed, expected = np.reshape(np.sum(sums, axis=0), (2, -1))
    if not n_steps:
        return 1.0
    return float(np.divide(observed, expected, np.zeros(len(observed)), where=observed > 0).min())


def _stretches(subject: Subject, *columns: np.ndarray) -> np.ndarray:
    """Number the stretches of rows over which none of the columns changes, in order of time."""
    values = codes(*columns)[subject.in_time]
    stretch = np.empty(len(values), np.int64)
    stretch[subject.in_time] = np.cumsum(np.diff(values, prepend=values[0]) != 0)
    return stretch


def stretches_of_time(subject: Subject, length: float) -> np.ndarray:
    """Cut each run or fold evenly into stretches of at least `length` rows, or shorter if they would be too few."""
    segment = _stretches(subject, subject.cells)
    sizes = np.bincount(segment)
    n_cuts = np.maximum(sizes // length, math.ceil(_FEWEST_STRETCHES / len(sizes)))
    position = np.argsort(subject.in_time) - (np.cumsum(sizes) - sizes)[segment]
    return codes(segment, position * n_cuts[segment] // sizes[segment])


def _check_folds(subject: Subject, kind: str) -> None:
    """Refuse a column of folds that would test rows on models trained on their neighbours."""
    runs, folds = subject.runs[subject.in_time], subject.labels["folds"][subject.in_time]
    parted = (runs[1:] == runs[:-1]) & (folds[1:] != folds[:-1])
    if kind == "labels":
        # Two blocks of one label may meet at the edge of a fold, so a cut alone proves nothing.
        uncut = np.bincount(_stretches(subject, subject.y, subject.runs))
        leaks = np.median(np.bincount(subject.block)) < np.quantile(uncut, _SHORT_QUANTILE, method="lower")
        fault = "the labels come in blocks, and the folds split them"
    elif kind == "time":
        leaks = parted.mean() > _MOST_NEIGHBOURS_PARTED
        fault = "the target changes slowly, and the folds part rows from their neighbours"
    elif subject.onsets is not None:
        overlapping = np.diff(subject.onsets[subject.in_time]) < _RESPONSE_SECONDS
        leaks = np.mean(parted & overlapping) > _MOST_NEIGHBOURS_PARTED
        fault = "the trials' responses overlap, and the folds part trials from their neighbours"
    else:
        return
    if leaks:
        raise ValueError(
            f"Subject {subject.id}: {subject.table_file}: {fault}. Neighbours share noise, so the test score would be "
            "inflated. Make folds of whole runs, blocks or long stretches or, if the rows are independent trials, "
            "set blocks = false."
        )
