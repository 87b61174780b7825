"""Data through time: the windows that are decoded one by one, and sets that span space and time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from soslasso.sets import Sets
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile

MAX_WINDOWS = 1000


class Windows(NamedTuple):
    """Where each begins, in samples from 0. Data without time have one window, one sample wide."""

    starts: tuple[int, ...] = (0,)
    width: int = 1
    n_times: int = 1

    def cut(self, X: np.ndarray, window: int) -> np.ndarray:
        """From all of a subject's features, channel by channel, those of one window."""
        if self.width == self.n_times:
            return X
        start = self.starts[window]
        return X.reshape(len(X), -1, self.n_times)[:, :, start : start + self.width].reshape(len(X), -1)

    def by_place(self, values: np.ndarray) -> np.ndarray:
        """From ... x features to ... x channels x samples."""
        return values.reshape(*values.shape[:-1], -1, self.width)

    def through_time(self, sets: Sets, duration: int) -> Sets:
        """Each set of channels, over stretches of `duration` samples that overlap by half."""
        if self.width == 1:
            return sets
        duration = min(duration, self.width)
        last = self.width - duration
        since = np.arange(self.width) - np.union1d(np.arange(0, last, max(duration // 2, 1)), last)[:, None]
        channels = sparse.csr_array((np.ones(len(sets.indices), bool), sets.indices, sets.indptr))
        members = sparse.kron(channels, sparse.csr_array((since >= 0) & (since < duration)), format="csr")
        members.eliminate_zeros()
        members.sort_indices()
        return Sets(members.indptr, members.indices, members.shape[1])


def find_windows(subjects: Sequence[Subject], settings: StudyFile) -> Windows:
    """Check that the subjects share one time axis, and lay the windows on it."""
    first, asked = subjects[0], settings.windows
    for subject in subjects:
        if subject.n_times != first.n_times:
            raise ValueError(
                f"Subject {subject.id}: {subject.file} has {subject.n_times} samples in time, but {first.file} has "
                f"{first.n_times}. A matrix through time is rows x channels x times."
            )
        if (
            subject.seconds is not None
            and first.seconds is not None
            and not np.allclose(subject.seconds, first.seconds)
        ):
            raise ValueError(
                f"Subject {subject.id}: the samples of {subject.file} are at other times than {first.file}'s."
            )
    if first.n_times == 1:
        if asked or any(entry.duration for entry in settings.model.sets):
            raise ValueError(
                f"Subject {first.id}: [windows] and a set's 'duration' need a matrix of rows x channels x times, "
                f"which {first.file} is not."
            )
        return Windows()
    if not asked:
        return Windows((0,), first.n_times, first.n_times)
    if asked.width > first.n_times:
        raise ValueError(f"The windows are {asked.width} samples wide, but {first.file} has only {first.n_times}.")
    starts = range(0, first.n_times - asked.width + 1, asked.step or asked.width)
    if len(starts) > MAX_WINDOWS:
        raise ValueError(f"There would be {len(starts):,} windows; the limit is {MAX_WINDOWS:,}. Raise 'step'.")
    return Windows(tuple(starts), asked.width, first.n_times)
