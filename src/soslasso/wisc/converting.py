"""From a job or a stub to a study."""

import re
import textwrap
import warnings
from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from soslasso.formats.atomic import atomic_file, atomic_folder, check_folder
from soslasso.formats.tsv import write_table
from soslasso.study.reading.images import front_of_brain
from soslasso.study.schema import parse_settings
from soslasso.study.statistics.folds import FEWEST_FOLDS
from soslasso.wisc import similarity_study
from soslasso.wisc.locating import locate_files, with_paths
from soslasso.wisc.parameters import MODEL_KEYS, Job
from soslasso.wisc.penalty import SetLayout, penalties_of
from soslasso.wisc.stubs import read_jobs
from soslasso.wisc.subjects import FilteredSubject, load_subjects, targets_by_seed

# One study covers all the jobs that differ only in these.
_TUNING_KEYS = MODEL_KEYS | {"finalholdout", "saveresultsas"}
_MOST_RATIOS = 10
_AFNI_VIEWS = {"orig", "acpc", "tlrc"}


def _group(jobs: list[Job]) -> list[list[Job]]:
    groups = defaultdict(list)
    for job in jobs:
        # The others took a job per subject, but subjects do not interact under them.
        data = job.data if job.regularization == "soslasso" else [str(Path(file).parent) for file in job.data]
        groups[job.model_dump_json(exclude={"data", *_TUNING_KEYS}), frozenset(data)].append(job)
    return list(groups.values())


def _merge(jobs: list[Job]) -> Job:
    """A job for all of their subjects and seeds. Several final holdouts become 0, which drops only fold 0."""
    finals = {job.finalholdout for job in jobs}
    return jobs[0].model_copy(
        update={
            "data": list(dict.fromkeys(file for job in jobs for file in job.data)),
            "randomseed": sorted({seed for job in jobs for seed in job.seeds}),
            "finalholdout": finals.pop() if len(finals) == 1 else 0,
        }
    )


def _from(folder: Path, file: str) -> str:
    path = Path(file)
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _sets(layout: SetLayout, job: Job, folder: Path) -> dict[str, Any]:
    if layout.shape == "sosgroups":
        return {"file": _from(folder, job.sosgroups[0])}
    return {key: [value] if isinstance(value, tuple) else value for key, value in layout._asdict().items()}


def _classifier_keys(
    jobs: list[Job], folder: Path, as_documented: bool
) -> tuple[dict[str, Any], dict[str, Any], str | None]:
    """The penalty; its old values, converted; and any reason why those cannot be kept."""
    job = jobs[0]
    penalties = [penalty for each in jobs for penalty in penalties_of(each, as_documented)]
    layouts = dict.fromkeys(penalty.layout for penalty in penalties if penalty.layout.shape != "unitary")
    model: dict[str, Any] = {"penalty": "ridge" if job.regularization == "ridge" else "lasso"}
    values = {"alphas": sorted({float(f"{penalty.alpha:.12g}") for penalty in penalties})}
    if layouts:
        model = {"penalty": "sos", "sets": [_sets(layout, job, folder) for layout in layouts]}
        values["l1_ratio"] = sorted({float(f"{penalty.l1_ratio:.12g}") for penalty in penalties})
    too_many = len(values.get("l1_ratio", ())) > _MOST_RATIOS
    return model, values, "they give too many ratios to cross with the alphas" if too_many else None


def _model(
    job: Job, model: dict[str, Any], values: dict[str, Any], obstacle: str | None, notes: list[str]
) -> dict[str, Any]:
    obstacles = {
        "Hyperband's were random draws": job.searchwithhyperband,
        obstacle: obstacle is not None,
        "a study has no 2norm scaling": job.normalize_data == "2norm",
        "a study takes no zero penalty": values["alphas"][0] == 0,
    }
    if reason := next((reason for reason, applies in obstacles.items() if applies), None):
        notes.append(f"The old penalty values are not kept, since {reason}. The study tunes on its default grid.")
    else:
        model |= values
        notes.append(
            f"The old penalty values are converted to {' and '.join(values)}; every combination is tried. "
            "Delete them to tune on the default grid, which adapts to the data."
        )
    if job.normalize_data in ("none", "center"):
        model["standardize"] = False
    if not job.bias:
        notes.append("Unlike the job, the study fits an intercept. Set fit_intercept = false to do without.")
    return model


def _runs(subject: FilteredSubject) -> np.ndarray | None:
    runs = subject.record.get("runindex")
    if isinstance(runs, np.ndarray) and runs.dtype.kind in "iuf" and runs.size == len(subject.rows):
        return runs.ravel() if np.isfinite(runs).all() else None
    return None


def _has_afni_axes(subjects: list[FilteredSubject], notes: list[str]) -> bool:
    """The toolbox records no axes. The brain's shape usually shows them, and failing that the space's name."""
    places = [s.coords["xyz"][s.columns].astype(float) for s in subjects if "xyz" in s.coords]
    if not (places := [xyz for xyz in places if xyz.shape[1] == 3 and np.ptp(xyz, axis=0).all()]):
        return False
    name, front = subjects[0].coords["orientation"], front_of_brain(np.vstack(places))
    afni = front < 0 if front else name.lower().lstrip("+") in _AFNI_VIEWS
    axes = "+x to the left and +y to the back" if afni else "+x to the right and +y in front"
    evidence = "the shape of the brain" if front else f"their name, {name!r}"
    notes.append(
        f"The coordinates are taken to have {axes}, going by {evidence}. If that is wrong, the maps "
        f"are mirrored: set each afni_axes to {str(not afni).lower()}."
    )
    if not front:
        warnings.warn(notes[-1], stacklevel=4)
    return afni


def _write_subject(
    subject: FilteredSubject, target: dict[str, Any], name: str, has_runs: bool, files: Path
) -> dict[str, str]:
    """Write what the study needs from the metadata, and return the names of the files."""
    written = {"samples": f"{name}_samples.tsv"}
    columns = target | {"fold": subject.folds, "include": subject.rows.astype(int)}
    if has_runs:
        columns["run"] = _runs(subject)
    write_table(files / written["samples"], columns)
    arrays = {"coordinates": subject.coords.get("xyz"), "mask": None if subject.columns.all() else subject.columns}
    for key, array in arrays.items():
        if array is not None:
            written[key] = f"{name}_{key}.npy"
            np.save(files / written[key], array)
    return written


def _study(jobs: list[Job], file: Path, files: Path, as_documented: bool) -> str:
    """Fill the folder `files`, and return the text of the study file."""
    job = _merge(jobs)
    subjects = load_subjects(job)
    targets_by_seed(job, subjects)  # checks the permutation file
    folds = np.unique(np.concatenate([subject.folds[subject.rows] for subject in subjects]))
    if len(folds) < FEWEST_FOLDS:
        raise ValueError(f"cvscheme {job.cvscheme} leaves {len(folds)} folds, but a study needs {FEWEST_FOLDS}.")
    notes = ["Each fold is the test set in turn, with tuning on the others."]
    if job.is_similarity:
        study, targets = similarity_study.target_keys(job, subjects, files, _files_of(file).name, notes)
        penalty = similarity_study.model_keys(jobs, subjects)
    else:
        notes.append("The two classes weigh equally.")
        study, labels = {"target": "label", "positive": job.target_label}, (job.target_label, f"not {job.target_label}")
        targets = [{"label": np.where(subject.target.values, *labels)} for subject in subjects]
        penalty = _classifier_keys(jobs, file.parent, as_documented)
    if job.finalholdout:
        notes.append(f"Fold {job.finalholdout}, the final holdout, is left out by the 'include' column.")
    if 0 in folds:
        notes.append("The rows whose cvind is 0 form a fold like any other. To drop them, set their 'include' to 0.")
    elif not job.finalholdout and any((subject.folds == 0).any() for subject in subjects):
        notes.append("The rows whose cvind is 0 are left out by the 'include' column, as under finalholdout 0.")
    study |= {"folds": "fold", "include": "include"}
    if has_runs := all(_runs(subject) is not None for subject in subjects):
        study["runs"] = "run"
    elif not job.is_similarity:
        notes.append("Before a permutation test, add each row's scanner run to the samples, and name it in 'runs'.")
    afni_axes = _has_afni_axes(subjects, notes)
    study["model"] = _model(job, *penalty, notes)
    if job.permutationtest and job.permutationindex:
        source = {"file": _from(file.parent, job.permutationindex), "variable": job.perm_varname}
        study["permutations"] = {"maps": len(set(job.seeds) - {0}), **source}
    study["subjects"] = []
    for subject, target in zip(subjects, targets, strict=True):
        name = re.sub(r"^\W|[^\w.+-]", "_", Path(subject.file).stem)[:100]
        entry: dict[str, Any] = {"id": name, "matrix": _from(file.parent, subject.file)}
        if job.data_varname:
            entry["matrix_variable"] = job.data_varname
        if "permutations" in study:
            entry["permutation_id"] = subject.id
        if "xyz" in subject.coords:
            entry["afni_axes"] = afni_axes
        written = _write_subject(subject, target, name, has_runs, files)
        study["subjects"].append(entry | {key: f"{_files_of(file).name}/{n}" for key, n in written.items()})
    parse_settings(study, "The converted study")
    lines = [line for note in notes for line in textwrap.wrap(note, 100, subsequent_indent="  ")]
    return "".join(f"# {line}\n" for line in ["Converted from WISC_MVPA.", *lines]) + "\n" + tomli_w.dumps(study)


def _files_of(study: Path) -> Path:
    return study.with_name(f"{study.stem}_files")


def convert(
    path: str | PathLike[str],
    out: str | PathLike[str] = ".",
    *,
    data: str | PathLike[str] | None = None,
    as_documented: bool = False,
) -> list[Path]:
    """Turn a WISC_MVPA `stub.yaml` or `params.json` into a `study.toml`.

    The study reads the old matrices where they are. Labels, folds, filters and coordinates come out of the
    metadata into a folder beside it. Nothing that exists is replaced.

    Parameters
    ----------
    path : path-like
    out : path-like
        A folder, or the name of the .toml file.
    data, as_documented
        As for `run`.

    Returns
    -------
    list of Path
        The study file. A stub that expands over more than tuning (targets, say) gives several, numbered.
    """
    path, out = Path(path), Path(out).absolute()
    jobs = read_jobs(path)
    paths = locate_files(jobs, path, data)
    groups = _group([with_paths(job, paths) for job in jobs])
    file = out if out.suffix == ".toml" else out / "study.toml"
    files = [file] if len(groups) == 1 else [file.with_stem(f"{file.stem}_{n}") for n in range(len(groups))]
    for file in files:
        if file.exists():
            raise FileExistsError(f"{file} exists already. Remove it, or choose another place with --out.")
        check_folder(_files_of(file))
    for group, file in zip(groups, files, strict=True):
        with atomic_file(file) as partial, atomic_folder(_files_of(file)) as folder:
            partial.write_text(_study(group, file, folder, as_documented), encoding="utf-8")
    return files
