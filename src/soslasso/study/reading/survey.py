"""What a BIDS data set offers a study, found from its names and events alone."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from soslasso.study.grouping import Vocabulary
from soslasso.study.reading.derivatives import Dataset, applicable, choose_space, distinct, is_derivative
from soslasso.study.reading.tables import read_with_points
from soslasso.study.schema import TablesSection

# The spaces that subjects share, by how little else a study of them needs.
_PREFERRED = ("MNI152NLin2009cAsym", "MNI", "fsaverage5", "fsLR", "fsaverage")
_SUBJECTS_READ = 5  # for their events


@dataclass(frozen=True)
class Survey:
    """`task` and `space` are suggestions. The events are those of that task, in the first few subjects."""

    root: Path
    derivatives: Path
    subjects: list[str]
    sessions: list[str]
    tasks: list[str]
    task: str
    spaces: list[str]
    space: str
    needs_mesh: bool
    columns: list[str]
    labels: list[str]  # the target's values


def _preference(space: str) -> tuple[int, bool]:
    rank = next((rank for rank, start in enumerate(_PREFERRED) if space.startswith(start)), len(_PREFERRED))
    return rank, "desc-" in space


def survey(folder: Path, derivatives: Path | None, target: str, task: str | None, space: str | None) -> Survey:
    """`folder` is the raw data set, or a derivative inside it."""
    if derivatives is None and is_derivative(folder):
        tops = [parent.parent for parent in (folder, *folder.parents) if parent.name == "derivatives"]
        if not tops:
            raise ValueError(
                f"{folder} holds preprocessed runs, but their events are in the raw data set. Give that to --bids, and "
                "this folder to --derivatives."
            )
        folder, derivatives = tops[0], folder
    try:
        dataset = Dataset(folder, derivatives)
        runs = dataset.preprocessed(dataset.subjects)
        tasks = Counter(run.fields["task"] for run in runs)
        if task and task not in tasks:
            raise ValueError(f"There is no task {task!r}. The preprocessed runs have {', '.join(distinct(tasks))}.")
        with_events = [name for name, _ in tasks.most_common() if _events(dataset, name)]
        task = task or next(iter(with_events), tasks.most_common(1)[0][0])
        if task not in with_events:
            raise ValueError(f"{folder} has no events for the task {task}, such as sub-01_task-{task}_events.tsv.")
        runs = [run for run in runs if run.fields["task"] == task]
        spaces = distinct(run.space for run in runs)
        space = choose_space(space, spaces) if space else min(spaces, key=_preference)
    except ValueError as error:
        raise ValueError(
            str(error)
            .replace("Set derivatives under [bids]", "Set --derivatives")
            .replace("space under [bids]", "--space")
        ) from None
    tables = [read_with_points(file, TablesSection()) for file in _events(dataset, task)]
    labels = [label for table in tables if target in table for label in table.labels(target, allow_missing=True)]
    on_surface = any(run.space == space and not run.is_volume for run in runs)
    return Survey(
        root=folder,
        derivatives=dataset.derivatives,
        subjects=distinct(run.fields["subject"] for run in runs),
        sessions=distinct(run.fields["session"] for run in runs if "session" in run.fields),
        tasks=distinct(tasks),
        task=task,
        spaces=spaces,
        space=space,
        needs_mesh=on_surface and space not in ("fsaverage5", "fsaverage:den-10k"),
        columns=list(dict.fromkeys(name for table in tables for name in table.distinct_names)),
        labels=Vocabulary(labels, keep_case=False).names,
    )


def _events(dataset: Dataset, task: str) -> list[Path]:
    """The task's events, for the first few subjects that have any."""
    found = []
    for subject in dataset.subjects:
        runs = [run for run in dataset.derived(subject)["bold"] if run.fields["task"] == task]
        files = [applicable(run, dataset.raw(subject)["events"], "events") for run in runs]
        if own := [file.path for file in files if file]:
            found.append(own)
        if len(found) == _SUBJECTS_READ:
            break
    return list(dict.fromkeys(file for own in found for file in own))
