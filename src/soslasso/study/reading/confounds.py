"""A run's confounds: a table with named columns, as fMRIPrep writes, or the bare numbers of SPM, FSL and AFNI."""

import fnmatch
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from soslasso.formats.arrays import read_matrix
from soslasso.formats.tables import Table
from soslasso.study.reading.tables import advising_keys, read_with_points
from soslasso.study.schema import GlmSection, StudyFile

_MOTION = ["trans_[xyz]", "rot_[xyz]"]
_NON_STEADY = "non_steady_state_outlier*"
# fMRIPrep writes these only where a run needs them, so no run has to have them.
_OCCASIONAL = ("non_steady_state_outlier", "motion_outlier", "cosine", "aroma_motion_")
_WORD_BOUNDARY = re.compile(r" |(?<=[a-z])(?=[A-Z])|(?<=Cor)(?=\d)")
_RENAMED = {"X": "trans_x", "Y": "trans_y", "Z": "trans_z", "non-stdDVARS": "dvars"}
_NUMBER = re.compile(r"[-+.,\d][-+.,\de]*|nan|n/a", re.IGNORECASE)
_FMRIPREP_NAME = re.compile(r"(.+)_desc-confounds_(?:timeseries|regressors)\.tsv")


class Confounds(NamedTuple):
    """A run's confounds."""

    values: np.ndarray  # volumes x confounds, standardised, with a spike for each volume that is left out
    names: list[str]  # of those that were asked for, if they have any
    scrubbed: np.ndarray  # whether the strategy leaves each volume out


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
    examples = [f"{family}00" for family in _OCCASIONAL]
    return _current_name(pattern).startswith(_OCCASIONAL) or bool(_matching(pattern, examples))


def _named_columns(file: Path, settings: StudyFile) -> Table | None:
    """The file's table, or None if it has no header."""
    table = read_with_points(file, settings.tables)
    if not all(map(_NUMBER.fullmatch, table.names)):
        return table
    if settings.glm.confounds:
        raise ValueError(f"{file} has no header, so confounds under [glm] cannot name its columns.")
    return None


@advising_keys("tables")
def check_patterns(files: Sequence[Path], settings: StudyFile) -> None:
    """Refuse a name or pattern that matches nothing in the whole study, which is likely misspelt."""
    unmatched = [pattern for pattern in settings.glm.confounds or () if not _is_occasional(pattern)]
    for file in files:
        if unmatched and (table := _named_columns(file, settings)):
            unmatched = [pattern for pattern in unmatched if not _matching(pattern, table.names)]
    if unmatched:
        raise ValueError(f"{files[0]} has no column '{unmatched[0]}', and nor has any other table of confounds.")


def _by_strategy(file: Path, glm: GlmSection) -> Confounds:
    """The columns and the volumes that nilearn chooses."""
    from nilearn.interfaces.fmriprep import load_confounds

    if not (named := _FMRIPREP_NAME.fullmatch(file.name)):
        raise ValueError(f"strategy under [glm] needs fMRIPrep's *_desc-confounds_timeseries.tsv, which {file} is not")
    # nilearn finds the table by the name of an image beside it, which it does not open.
    image = file.with_name(f"{named[1]}_desc-preproc_bold.nii.gz")
    try:
        with warnings.catch_warnings(action="ignore"):  # what it warns of is counted or refused here
            table, kept = load_confounds(str(image), glm.components, demean=False, **glm.strategy_options)
        values = table.to_numpy(float)
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"nilearn cannot apply strategy under [glm] to {file}: {str(error)[:400]}") from None
    scrubbed = np.zeros(len(table), bool) if kept is None else ~np.isin(np.arange(len(table)), kept)
    spikes = np.equal.outer(np.arange(len(table)), np.flatnonzero(scrubbed))
    return Confounds(_standardise(np.hstack([values, spikes])), list(table.columns), scrubbed)


def read_confounds(file: Path, settings: StudyFile, notes: list[str]) -> Confounds:
    """Those of the strategy and those that are named, or without either the head's motion."""
    if not settings.glm.strategy:
        return _by_name(file, settings, notes)
    chosen = _by_strategy(file, settings.glm)
    if not settings.glm.confounds:
        return chosen
    named = _by_name(file, settings, notes)
    return Confounds(np.hstack([chosen.values, named.values]), chosen.names + named.names, chosen.scrubbed)


def _by_name(file: Path, settings: StudyFile, notes: list[str]) -> Confounds:
    if not (table := _named_columns(file, settings)):
        values = read_matrix(file, **settings.tables.model_dump())
        return Confounds(_standardise(values), [], np.zeros(len(values), bool))
    names = []
    for pattern in settings.glm.confounds or ():
        found = _matching(pattern, table.names)
        names += found
        if not (found or _is_occasional(pattern)):
            if not set(pattern) & set("*?["):
                raise ValueError(f"{file} has no column '{pattern}'")
            notes.append(f"Some runs have no confound that matches '{pattern}'.")
    if not settings.glm.confounds:
        names = [name for pattern in _MOTION for name in _matching(pattern, table.names)] or table.names
    if flags := _matching(_NON_STEADY, table.names):
        notes.append("Volumes flagged as not yet steady were left out of the estimates.")
    used = list(dict.fromkeys(names + flags))
    values = _standardise(table.matrix(used, allow_missing=True)) if used else np.empty((len(table), 0))
    return Confounds(values, used, np.zeros(len(table), bool))


def _standardise(columns: np.ndarray) -> np.ndarray:
    values = np.ma.masked_invalid(columns)
    # A derivative has no value at the first volume, which gets the mean.
    centred = (values - values.mean(axis=0)).filled(0)
    spread = centred.std(axis=0)
    return centred[:, spread > 0] / spread[spread > 0]
