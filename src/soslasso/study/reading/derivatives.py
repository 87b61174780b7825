"""The preprocessed runs of a BIDS data set, with their events, confounds and masks.

Names are parsed by pybids. Its index is not built, since that takes minutes for a large data set.
"""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soslasso.formats.labels import listing
from soslasso.runtime.extras import import_extra
from soslasso.runtime.text import natural_order
from soslasso.study.reading.bids import entities

# By pybids's names, the keys in file names that tell runs apart, and those that tell a run's versions apart.
_RUN = {"subject": "sub", "session": "ses", "task": "task", "acquisition": "acq", "ceagent": "ce"}
_RUN |= {"reconstruction": "rec", "direction": "dir", "run": "run"}
_VERSION = ("res", "den", "echo", "part", "desc")
_COHORT = re.compile(r"_(cohort-[a-zA-Z0-9+]+)")  # which pybids does not know
_KINDS = {
    "bold": (".nii", ".nii.gz", ".func.gii", ".dtseries.nii"),
    "mask": (".nii", ".nii.gz"),
    "events": (".tsv",),
    "timeseries": (".tsv",),
    "regressors": (".tsv",),
}
NO_SPACE = "func"  # fMRIPrep's word for a run left in its own space


def plain(label: object) -> str:
    """A label without the padding of a number."""
    return str(int(text)) if (text := str(label)).isdecimal() else text


@dataclass(frozen=True, eq=False)
class BidsFile:
    """A file, and what pybids reads in its name."""

    path: Path
    fields: dict[str, Any]

    @functools.cached_property
    def run(self) -> frozenset[tuple[str, str]]:
        """The entities that say which run it is of."""
        return frozenset((key, plain(self.fields[name])) for name, key in _RUN.items() if name in self.fields)

    @functools.cached_property
    def space(self) -> str:
        """Its version, spelt as in fMRIPrep's --output-spaces, such as MNI152NLin2009cAsym:res-2."""
        parts = [f"{key}-{self.fields[key]}" for key in _VERSION if key in self.fields]
        parts = [part for part in parts if part not in ("desc-preproc", "desc-brain")]
        return ":".join([self.fields.get("space", NO_SPACE), *_COHORT.findall(self.path.name), *parts])

    @property
    def is_volume(self) -> bool:
        return self.fields["extension"] in (".nii", ".nii.gz")

    def is_named(self, pattern: str) -> bool:
        """Whether it has all the entities of a pattern such as sub-03_run-2."""
        return entities(pattern).items() <= entities(self.path.name).items()


@functools.cache
def _parser() -> Any:
    layout = import_extra("bids.layout", "bids")
    known = [entity for name in ("bids", "derivatives") for entity in layout.Config.load(name).entities.values()]
    wanted = {*_RUN, *_VERSION, "space", "hemi", "suffix", "extension"}
    return functools.partial(layout.parse_file_entities, entities=[each for each in known if each.name in wanted])


def _parsed(paths: Iterable[Path]) -> dict[str, list[BidsFile]]:
    """By kind, the files that a study reads."""
    found = defaultdict(list)
    endings = tuple(f"_{suffix}{extension}" for suffix, extensions in _KINDS.items() for extension in extensions)
    for path in sorted(paths, key=natural_order):
        if path.name.endswith(endings) and not path.name.startswith("."):
            fields = _parser()(f"/{path.name}")
            if fields.get("desc") == "confounds":
                found["confounds"].append(BidsFile(path, fields))
            elif "task" in fields and (fields["suffix"] != "mask" or fields.get("desc") == "brain"):
                found[fields["suffix"]].append(BidsFile(path, fields))
    return found


def _subject_folders(folder: Path) -> dict[str, Path]:
    found = sorted((path for path in folder.glob("sub-*") if path.is_dir()), key=natural_order)
    return {path.name.removeprefix("sub-"): path for path in found}


def is_derivative(folder: Path) -> bool:
    """Whether a folder holds preprocessed runs."""
    return any(next(folder.glob(f"sub-*/{session}func/*_desc-confounds_*.tsv"), None) for session in ("", "ses-*/"))


def find_derivatives(root: Path) -> Path:
    """The one folder of preprocessed runs under a data set's derivatives."""
    top = root / "derivatives"
    found = [
        folder for folder in (top, *sorted(top.glob("*/")), *sorted(top.glob("*/fmriprep/"))) if is_derivative(folder)
    ]
    if len(found) != 1:
        there = f"several: {listing([folder.relative_to(top) for folder in found])}" if found else "none"
        raise ValueError(
            f"Which folder holds fMRIPrep's output? In {top} there are {there}. Set derivatives under [bids]."
        )
    return found[0]


def generator(derivatives: Path) -> str | None:
    """The name and version of the program that made a derivative, if it says."""
    try:
        description = json.loads((derivatives / "dataset_description.json").read_bytes())
        (made, *_) = description.get("GeneratedBy") or [description["PipelineDescription"]]
        return f"{made['Name']} {made.get('Version', '')}".strip()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


class Dataset:
    """A raw data set and its derivative. A subject's folders are listed when its files are first asked for."""

    def __init__(self, root: Path, derivatives: Path | None) -> None:
        for folder in filter(None, [root, derivatives]):
            if not folder.is_dir():
                raise FileNotFoundError(f"there is no folder {folder}")
        self.root, self.derivatives = root, derivatives or find_derivatives(root)
        self.raw_subjects, self.subjects = _subject_folders(root), _subject_folders(self.derivatives)
        if not self.subjects:
            raise ValueError(
                f"{self.derivatives} has no subjects' folders, such as sub-01. Set derivatives under [bids]."
            )
        self._inherited = list(root.glob("*_events.tsv"))
        self.raw, self.derived = functools.cache(self._raw), functools.cache(self._derived)

    def _raw(self, subject: str) -> dict[str, list[BidsFile]]:
        folder = self.root / f"sub-{subject}"
        levels = ("*_events.tsv", "ses-*/*_events.tsv", "func/*", "ses-*/func/*")
        return _parsed([*self._inherited, *(path for level in levels for path in folder.glob(level))])

    def _derived(self, subject: str) -> dict[str, list[BidsFile]]:
        folder = self.derivatives / f"sub-{subject}"
        return _parsed([*folder.glob("func/*"), *folder.glob("ses-*/func/*")])

    def preprocessed(self, subjects: Iterable[str]) -> list[BidsFile]:
        """Every version of their runs."""
        if runs := [file for subject in subjects for file in self.derived(subject)["bold"]]:
            return runs
        raise ValueError(f"{self.derivatives} has no preprocessed runs, such as *_desc-preproc_bold.nii.gz.")


def distinct(labels: Iterable[str]) -> list[str]:
    return sorted(set(labels), key=natural_order)


def choose_space(wanted: str | None, spaces: Sequence[str]) -> str:
    """The one version that `wanted` names. It may leave out a resolution where there is only one."""
    parts = set(wanted.casefold().split(":")) if wanted else set()
    matches = [space for space in spaces if parts == set(space.casefold().split(":"))]
    matches = matches or [space for space in spaces if parts <= set(space.casefold().split(":"))]
    if len(matches) != 1:
        problem = "The runs are in several spaces" if matches else f"No run is in the space {wanted!r}"
        raise ValueError(f"{problem}. Set space under [bids] to one of {listing(matches or spaces, 20)}.")
    return matches[0]


def applicable(run: BidsFile, files: Sequence[BidsFile], kind: str) -> BidsFile | None:
    """The most specific of the files that apply to a run, by BIDS's principle of inheritance."""
    found = sorted((file for file in files if file.run <= run.run), key=lambda file: -len(file.run))
    if len(found) > 1 and len(found[0].run) == len(found[1].run):
        raise ValueError(f"both {found[0].path} and {found[1].path} could be the {kind} of {run.path}")
    return found[0] if found else None
