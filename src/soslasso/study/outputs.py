"""The output folder: who may write in it, and what is written."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np

from soslasso.formats.atomic import atomic_file
from soslasso.formats.tsv import write_table
from soslasso.study.analysis import ContrastFindings
from soslasso.study.maps import AXES
from soslasso.study.page import render_report
from soslasso.study.plan import Plan
from soslasso.study.reading.images import as_image
from soslasso.study.result import StudyResult

CHECKPOINTS, SUMMARY = "checkpoints", "summary.json"
# The summary is first to go and last to arrive, so a folder that has one is complete.
_FILES = ("predictions.tsv", "tuning.tsv", "clusters.tsv", "permutations.tsv", "report.html", SUMMARY)
_MAP = re.compile(
    r"(.+_(weights|stability)|group_(maps|weight|sign_agreement|(subject|stable)_count|p_corrected"
    r"|count_[pq]_approximate))\.(nii\.gz|tsv)"
)
# The record is a copy of the summary, which says whose results these are while the summary is away.
_LOCK, _STAGING, _RECORD = "lock", "staging", "results.json"


def _origin(out: Path) -> tuple[str, dict[str, int]] | None:
    """The fingerprint and the numbers of permutations of the results in a folder, if a study wrote them."""
    for file in (out / SUMMARY, out / CHECKPOINTS / _RECORD):
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            record = json.loads(file.read_text(encoding="utf-8"))
            return record["fingerprint"], {test: int(record["permutations"][test]) for test in ("maps", "accuracy")}
    return None


def check_output(out: Path, plan: Plan, overwrite: bool) -> None:
    """Refuse to replace anything but this same study's results with as many permutations or fewer."""
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out} is a file, so results cannot be written in it.")
    if not (present := _results_in(out)):
        return
    if (origin := _origin(out)) is None:
        raise FileExistsError(f"{out} already holds {present[-1].name}, which no study wrote. Choose another folder.")
    changed = origin[0] != plan.fingerprint
    fewer = any(getattr(plan.work.settings.permutations, test) < count for test, count in origin[1].items())
    if (changed or fewer) and not overwrite:
        raise FileExistsError(
            f"{out} holds the results of a study with "
            f"{'other data or settings' if changed else 'more permutations'}. Choose another folder, or "
            "replace them with --overwrite (overwrite=True in Python)."
        )


@contextlib.contextmanager
def claim(out: Path, plan: Plan, overwrite: bool) -> Iterator[Path]:
    """Keep other runs out of the folder, and yield the place for checkpoints."""
    check_output(out, plan, overwrite)
    (out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / CHECKPOINTS / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise FileExistsError(f"Another run is writing to {out}.") from None
    with lock:
        check_output(out, plan, overwrite)  # another run may have finished meanwhile
        for leftover in (out / CHECKPOINTS).glob("*/.partial-*"):
            leftover.unlink()
        yield out / CHECKPOINTS


def _results_in(folder: Path) -> list[Path]:
    """The files that a study writes, ending with the summary. People keep files of their own beside them."""
    maps = [file for file in sorted(folder.glob("maps/**/*")) if _MAP.fullmatch(file.name)]
    return maps + [folder / name for name in _FILES if (folder / name).exists()]


def publish(result: StudyResult, out: Path) -> None:
    """Write all the results aside, and only then move them into place."""
    staging = out / CHECKPOINTS / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir()
        _write_results(result, staging)
        with atomic_file(out / CHECKPOINTS / _RECORD) as record:
            shutil.copyfile(staging / SUMMARY, record)
        for old in reversed(_results_in(out)):
            old.unlink()
            if old.parent.parent == out / "maps" and not any(old.parent.iterdir()):
                old.parent.rmdir()
        for new in _results_in(staging):
            (place := out / new.relative_to(staging)).parent.mkdir(parents=True, exist_ok=True)
            new.replace(place)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_results(result: StudyResult, folder: Path) -> None:
    write_table(folder / "predictions.tsv", result.predictions)
    write_table(folder / "tuning.tsv", result.tuning)
    if (clusters := result.clusters) is not None:
        write_table(folder / "clusters.tsv", clusters)
    if null := [scores.subjects.mean() for scores in result.findings.null]:
        write_table(
            folder / "permutations.tsv",
            {"permutation": np.arange(len(null)) + 1, "null_score": np.array(null)},
        )
    for number, (name, found) in enumerate(result.contrasts.items(), start=1):
        # Classes may be named anything, so the number is what keeps their folders apart.
        own = f"{number}-" + re.sub(r"[^\w-]+", "_", name)[:50] if len(result.contrasts) > 1 else ""
        (folder / "maps" / own).mkdir(parents=True)
        _write_subject_maps(result.plan, found, folder / "maps" / own)
        _write_group_maps(result.plan, found, folder / "maps" / own)
    (folder / "report.html").write_text(render_report(result), encoding="utf-8")
    (folder / SUMMARY).write_text(json.dumps(result.summary, indent=2) + "\n", encoding="utf-8")


def _write_subject_maps(plan: Plan, found: ContrastFindings, folder: Path) -> None:
    kinds = {("weights", "weight"): found.weights}
    if found.stability:
        kinds["stability", "frequency"] = plan.work.by_subject(found.stability["frequencies"])
    for (kind, column), maps in kinds.items():
        for subject, values in zip(plan.subjects, maps, strict=True):
            if subject.voxels:
                subject.voxels.image(values).to_filename(folder / f"{subject.id}_{kind}.nii.gz")
            else:
                places = {} if subject.xyz is None else dict(zip(AXES, subject.xyz.T, strict=False))
                write_table(
                    folder / f"{subject.id}_{kind}.tsv",
                    {"feature": subject.columns, **places, column: values},
                )


def _write_group_maps(plan: Plan, found: ContrastFindings, folder: Path) -> None:
    if not (space := plan.work.space) or not found.maps:
        return
    if space.n_axes == 3:
        spaces = {subject.voxels.space if subject.voxels else 2 for subject in plan.subjects}
        for name, volume in found.maps.volumes.items():
            image = as_image(volume, space.affine, min(spaces) if len(spaces) == 1 else 2)
            image.to_filename(folder / f"group_{name}.nii.gz")
    else:
        cells = np.flatnonzero(found.maps.covered)
        values = {name: volume.flat[cells] for name, volume in found.maps.volumes.items()}
        write_table(folder / "group_maps.tsv", dict(zip(AXES, space.places(cells).T, strict=False)) | values)
