"""A job's files, and the subject that each belongs to."""

import re
from os import PathLike
from pathlib import Path, PureWindowsPath

from soslasso.formats.labels import listing
from soslasso.wisc.documents import read_document
from soslasso.wisc.parameters import Job

# A sweep's jobs name their files as the stub did. This file, beside their folders, says where those were found.
LOCATIONS = "soslasso_locations.json"
_MAX_LOCATIONS_BYTES = 2**26
_CONVERSION = re.compile(r"(.*?)%(\d{0,4})([dius])(.*)", re.DOTALL)


def subject_id(file: str, id_format: str) -> str:
    """Read the id from a file's name, as MATLAB's `sscanf` would."""
    parts = _CONVERSION.fullmatch(id_format.removesuffix(".mat"))
    if parts is None or "%" in parts[1] + parts[4].replace("%*", ""):
        raise ValueError(f"subject_id_fmt {id_format!r} must hold one %d or %s, as in 's%02d.mat'.")
    before, width, kind, after = parts.groups()
    # With nothing after it, a width only pads: 's%02d' must not take s100 for subject 10.
    repeat = f"{{1,{int(width)}}}" if int(width or 0) and after else "+"
    character = r"\S" if kind == "s" else "[0-9]"
    found = re.match(f"{re.escape(before)}({character}{repeat})", PureWindowsPath(file).stem)
    if found is None:
        raise ValueError(f"subject_id_fmt {id_format!r} finds no subject id in the name of {file}.")
    return found[1].removesuffix(after) if kind == "s" else str(int(found[1]))


def _noted_places(sweep: Path) -> dict[str, str]:
    noted = read_document(sweep / LOCATIONS, _MAX_LOCATIONS_BYTES) if (sweep / LOCATIONS).is_file() else {}
    return noted if isinstance(noted, dict) else {}


def locate_files(jobs: list[Job], job_file: Path, data_folder: str | PathLike[str] | None) -> dict[str, str]:
    """From each file name in the jobs to its absolute path."""
    folder = job_file.absolute().parent
    noted = _noted_places(folder.parent) if folder.name.isdigit() else {}
    names = dict.fromkeys(name for job in jobs for name in job.files)
    found = {}
    for name in names:
        path = Path(name.replace("\\", "/"))
        places = [] if data_folder is None else [Path(data_folder, path), Path(data_folder, path.name)]
        places.append(folder / path)
        if path.name == name:  # the job expander copies common files there, and drops their folders
            places.append(folder.parent / "shared" / name)
        if name in noted:
            places.append(Path(str(noted[name])))
        if place := next(filter(Path.is_file, places), None):
            found[name] = str(place.absolute())
    if missing := [name for name in names if name not in found]:
        raise FileNotFoundError(
            f"{job_file} is valid, but {len(missing)} of its {len(names)} files are missing: {listing(missing, 3)}. "
            "Paths start from the job's folder; if the files are elsewhere, name their folder with --data."
        )
    return found


def with_paths(job: Job, paths: dict[str, str]) -> Job:
    """The job with its files' names replaced by where `locate_files` found them."""
    update = {
        "metadata": paths[job.metadata],
        "data": [paths[name] for name in job.data],
        "permutationindex": paths.get(job.permutationindex or ""),
        "sosgroups": [paths[name] for name in job.sosgroups if name in paths],
    }
    return job.model_copy(update=update)
