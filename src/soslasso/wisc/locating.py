"""A job's files, and the subject that each belongs to."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from soslasso.wisc.parameters import Job

_CONVERSION = re.compile(r"(.*?)%(\d{0,4})([dius])(.*)", re.DOTALL)


def subject_id(file: str, id_format: str) -> str:
    """Read the id from a file's name, as MATLAB's `sscanf` would."""
    parts = _CONVERSION.fullmatch(id_format.removesuffix(".mat"))
    if parts is None or "%" in parts[1] + parts[4].replace("%*", ""):
        raise ValueError(f"subject_id_fmt {id_format!r} must hold one %d or %s, as in 's%02d.mat'.")
    before, width, kind, after = parts.groups()
    # With nothing after it, a width only pads: 's%02d' must not take s100 for subject 10.
    repeat = f"{{1,{int(width)}}}" if int(width or 0) and after else "+"
    name = PureWindowsPath(file).stem
    found = re.match(re.escape(before) + (rf"(\S{repeat})" if kind == "s" else rf"([0-9]{repeat})"), name)
    if found is None:
        raise ValueError(f"subject_id_fmt {id_format!r} finds no subject id in the name of {file}.")
    return found[1].removesuffix(after) if kind == "s" else str(int(found[1]))


@dataclass(frozen=True)
class Locator:
    """Finds the files that a job names: from its folder, or else by bare name in the places given."""

    job_file: Path
    data_folder: Path | None

    def _find(self, name: str) -> Path | None:
        folder, path = self.job_file.absolute().parent, Path(name.replace("\\", "/"))
        places = [folder / path]
        if path.name == name:  # the job expander copies common files there, and drops their folders
            places.append(folder.parent / "shared" / name)
        if self.data_folder is not None:
            places[:0] = [self.data_folder / path, self.data_folder / path.name]
        return next((place.absolute() for place in places if place.is_file()), None)

    def resolve(self, job: Job) -> Job:
        """The job with absolute paths, all of which exist."""
        single = {"metadata": job.metadata}
        if job.permutationtest and job.permutationindex:
            single["permutationindex"] = job.permutationindex
        several = {"data": job.data, "sosgroups": job.sosgroups if job.regularization == "soslasso" else []}
        found = {name: self._find(name) for name in (*single.values(), *job.data, *several["sosgroups"])}
        if missing := [name for name, path in found.items() if path is None]:
            raise FileNotFoundError(
                f"{self.job_file} is valid, but {len(missing)} of its {len(found)} files are missing: "
                f"{', '.join(missing[:3])}{' and others' * (len(missing) > 3)}. Paths start from the "
                "job's folder; if the files are elsewhere, name their folder with --data."
            )
        paths = {key: str(found[name]) for key, name in single.items()}
        return job.model_copy(update=paths | {key: [str(found[n]) for n in names] for key, names in several.items()})
