"""Running a job, or all the jobs of a stub."""

import contextlib
import functools
import json
import warnings
from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any

from soslasso.formats.atomic import atomic_file, atomic_folder, check_writable
from soslasso.resampling.executors.threads import parallel_map
from soslasso.runtime.progress import progress
from soslasso.wisc.documents import is_yaml
from soslasso.wisc.locating import LOCATIONS, locate_files, with_paths
from soslasso.wisc.parameters import MODEL_KEYS, Job
from soslasso.wisc.penalty import count_models, penalties_of
from soslasso.wisc.result_files import write_results
from soslasso.wisc.results import record_of
from soslasso.wisc.solving import solve_job
from soslasso.wisc.stubs import read_params
from soslasso.wisc.subjects import FilteredSubject, load_subjects

_PARAMS = "params.json"


def _warn_about(job: Job) -> None:
    is_scaled = job.normalize_data != "none" or (job.is_similarity and job.normalize_target != "none")
    cautions = {
        "normalize_wrt is all_examples, so test rows help to scale the data: err1 is not fully held out.": (
            job.normalize_wrt == "all_examples" and is_scaled and any(job.cvholdout)
        ),
        "normalize_target has no effect: the classes are always coded -1 and +1.": (
            job.normalize_target != "none" and not job.is_similarity
        ),
        "Without tau the similarities are not embedded: each of their columns is a response.": (
            job.target_type == "similarity" and not job.tau
        ),
        "RandomSeed has no effect without PermutationTest.": not job.permutationtest and any(job.randomseed),
        "cvholdout names the final holdout, so that model has no test rows.": (
            job.finalholdout and job.finalholdout in job.cvholdout
        ),
    }
    for caution, applies in cautions.items():
        if applies:
            warnings.warn(caution, stacklevel=3)


def _check_outputs(out: Path, files: list[Path], is_sweep: bool, overwrite: bool) -> None:
    params = [file.with_name(_PARAMS) for file in files] if is_sweep else []
    for file in files + params:
        if file.exists() and not overwrite:
            raise FileExistsError(f"{file} exists already. Choose another folder, or pass --overwrite.")
        check_writable(file.parent)
    # A script that gathers the numbered folders would mix another sweep's results with these.
    for file in sorted(set(out.glob("*/results.*")) - set(files)):
        if is_sweep and file.parent.name.isdigit() and file.suffix in (".mat", ".json"):
            raise FileExistsError(f"{file} is from another sweep. Delete that sweep's jobs, or choose another folder.")


def _write_json(file: Path, value: dict[str, Any]) -> None:
    file.write_text(json.dumps(value, indent=4, default=str) + "\n", "utf-8")  # YAML reads some text as dates


def run(
    path: str | PathLike[str],
    out: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    n_jobs: int | None = -1,
    tol: float = 1e-6,
    as_documented: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Run a WISC_MVPA job, and save its results as the toolbox would.

    Parameters
    ----------
    path : path-like
        A `params.json`, or a `stub.yaml`, whose jobs each get a numbered folder with their `params.json`.
    out : path-like
        The folder for `results.mat` or `results.json`. Other files in it are left alone.
    data : path-like, optional
        A folder in which to look for the job's files first, by their paths or their bare names.
    n_jobs : int, optional
        How many models to fit at once; by default, one per core.
    tol : float
        The duality gap to reach, relative to the objective.
    as_documented : bool
        Weigh the L1 norm by lamL1, not by lamSOS * lamL1 as the toolbox's solver does. See `convert_penalty`.
    overwrite : bool
        Replace results that are there already.

    Returns
    -------
    list of Path
        Each job's results, for `read_results`.
    """
    path, out = Path(path), Path(out)
    jobs, params = map(list, zip(*read_params(path), strict=True))
    paths = locate_files(jobs, path, data)
    penalties = [penalties_of(job, as_documented) for job in jobs]
    is_sweep = len(jobs) > 1 or is_yaml(path)
    n_digits = len(str(len(jobs) - 1))
    folders = [out / str(number).zfill(n_digits) for number in range(len(jobs))] if is_sweep else [out]
    files = [folder / f"results.{job.saveresultsas}" for folder, job in zip(folders, jobs, strict=True)]
    _check_outputs(out, files, is_sweep, overwrite)
    alike = defaultdict(list)  # jobs on the same rows and columns, which are read once
    for number, job in enumerate(jobs):
        _warn_about(job)
        alike[job.model_dump_json(exclude=MODEL_KEYS)].append(number)

    def run_job(subjects: list[FilteredSubject], workers: int | None, number: int) -> bool:
        """Fit and save a job, and say whether its models converged."""
        job, file = jobs[number], files[number]
        fits = solve_job(with_paths(job, paths), subjects, penalties[number], tol, workers)
        names = [file.name, _PARAMS] if is_sweep else [file.name]
        with atomic_folder(file.parent, replaces=names if overwrite else ()) as new:
            write_results(new / file.name, [record_of(job, subjects[fit.task], fit) for fit in fits])
            if is_sweep:
                _write_json(new / _PARAMS, params[number])
        if is_sweep and number == 0:
            with atomic_file(out / LOCATIONS) as partial:
                _write_json(partial, paths)
        return all(fit.model.converged for fit in fits)

    def run_alike(numbers: list[int]) -> list[bool]:
        first = numbers[0]
        subjects = load_subjects(with_paths(jobs[first], paths))
        # The cores go to whichever there are more of: jobs, or models in a job.
        if len(numbers) > count_models(jobs[first], len(penalties[first])):
            return parallel_map(functools.partial(run_job, subjects, 1), numbers, n_jobs)
        return [run_job(subjects, n_jobs, number) for number in numbers]

    unconverged = []
    with progress("Jobs", len(jobs)) if len(alike) > 1 else contextlib.nullcontext(lambda _: None) as advance:
        for numbers in alike.values():
            converged = run_alike(numbers)
            unconverged += [files[number] for number, done in zip(numbers, converged, strict=True) if not done]
            advance(len(numbers))
    if unconverged:
        from sklearn.exceptions import ConvergenceWarning

        message = f"Models fell short of tol in {len(unconverged)} jobs; see `converged` and `gap` in {unconverged[0]}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return files
