"""One contrast's maps, as files."""

import re
from pathlib import Path

import numpy as np

from soslasso.formats.tsv import write_table
from soslasso.study.reading.scans import write_image
from soslasso.study.reading.subjects import Subject
from soslasso.study.result import StudyResult
from soslasso.study.spaces.base import AXES

MAP_FILE = re.compile(
    r"(.+_((weights|pattern)(_\d+)?|stability|evidence)|group_(maps|weight|sign_agreement|(subject|stable)_count"
    r"|evidence_p|p_corrected|count_[pq]_approximate))(_hemi-[LR])?\.(nii\.gz|tsv|func\.gii|dscalar\.nii)"
)


def write_maps(result: StudyResult, index: int, folder: Path) -> None:
    plan, work, findings = result.plan, result.plan.work, result.findings
    name, found, evidence = work.target.contrasts[index], findings.contrasts[index], findings.evidence[index]
    for task, subject in enumerate(plan.subjects):
        _write_features(result, subject, result.weights[name][subject.id], folder, "weights", "weight")
        _write_features(result, subject, result.patterns[name][subject.id], folder, "pattern", "pattern")
        if found.stability:
            frequencies = work.by_subject(found.stability["frequencies"])[task]
            _write_features(result, subject, frequencies, folder, "stability", "frequency")
        values = np.array([window[index].evidence[task].of_units() for window in findings.fits])
        if subject.mask:
            write_image(subject, values[0], folder, "evidence")
        else:
            when = ("start", np.array(work.windows.starts)) if work.settings.windows else None
            write_table(folder / f"{subject.id}_evidence.tsv", _places(subject, when) | {"evidence": values.T.ravel()})
    if work.space and evidence:
        window = findings.best_window
        maps = {"evidence": evidence.as_map(evidence.mean[window])}
        if evidence.p is not None:
            maps["evidence_p"] = evidence.as_map(evidence.p[window], 1)
        covered = found.maps.covered if found.maps else evidence.as_map(True)
        work.space.write(folder, (found.maps.volumes if found.maps else {}) | maps, covered)


def _places(subject: Subject, times: tuple[str, np.ndarray] | None) -> dict[str, np.ndarray]:
    """The columns that say where each feature of a matrix is, with a row for each of any times."""
    columns = {"feature": np.asarray(subject.columns)}
    if subject.xyz is not None:
        columns |= dict(zip(AXES, subject.xyz.T, strict=False))
    if times is None:
        return columns
    name, values = times
    return {key: own.repeat(len(values)) for key, own in columns.items()} | {name: np.tile(values, subject.n_places)}


def _write_features(
    result: StudyResult, subject: Subject, values: np.ndarray, folder: Path, stem: str, column: str
) -> None:
    """A subject's map needs no shared space: it goes back onto its own grid, or into a table."""
    work, several = result.plan.work, result.plan.work.target.responses
    rows = values.reshape(len(several.names) if several else 1, -1)
    if subject.mask:
        for number, own in enumerate(rows, start=1):
            write_image(subject, own, folder, f"{stem}_{number}" if several else stem)
        return
    samples = work.windows.starts[result.findings.best_window] + np.arange(work.windows.width)
    names = [f"{column}_{name}" for name in several.names] if several else [column]
    places = _places(subject, ("sample", samples) if subject.n_times > 1 else None)
    write_table(folder / f"{subject.id}_{stem}.tsv", places | dict(zip(names, rows, strict=True)))
