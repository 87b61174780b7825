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
from soslasso.formats.models import MODEL_FILE, save
from soslasso.formats.tsv import write_table
from soslasso.study.map_files import MAP_FILE, write_maps
from soslasso.study.plan import Plan
from soslasso.study.report import FIGURES, write_report
from soslasso.study.result import StudyResult

CHECKPOINTS = "checkpoints"
# A copy that still says whose results these are if the summary is deleted.
_RECORD = Path(CHECKPOINTS, SUMMARY)
_TABLES = ("predictions", "tuning", "evidence", "clusters", "windows", "generalization", "permutations")
_FILES = (*(f"{name}.tsv" for name in _TABLES), MODEL_FILE, "report.html", SUMMARY)
_FIGURE = re.compile(
    r"(input_\w+|(\d+-)?(scores|confusion|similarity|time_course|generalization|null_(scores|weights)|tuning|channels"
    r"|evidence|subjects|weights))\.svg"
)


def check_output(out: Path, plan: Plan, overwrite: bool) -> None:
    """Refuse to replace anything but this same study's results with as many permutations or fewer."""
    check_writable(out)
    present = result_files(out)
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
    if not summary.get("compare", {}).keys() <= plan.rivals.keys():
        return "with more comparisons"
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


def result_files(folder: Path) -> list[Path]:
    """The files that a study writes, ending with the summary. People keep files of their own beside them."""
    maps = [file for file in sorted(folder.glob("maps/**/*")) if MAP_FILE.fullmatch(file.name)]
    figures = [file for file in sorted(folder.glob(f"{FIGURES}/*")) if _FIGURE.fullmatch(file.name)]
    return maps + figures + [folder / name for name in _FILES if (folder / name).exists()]


def publish(result: StudyResult, out: Path) -> None:
    """Put the results in the place of any earlier ones, all together."""
    earlier = [file.relative_to(out) for file in result_files(out)]
    with atomic_folder(out, [*earlier, _RECORD]) as folder:
        _write_results(result, folder)
        (folder / CHECKPOINTS).mkdir()
        shutil.copyfile(folder / SUMMARY, folder / _RECORD)


def _write_results(result: StudyResult, folder: Path) -> None:
    tables = {name: getattr(result, name) for name in ("predictions", "tuning", "evidence", "clusters", "windows")}
    if (generalization := result.generalization) is not None:
        tables["generalization"] = generalization.stack().rename("test_score").reset_index()
    if len(null := result.findings.scores[1:, 0].mean(axis=1)):
        tables["permutations"] = {"permutation": np.arange(len(null)) + 1, "null_score": null}
    for name, table in tables.items():
        if table is not None:
            write_table(folder / f"{name}.tsv", table)
    for index, name in enumerate(result.contrasts):
        # Classes may be named anything, so the number is what keeps their folders apart.
        own = f"{index + 1}-" + re.sub(r"[^\w-]+", "_", name)[:50] if len(result.contrasts) > 1 else ""
        (folder / "maps" / own).mkdir(parents=True)
        write_maps(result, index, folder / "maps" / own)
    save(result.model, folder / MODEL_FILE)
    write_report(result, folder)
    (folder / SUMMARY).write_text(json.dumps(result.summary, indent=2) + "\n", encoding="utf-8")
