"""A run's confounds: a table with named columns, as fMRIPrep writes, or the bare numbers of SPM, FSL and AFNI."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from soslasso.formats.tables import read_matrix
from soslasso.study.reading.tables import read_options, read_with_points
from soslasso.study.schema import StudyFile

_MOTION = ["trans_[xyz]", "rot_[xyz]"]
_NON_STEADY = "non_steady_state_outlier*"
# fMRIPrep writes these only where a run needs them, so no run has to have them.
_OCCASIONAL = ("non_steady_state_outlier", "motion_outlier", "cosine", "aroma_motion_")
_WORD_BOUNDARY = re.compile(r" |(?<=[a-z])(?=[A-Z])|(?<=Cor)(?=\d)")
_RENAMED = {"X": "trans_x", "Y": "trans_y", "Z": "trans_z", "non-stdDVARS": "dvars"}
_STARTS_WITH_NUMBERS = re.compile(rb"(\xef\xbb\xbf)?(\s*#.*\n)*\s*[-+.\d][-+.\deE \t,;]*([\r\n]|$)")
_START_BYTES = 2**16


def _current_name(name: str) -> str:
    """fMRIPrep's present name for a column of its first releases, such as RotX or aCompCor00."""
    return _RENAMED.get(name) or _WORD_BOUNDARY.sub("_", name).casefold()


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    # X, Y and Z are known to be fMRIPrep's only beside its rotations.
    current = {name: _current_name(name) for name in names if name not in _RENAMED or "RotX" in names}
    return [
        name
        for name in names
        if fnmatch.fnmatchcase(name.casefold(), pattern.casefold())
        or fnmatch.fnmatchcase(current.get(name, name), _current_name(pattern))
    ]


def _is_occasional(pattern: str) -> bool:
    return _current_name(pattern).startswith(_OCCASIONAL) or bool(
        _matching(pattern, [f"{family}00" for family in _OCCASIONAL])
    )


def _has_header(file: Path) -> bool:
    with file.open("rb") as stream:
        return not _STARTS_WITH_NUMBERS.match(stream.read(_START_BYTES))


def check_patterns(files: Iterable[Path], settings: StudyFile) -> None:
    """Refuse a name or pattern that matches nothing in the whole study, which is likely misspelt."""
    unmatched = [pattern for pattern in settings.glm.confounds or () if not _is_occasional(pattern)]
    tables = (read_with_points(file, settings.tables) for file in files if _has_header(file))
    table = None
    while unmatched and (following := next(tables, None)) is not None:
        table = following
        unmatched = [pattern for pattern in unmatched if not _matching(pattern, table.names)]
    if unmatched and table is not None:
        raise ValueError(f"{table.source} has no column '{unmatched[0]}', and nor has any other table of confounds.")


def read_confounds(file: Path, settings: StudyFile) -> tuple[np.ndarray, list[str]]:
    """Volumes x confounds, standardised, and notes for the report."""
    asked = settings.glm.confounds
    if not _has_header(file):
        if asked:
            raise ValueError(f"{file} has no header, so confounds under [glm] cannot name its columns.")
        return _standardise(read_matrix(file, read_options(settings.tables))), []
    table, notes = read_with_points(file, settings.tables), []
    matches = {pattern: _matching(pattern, table.names) for pattern in asked or _MOTION}
    for pattern in asked or ():
        if matches[pattern] or _is_occasional(pattern):
            continue
        if not set(pattern) & set("*?["):
            raise ValueError(f"{file} has no column '{pattern}'")
        notes.append(f"Some runs have no confound that matches '{pattern}'.")
    names = [name for found in matches.values() for name in found]
    if not (names or asked):
        names = table.names
    if flags := _matching(_NON_STEADY, table.names):
        notes.append("Volumes flagged as not yet steady were left out of the estimates.")
    names = list(dict.fromkeys(names + flags))
    if not names:
        return np.empty((len(table), 0)), notes
    return _standardise(table.matrix(names, allow_missing=True)), notes


def _standardise(columns: np.ndarray) -> np.ndarray:
    values = np.ma.masked_invalid(columns)
    # A derivative has no value at the first volume, which gets the mean.
    centred = (values - values.mean(axis=0)).filled(0)
    spread = centred.std(axis=0)
    return centred[:, spread > 0] / spread[spread > 0]
