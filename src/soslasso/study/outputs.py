"""The output folder: who may write in it, and what is written."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np

import soslasso
from soslasso.formats.atomic import SUMMARY, atomic_folder, check_writable, read_summary
from soslasso.formats.tsv import write_table
from soslasso.study.analysis import ContrastFindings
from soslasso.study.plan import Plan
from soslasso.study.reading.scans import write_image
from soslasso.study.report import render_report
from soslasso.study.result import StudyResult
from soslasso.study.spaces.base import AXES

CHECKPOINTS = "checkpoints"
# A copy that still says whose results these are if the summary is deleted.
_RECORD = Path(CHECKPOINTS, SUMMARY)
_FILES = ("predictions.tsv", "tuning.tsv", "clusters.tsv", "permutations.tsv", "report.html", SUMMARY)
_MAP = re.compile(
    r"(.+_(weights|stability)|group_(maps|weight|sign_agreement|(subject|stable)_count|p_corrected"
    r"|count_[pq]_approximate))\.(nii\.gz|tsv)"
)


def check_output(out: Path, plan: Plan, overwrite: bool) -> None:
    """Refuse to replace anything but this same study's results with as many permutations or fewer."""
    check_writable(out)
    present = _results_in(out)
    if not present:
        return
    try:
        difference = _difference(read_summary(out) or read_summary(out / CHECKPOINTS), plan)
    except (KeyError, TypeError):
        raise FileExistsError(
            f"{out} already holds {present[-1].name}, but no study's {SUMMARY} says what it is. Choose another folder."
        ) from None
    if difference and not overwrite:
        raise FileExistsError(
            f"{out} holds the results of a study {difference}. Choose another folder, or replace them "
            "with --overwrite (overwrite=True in Python)."
        )


def _difference(summary: dict, plan: Plan) -> str | None:
    """What a study's summary has that running this plan would lose."""
    asked, done = plan.work.settings.permutations, summary["permutations"]
    if summary["fingerprint"] != plan.fingerprint:
        release = summary["soslasso_version"]
        return "with other data or settings" if release == soslasso.__version__ else f"made by soslasso {release}"
    if asked.maps < done["maps"] or asked.accuracy < done["accuracy"]:
        return "with more permutations"
    return None


@contextlib.contextmanager
def claim(out: Path, plan: Plan, overwrite: bool) -> Iterator[Path]:
    """Keep other runs out of the folder, and yield the place for checkpoints."""
    check_output(out, plan, overwrite)
    (out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / CHECKPOINTS / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise FileExistsError(f"Another run is writing to {out}.") from None
    with lock:
        check_output(out, plan, overwrite)  # another run may have finished meanwhile
        yield out / CHECKPOINTS / plan.fits_digest


def _results_in(folder: Path) -> list[Path]:
    """The files that a study writes, ending with the summary. People keep files of their own beside them."""
    maps = [file for file in sorted(folder.glob("maps/**/*")) if _MAP.fullmatch(file.name)]
    return maps + [folder / name for name in _FILES if (folder / name).exists()]


def publish(result: StudyResult, out: Path) -> None:
    """Put the results in the place of any earlier ones, all together."""
    earlier = [file.relative_to(out) for file in _results_in(out)]
    with atomic_folder(out, [*earlier, _RECORD]) as folder:
        _write_results(result, folder)
        (folder / CHECKPOINTS).mkdir()
        shutil.copyfile(folder / SUMMARY, folder / _RECORD)


def _write_results(result: StudyResult, folder: Path) -> None:
    write_table(folder / "predictions.tsv", result.predictions)
    write_table(folder / "tuning.tsv", result.tuning)
    if (clusters := result.clusters) is not None:
        write_table(folder / "clusters.tsv", clusters)
    if len(null := result.findings.scores[1:, 0].mean(axis=1)):
        write_table(folder / "permutations.tsv", {"permutation": np.arange(len(null)) + 1, "null_score": null})
    for number, (name, found) in enumerate(result.contrasts.items(), start=1):
        # Classes may be named anything, so the number is what keeps their folders apart.
        own = f"{number}-" + re.sub(r"[^\w-]+", "_", name)[:50] if len(result.contrasts) > 1 else ""
        (folder / "maps" / own).mkdir(parents=True)
        _write_maps(result.plan, found, folder / "maps" / own)
    (folder / "report.html").write_text(render_report(result), encoding="utf-8")
    (folder / SUMMARY).write_text(json.dumps(result.summary, indent=2) + "\n", encoding="utf-8")


def _write_maps(plan: Plan, found: ContrastFindings, folder: Path) -> None:
    maps = {("weights", "weight"): found.weights}  # by the names of the file and of the column
    if found.stability:
        maps["stability", "frequency"] = plan.work.by_subject(found.stability["frequencies"])
    for (name, column), of_subjects in maps.items():
        # A subject's map needs no shared space: it goes back onto its own grid, or into a table.
        for subject, values in zip(plan.subjects, of_subjects, strict=True):
            if subject.mask:
                write_image(subject, values, folder, name)
            else:
                places = {} if subject.xyz is None else dict(zip(AXES, subject.xyz.T, strict=False))
                write_table(folder / f"{subject.id}_{name}.tsv", {"feature": subject.columns, **places, column: values})
    if plan.work.space and found.maps:
        plan.work.space.write(folder, found.maps.volumes, found.maps.covered)
