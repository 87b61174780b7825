"""A study that has been read and checked, and is ready to fit."""

import functools
import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import soslasso
from soslasso.formats.labels import listing
from soslasso.resampling.driver import count_fits
from soslasso.runtime.progress import progress
from soslasso.study.reading.files import naming, subject_files
from soslasso.study.reading.recordings import read_recording
from soslasso.study.schema import StudyFile
from soslasso.study.spaces.base import NoSharedSpace, Space
from soslasso.study.spaces.choice import find_space
from soslasso.study.statistics.blocks import BlockDecision, assign_blocks
from soslasso.study.statistics.folds import assign_folds
from soslasso.study.statistics.items import named_items
from soslasso.study.statistics.scheme import Scheme, choose_scheme
from soslasso.study.subjects import Subject, make_subject
from soslasso.study.target import find_target
from soslasso.study.work import StudyWork

# Of the checkpoints and the results. Raise it when either changes in meaning.
FORMAT_VERSION = 1
# Subjects overlap if their features come this near, in mm, or within twice the smoothing.
_LEAST_REACH = 18


def digest(*parts: object) -> str:
    """A hash of arrays' contents and of other values' `repr`."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(repr((part.shape, part.dtype.str)).encode())
            for rows in np.array_split(part, 1 + part.size // 2**22):  # never a copy of the whole
                hasher.update(np.ascontiguousarray(rows).data)
        else:
            hasher.update(repr(part).encode() + b"\0")
    return hasher.hexdigest()[:32]


@dataclass(frozen=True)
class Plan:
    """Everything that is known before fitting. Print it for the sizes and the work ahead."""

    work: StudyWork
    subjects: list[Subject]
    fold_names: list[str]
    fold_origin: str
    blocks: BlockDecision
    scheme: Scheme
    notes: list[str]

    @functools.cached_property
    def orders_digest(self) -> str:
        """Changes with anything else that the permutations depend on."""
        permutations = self.scheme.permutations
        structure = [permutations.stratum, *permutations.units, *(subject.in_time for subject in self.subjects)]
        return digest(self.work.settings.permutations.seed, self.scheme.file_identity, *structure)

    @functools.cached_property
    def fits_digest(self) -> str:
        """Changes with anything that a fit on the real labels depends on."""
        work, parts = self.work, list[object]()
        for subject in self.subjects:
            parts += [subject.digest or subject.X, subject.y, subject.rows, subject.fold, subject.block, subject.xyz]
        sets = {candidate.sets_name: getattr(candidate.penalty, "sets", None) for candidate in work.candidates}
        for each in filter(None, sets.values()):
            parts += [each.indptr, each.indices]
        model = work.settings.model.model_dump(exclude={"sets"})
        context = [model, work.settings.glm, work.settings.seed, work.target.positives, work.grid.values.astype("f4")]
        return digest(FORMAT_VERSION, soslasso.__version__, *context, *parts)

    @property
    def fingerprint(self) -> str:
        """Changes with anything that the results depend on, except the numbers of permutations."""
        work = self.work
        names = [[subject.id for subject in self.subjects], self.fold_names, work.target.describe()]
        return digest(self.fits_digest, self.orders_digest, work.settings.maps.model_dump(), names)

    def identify(self, piece: Any) -> str:
        """What a piece's result depends on, besides its own fields."""
        return self.fits_digest if piece.labelling.permutation is None else self.fits_digest + self.orders_digest

    @property
    def n_bytes(self) -> int:
        """The size of the data in memory."""
        return sum(subject.X.nbytes for subject in self.subjects)

    @property
    def n_fits(self) -> dict[str, int]:
        """How many paths or single fits each stage takes."""
        work, settings = self.work, self.work.settings
        per_contrast = {
            "nested cross-validation": count_fits(work),
            "the final models": 1 + bool(work.space),
            "map permutations": settings.permutations.maps,
            "accuracy permutations": settings.permutations.accuracy * count_fits(work, permuted=True),
            "stability selection": settings.maps.stability * 2 * settings.maps.stability_pairs,
        }
        return {stage: count * len(work.target.contrasts) for stage, count in per_contrast.items() if count}

    def __str__(self) -> str:
        work, width = self.work, max(7, *(len(subject.id) for subject in self.subjects))
        lines = [f"Target: {work.target.describe()}", f"{'subject':<{width}}   rows   features  folds"]
        for subject in self.subjects:
            rows, features = subject.X.shape
            lines.append(f"{subject.id:<{width}} {rows:>6,} {features:>10,} {len(set(subject.fold)):>6}")
        lines.append(f"Data in memory: {self.n_bytes / 1e6:,.1f} MB")
        lines.append(f"Folds: {len(self.fold_names)}, from {self.fold_origin}")
        lines.append(f"Blocks: {self.blocks.statement}")
        if self.scheme.statement not in self.notes:
            lines.append(f"Items: {self.scheme.statement}")
        sets = {each.sets_name: each.penalty.sets for each in work.candidates if each.sets_name}
        lines += [
            f"Sets: {len(each):,} ({name}), with {len(each.indices):,} memberships" for name, each in sets.items()
        ]
        lines.append(
            f"Models: {work.settings.model.penalty}, {len(work.candidates)} penalties x {len(work.grid)} alphas"
        )
        lines.append("Fits ahead: " + "; ".join(f"{count:,} for {stage}" for stage, count in self.n_fits.items()))
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def make_plan(settings: StudyFile, folder: Path) -> Plan:
    """Read every file and check everything that can be checked without fitting."""
    entries, recordings, notes = subject_files(settings, folder), [], list[str]()
    with progress("Reading", len(entries)) as advance:
        for entry in entries:
            with naming(entry.id[0]):
                recordings.append(read_recording(entry, settings))
            advance()
    target, subjects = find_target(recordings, settings, notes), []
    for entry in entries:  # each recording is let go once its rows have been selected
        with naming(entry.id[0]):
            subjects.append(make_subject(recordings.pop(0), target, settings))
        subjects[-1].permutation_id = entry.permutation_id
    blocks = assign_blocks(subjects, target, settings)
    items = named_items(subjects, settings)
    fold_names, fold_origin = assign_folds(subjects, target, settings, blocks, items)
    space = _mapped_space(subjects, settings, notes)
    scheme = choose_scheme(subjects, target, settings, blocks, items, folder)
    work = StudyWork(subjects, target, settings, scheme.permutations, space, folder)
    notes += _test_notes(settings, blocks, scheme) + _subjects_notes(subjects)
    return Plan(work, subjects, fold_names, fold_origin, blocks, scheme, notes)


def _mapped_space(subjects: list[Subject], settings: StudyFile, notes: list[str]) -> Space | None:
    try:
        space = find_space(subjects, settings.maps, "group maps")
        space.check_overlap(max(2 * settings.maps.fwhm, _LEAST_REACH))
    except NoSharedSpace as error:
        if settings.permutations.maps:
            raise
        notes.append(f"There are no group maps. {error}")
        return None
    return space


def _test_notes(settings: StudyFile, blocks: BlockDecision, scheme: Scheme) -> list[str]:
    asked, notes = settings.permutations, []
    if blocks.kind == "labels":
        notes.append("The labels come in blocks, which stay whole in folds and permutations.")
    if asked.count and scheme.items_fixed:
        notes.append(scheme.statement)
    if asked.maps and settings.maps.parameters == "tuned":
        notes.append("The map test keeps parameters tuned on the real labels, so its p-values run too small.")
    for test, count in (("map", asked.maps), ("accuracy", asked.accuracy)):
        if count and 1 / (count + 1) > settings.maps.level:
            notes.append(f"With {count} {test} permutations, no p-value can be below {1 / (count + 1):.2g}.")
    return notes


def _subjects_notes(subjects: list[Subject]) -> list[str]:
    ids = defaultdict(list)
    for subject in subjects:
        for note in dict.fromkeys(subject.notes):
            ids[note].append(subject.id)
    return [note if len(who) == len(subjects) else f"For {listing(who)}: {note}" for note, who in ids.items()]
