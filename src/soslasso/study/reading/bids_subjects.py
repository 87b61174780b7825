"""What [bids] stands for: an entry under [[subjects]] for each subject, with its paths found."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from soslasso.formats.labels import listing
from soslasso.study.reading.derivatives import BidsFile, Dataset, applicable, choose_space, distinct, generator, plain
from soslasso.study.schema import BidsSection

_EXCLUDE = "Add it, or leave the run out with exclude under [bids]."


def _chosen(wanted: Sequence[str] | None, present: Sequence[str], key: str, prefix: str) -> list[str]:
    """The labels that a key names, with or without their prefix and padding."""
    chosen = []
    for name in wanted or ():
        label = name.removeprefix(f"{prefix}-")
        matches = [label] if label in present else [each for each in present if plain(each) == plain(label)]
        if len(matches) != 1:
            raise ValueError(
                f"{key} under [bids] has {name!r}, but the preprocessed runs have {listing(present, 20) or 'none'}."
            )
        chosen += matches
    return list(dict.fromkeys(chosen)) or list(present)


class BidsStudy:
    """The runs that [bids] selects."""

    def __init__(self, section: BidsSection, folder: Path) -> None:
        derivatives = section.derivatives and folder / section.derivatives.expanduser()
        self.dataset = dataset = Dataset(folder / section.root.expanduser(), derivatives)
        self._section = section
        subjects = _chosen(section.subjects, list(dataset.subjects), "subjects", "sub")
        runs = dataset.preprocessed(subjects)
        tasks = distinct(run.fields["task"] for run in runs)
        if len(tasks) > 1 and not section.task:
            raise ValueError(f"There are several tasks. Set task under [bids] to one or more of {listing(tasks, 20)}.")
        self.tasks = _chosen(section.task, tasks, "task", "task")
        sessions = distinct(run.fields["session"] for run in runs if "session" in run.fields)
        self._sessions = section.sessions and _chosen(section.sessions, sessions, "sessions", "ses")
        self._check_exclusions(runs)
        if not (runs := list(filter(self._is_wanted, runs))):
            raise ValueError("No run is left by task, sessions and exclude under [bids].")
        self.space = choose_space(section.space, distinct(run.space for run in runs))
        self.subjects = [name for name in subjects if any(map(self._is_wanted, dataset.derived(name)["bold"]))]
        if section.subjects and (absent := [name for name in subjects if name not in self.subjects]):
            folder = dataset.subjects[absent[0]]
            raise ValueError(f"Subject {folder.name}: {folder} has none of the runs that [bids] asks for.")
        unasked = () if section.subjects else dataset.raw_subjects
        self._left_out = [name for name in unasked if name not in self.subjects and self._raw_runs(name)]
        self.source = generator(dataset.derivatives)

    def _check_exclusions(self, runs: list[BidsFile]) -> None:
        """Refuse a pattern that names nothing, since the run that it meant would stay in."""
        dataset = self.dataset
        for pattern in self._section.exclude or ():
            prepared = (run for name in dataset.subjects for run in dataset.derived(name)["bold"])
            raw = (file for name in dataset.raw_subjects for files in dataset.raw(name).values() for file in files)
            if not any(file.is_named(pattern) for file in itertools.chain(runs, prepared, raw)):
                raise ValueError(f"exclude under [bids] has {pattern!r}, which names no run.")

    def _is_wanted(self, file: BidsFile) -> bool:
        return (
            file.fields["task"] in self.tasks
            and (not self._sessions or file.fields.get("session") in self._sessions)
            and not any(map(file.is_named, self._section.exclude or ()))
        )

    def _raw_runs(self, subject: str) -> list[BidsFile]:
        """A file for each run that was scanned. Many keep only the events of a raw data set."""
        raw = self.dataset.raw(subject)
        return [file for file in raw["bold"] or raw["events"] if "subject" in file.fields and self._is_wanted(file)]

    def entry(self, subject: str) -> dict[str, Any]:
        """The fields of a subject's `SubjectFiles`."""
        derived = self.dataset.derived(subject)
        versions = list(filter(self._is_wanted, derived["bold"]))
        images = [file for file in versions if file.space == self.space]
        by_run = {file.run: file for file in reversed(images)}
        runs = [file for file in images if by_run[file.run] is file]
        if elsewhere := [file for file in versions if file.run not in by_run]:
            raise ValueError(f"{elsewhere[0].path} has no version in the space {self.space}. {_EXCLUDE}")
        if twins := [file for file in images if file not in runs and "hemi" not in file.fields]:
            raise ValueError(f"{twins[0].path} and {by_run[twins[0].run].path} are the same run. Remove one.")
        # A run's confounds and mask are its own, and never inherited.
        confounds, masks = ([file for file in derived[kind] if file.run in by_run] for kind in ("confounds", "mask"))
        masks = [file for file in masks if runs[0].is_volume and _grid(file) == _grid(runs[0])]
        entry: dict[str, Any] = {
            "events": _of_each(runs, self.dataset.raw(subject)["events"], "events", self.dataset.root),
            "confounds": _of_each(runs, confounds, "confounds"),
            "masks": masks and _of_each(runs, masks, "brain mask"),
            "notes": self._notes(subject, runs),
        }
        if "hemi" not in runs[0].fields:
            return entry | {"images": [run.path for run in runs]}
        for side, mark in (("left", "L"), ("right", "R")):
            entry[side] = _of_each(runs, [file for file in images if file.fields.get("hemi") == mark], f"hemi-{mark}")
        return entry

    def _notes(self, subject: str, runs: list[BidsFile]) -> list[str]:
        notes, lost = [], {}
        for file in self._raw_runs(subject):
            if not any(file.run <= own.run or own.run <= file.run for own in runs):
                lost[file.run] = file.path.name
        if lost:
            notes.append(f"Runs left out for having no preprocessed image: {listing(list(lost.values()))}.")
        if self._left_out:
            notes.append(f"Subjects left out for having no preprocessed run: {listing(self._left_out)}.")
        return notes


def _of_each(runs: list[BidsFile], files: list[BidsFile], kind: str, folder: Path | None = None) -> list[Path]:
    """The runs' files of one kind, which should be in `folder` or else beside them."""
    found = {}
    for run in runs:
        if not (file := applicable(run, files, kind)):
            raise FileNotFoundError(f"{run.path} has no {kind} file in {folder or run.path.parent}. {_EXCLUDE}")
        found[file.path] = file
    return list(found)


def _grid(file: BidsFile) -> list[str]:
    return [part for part in file.space.split(":") if not part.startswith(("desc-", "echo-", "part-"))]
