"""What [bids] stands for: an entry under [[subjects]] for each subject, with its paths found."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from soslasso.formats.labels import listing
from soslasso.study.reading.bids import entities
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
        lacking = [
            name for name in (subjects if section.subjects else dataset.raw_subjects) if name not in self.subjects
        ]
        if section.subjects and lacking:
            raise ValueError(
                f"Subject sub-{lacking[0]}: {dataset.subjects[lacking[0]]} has none of the runs that [bids] asks for."
            )
        lacking = [name for name in lacking if self._raw_runs(name)]
        self._notes = [f"Subjects left out for having no preprocessed run: {listing(lacking)}."] * bool(lacking)
        self.source = generator(dataset.derivatives)

    def _check_exclusions(self, runs: list[BidsFile]) -> None:
        """Refuse a pattern that names nothing, since the run that it meant would stay in."""
        everyone = {plain(name) for name in (*self.dataset.subjects, *self.dataset.raw_subjects)}
        others = everyone - {plain(run.fields.get("subject")) for run in runs}
        for pattern in self._section.exclude or ():
            if entities(pattern).get("sub") not in others and not any(run.is_named(pattern) for run in runs):
                raw = (
                    file
                    for name in self.dataset.raw_subjects
                    for files in self.dataset.raw(name).values()
                    for file in files
                )
                if not any(file.is_named(pattern) for file in raw):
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
        derived, events = self.dataset.derived(subject), self.dataset.raw(subject)["events"]
        versions = list(filter(self._is_wanted, derived["bold"]))
        images = [file for file in versions if file.space == self.space]
        runs = {file.run: file for file in reversed(images)}
        if elsewhere := [file for file in versions if file.run not in runs]:
            raise ValueError(f"{elsewhere[0].path} has no version in the space {self.space}. {_EXCLUDE}")
        ordered = [file for file in images if runs[file.run] is file]
        if twins := [file for file in images if "hemi" not in file.fields and runs[file.run] is not file]:
            raise ValueError(f"{twins[0].path} and {runs[twins[0].run].path} are the same run. Remove one.")

        def each(files: list[BidsFile], kind: str, place: Callable[[BidsFile], Path]) -> list[Path]:
            found = [applicable(run, files, kind) for run in ordered]
            if None in found:
                run = ordered[found.index(None)]
                raise FileNotFoundError(f"{run.path} has no {kind} file in {place(run)}. {_EXCLUDE}")
            return list(dict.fromkeys(file.path for file in found if file))

        entry: dict[str, Any] = {"events": each(events, "events", lambda _: self.dataset.root)}
        # A run's confounds and mask are its own, and never inherited.
        beside = {kind: [file for file in derived[kind] if file.run in runs] for kind in ("confounds", "mask")}
        entry["confounds"] = each(beside["confounds"], "confounds", lambda run: run.path.parent)
        if "hemi" in ordered[0].fields:
            for side, mark in (("left", "L"), ("right", "R")):
                entry[side] = each(
                    [file for file in images if file.fields.get("hemi") == mark],
                    f"hemi-{mark}",
                    lambda run: run.path.parent,
                )
        else:
            entry["images"] = [run.path for run in ordered]
            if ordered[0].is_volume:
                masks = [file for file in beside["mask"] if _grid(file) == _grid(ordered[0])]
                entry["masks"] = each(masks, "brain mask", lambda run: run.path.parent) if masks else []
        lost = {
            file.run: file.path.name
            for file in self._raw_runs(subject)
            if not any(file.run <= run or run <= file.run for run in runs)
        }
        entry["notes"] = [f"Runs left out for having no preprocessed image: {listing(list(lost.values()))}."] * bool(
            lost
        )
        entry["notes"] += self._notes
        return entry


def _grid(file: BidsFile) -> list[str]:
    return [part for part in file.space.split(":") if not part.startswith(("desc-", "echo-", "part-"))]
