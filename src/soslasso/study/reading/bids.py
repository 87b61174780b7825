"""What BIDS says of a file: the entities in its name, and the timing in its sidecars."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.filename_parser import splitext_addext

from soslasso.study.reading.images import Scan
from soslasso.study.schema import GlmSection

_SHORTEST_TR, _LONGEST_TR = 0.01, 30.0
_ENTITY = re.compile(r"([a-z]+)-([a-zA-Z0-9+]+)")
_SURFACE_KIND = re.compile(r"\.(func|dtseries)$")
# SPM and others put letters in front of a name.
_PREFIX = re.compile(r"^\w+(?=sub-)")


def entities(name: str) -> dict[str, str]:
    """The key-value pairs in a file's or folder's name. Numbers lose their padding, so run-01 is run-1."""
    parts = _PREFIX.sub("", name).split(".")[0].split("_")
    pairs = (match.groups() for part in parts if (match := _ENTITY.fullmatch(part)))
    return {key: str(int(value)) if value.isdigit() else value for key, value in pairs}


def space_of(file: Path) -> str | None:
    """The space that a file's name gives, unless a prefix such as SPM's w shows that it was worked on since."""
    named = entities(file.name) if file.name.startswith(("sub-", "tpl-")) else {}
    if not (space := named.get("space", named.get("tpl"))):
        return None
    if (space, named.get("den")) == ("fsaverage", "10k"):
        return "fsaverage5"
    return f"{space}:cohort-{named['cohort']}" if "cohort" in named else space


def _levels(file: Path) -> list[Path]:
    """The folders whose sidecars a file may inherit, from the top of its data set down."""
    folders = list(Path(os.path.normpath(file.absolute())).parents)  # not resolved, since DataLad's files are links
    top = 0
    for height, folder in enumerate(folders):
        if folder.name.startswith("sub-"):
            top = height + 1
        if (folder / "dataset_description.json").is_file():
            top = height
            if "derivatives" not in (folder.name, folder.parent.name):
                break
    return folders[top::-1]


def _sidecars(image: Path, events: Path) -> list[Path]:
    """The sidecars of a run, each of which overrides those before it.

    The events lead to the raw data set, whose timing holds for a derivative that does not repeat it.
    """
    own, stem = entities(image.name), _SURFACE_KIND.sub("", splitext_addext(image.name)[0])
    found = []
    for folder in [*_levels(events), *_levels(image)]:
        applicable = {}
        for file in sorted(folder.glob("*bold.json")):
            *named, suffix = file.stem.split("_")
            pairs = entities(file.name)
            if suffix == "bold" and len(named) == len(pairs) and pairs.items() <= own.items():
                applicable[file] = len(pairs)
        # BIDS allows one in a folder, but data sets with a general and a specific one are common.
        found += sorted(applicable, key=applicable.__getitem__)
    beside = image.with_name(f"{stem}.json")
    return [*found, beside] if beside.is_file() else found


def _timing(image: Path, events: Path) -> tuple[dict[str, Any], Path]:
    """A run's timing fields, and the file that says when its volumes began."""
    timing: dict[str, Any] = {}
    source = image
    for sidecar in _sidecars(image, events):
        try:
            fields = json.loads(sidecar.read_bytes())
            for key in fields.keys() & {"RepetitionTime", "StartTime", "DelayTime"}:
                timing[key] = float(fields[key])
            if "SliceTimingCorrected" in fields:
                timing["SliceTimingCorrected"] = fields["SliceTimingCorrected"] is True
            if fields.keys() & {"RepetitionTime", "VolumeTiming"}:
                timing["VolumeTiming"] = np.array(fields.get("VolumeTiming", []), float).ravel()
                source = sidecar
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"{sidecar} is not a valid BIDS sidecar ({error})") from None
    return timing, source


def volume_times(image: Scan, events: Path, glm: GlmSection) -> np.ndarray:
    """When each volume's signal was taken, on the events' clock. The study overrules the run's own files."""
    if image.n_volumes < 2:
        raise ValueError(f"{image.file} has one volume. With events, each image must be a whole run.")
    timing, source = _timing(image.file, events)
    starts = timing.get("VolumeTiming", [])
    if len(starts) and not glm.tr:
        if len(starts) != image.n_volumes or not (np.diff(starts) > 0).all():
            raise ValueError(f"{source}: VolumeTiming must be {image.n_volumes} rising times, one for each volume")
        tr = np.diff(starts).min()
    else:
        tr = glm.tr or timing.get("RepetitionTime", image.seconds_apart)
        if tr is None:
            raise ValueError(
                f"{source} has no unit of time in its header, and no BIDS sidecar gives its RepetitionTime. "
                "Set tr under [glm]."
            )
        if not (glm.tr or _SHORTEST_TR <= tr <= _LONGEST_TR):
            raise ValueError(f"{source} gives {tr:g} s between volumes. Set tr under [glm].")
        starts = tr * np.arange(image.n_volumes)
    if glm.slice_time_ref is not None:
        return starts + glm.slice_time_ref * tr
    if "StartTime" in timing:
        if not np.isfinite(timing["StartTime"]):
            raise ValueError(f"the StartTime of {image.file} is not a number. Set slice_time_ref under [glm].")
        return starts + timing["StartTime"]
    if timing.get("SliceTimingCorrected"):  # to the middle slice, which is fMRIPrep's default
        return starts + (tr - timing.get("DelayTime", 0)) / 2
    return starts
