"""A study that has been read and checked, and is ready to fit."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np

import soslasso
from soslasso.formats.far_values import far_value
from soslasso.resampling.driver import count_fits
from soslasso.study.claims.group_evidence import FEWEST_SUBJECTS, tested_across
from soslasso.study.grouping import codes, is_split
from soslasso.study.notes import Caution, by_subject
from soslasso.study.reading.files import naming
from soslasso.study.reading.recordings import read_subjects
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile
from soslasso.study.spaces import find_space
from soslasso.study.spaces.base import NoSharedSpace, Space
from soslasso.study.statistics.blocks import BlockDecision, assign_blocks
from soslasso.study.statistics.folds import assign_folds
from soslasso.study.statistics.items import Items, named_items
from soslasso.study.statistics.scheme import Scheme, choose_scheme
from soslasso.study.statistics.units import FEWEST_UNITS
from soslasso.study.target import Target, find_target
from soslasso.study.work import StudyWork

# Of the checkpoints and the results. Raise it when either changes in meaning.
FORMAT_VERSION = 2
# Subjects overlap if their features come this near, in mm, or within twice the smoothing.
_LEAST_REACH = 18


@dataclass(frozen=True)
class Plan:
    """Everything that is known before fitting. Print it for the sizes and the work ahead."""

    work: StudyWork
    rivals: dict[str, StudyWork]  # by the penalties in `compare`
    subjects: list[Subject]
    fold_names: list[str]
    fold_origin: str
    blocks: BlockDecision
    scheme: Scheme
    notes: list[str]

    @functools.cached_property
    def orders_digest(self) -> str:
        """Changes with anything else that the permutations depend on."""
        return joblib.hash(self.work.permutations.identity)

    @functools.cached_property
    def fits_digest(self) -> str:
        """Changes with anything that a fit on the real labels depends on."""
        work, settings = self.work, self.work.settings
        data: list[Any] = [
            [own.digest or own.X, own.y, own.rows, own.fold, own.block, own.xyz] for own in self.subjects
        ]
        data += [
            [own.tested, own.covariates, clean and clean.runs]
            for own, clean in zip(self.subjects, work.cleanings, strict=True)
        ]
        sets = [[own.indptr, own.indices, weights] for own, weights in work.sets.values()]
        choices = [
            settings.model.model_dump(exclude={"sets", "compare"}),
            settings.glm,
            settings.seed,
            work.target.positives,
        ]
        choices += [settings.within_runs, work.windows]
        responses = work.target.responses.table.astype("f4") if work.target.responses else None
        return joblib.hash(
            [FORMAT_VERSION, soslasso.__version__, repr(choices), work.grid.values.astype("f4"), sets, data, responses]
        )

    @property
    def fingerprint(self) -> str:
        """Changes with anything that the results depend on, except the numbers of permutations and `compare`."""
        work = self.work
        names = [[subject.id for subject in self.subjects], self.fold_names, work.target.describe()]
        return joblib.hash(repr([self.fits_digest, self.orders_digest, work.settings.maps, names]))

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
        n_refitted = 0 if settings.generalize else settings.permutations.accuracy
        n_analyses = len(work.target.contrasts) * len(work.windows.starts)
        per_contrast = {
            "nested cross-validation": count_fits(work),
            "the final models": 1 + work.maps_weights,
            "map permutations": settings.permutations.maps,
            "accuracy permutations": n_refitted * count_fits(work, permuted=True),
            "comparisons": sum(count_fits(rival, permuted=True) for rival in self.rivals.values()),
            "stability selection": settings.maps.stability * 2 * settings.maps.stability_pairs,
        }
        return {stage: count * n_analyses for stage, count in per_contrast.items() if count}

    def __str__(self) -> str:
        work, width = self.work, max(7, *(len(subject.id) for subject in self.subjects))
        lines = [f"Target: {work.target.describe()}", f"{'subject':<{width}}   rows   features  folds"]
        for subject in self.subjects:
            rows, features = subject.X.shape
            lines.append(f"{subject.id:<{width}} {rows:>6,} {features:>10,} {len(set(subject.fold)):>6}")
        lines.append(f"Data in memory: {self.n_bytes / 1e6:,.1f} MB")
        if work.settings.windows:
            lines.append(f"Windows: {len(work.windows.starts)}, each of {work.windows.width} samples")
        lines.append(f"Folds: {len(self.fold_names)}, from {self.fold_origin}")
        lines.append(f"Blocks: {self.blocks.statement}")
        if self.scheme.statement not in self.notes:
            lines.append(f"Items: {self.scheme.statement}")
        for name, (sets, _) in work.sets.items():
            lines.append(f"Sets: {len(sets):,} ({name}), with {len(sets.indices):,} memberships")
        penalties = f"{len(work.candidates)} penalties x " * (len(work.candidates) > 1)
        lines.append(f"Models: {work.settings.model.penalty}, {penalties}{len(work.grid)} alphas")
        lines.append("Fits ahead: " + "; ".join(f"{count:,} for {stage}" for stage, count in self.n_fits.items()))
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def make_plan(settings: StudyFile, folder: Path, cache: Path | None = None) -> Plan:
    """Read every file and check everything that can be checked without fitting."""
    subjects, notes = read_subjects(settings, folder, cache), list[str]()
    target = find_target(subjects, settings, folder, notes)
    for subject in subjects:
        with naming(subject.id):
            subject.select(target.values(subject), bool(target.classes or target.responses), settings)
    blocks = assign_blocks(subjects, target, settings)
    items = named_items(subjects, settings)
    fold_names, fold_origin = assign_folds(subjects, target, settings, blocks, items)
    space = _mapped_space(subjects, settings, notes)
    scheme = choose_scheme(subjects, target, settings, blocks, items, folder)
    work = StudyWork(subjects, target, settings, scheme.permutations, space, folder)
    rivals: dict[str, StudyWork] = {name: work.rival(name, subjects, folder) for name in settings.model.compare or ()}
    notes += _test_notes(settings, blocks, scheme) + _evidence_notes(work, items) + _covariate_notes(subjects)
    notes += _target_notes(subjects, target)
    notes += by_subject({subject.id: subject.notes for subject in subjects})
    return Plan(work, rivals, subjects, fold_names, fold_origin, blocks, scheme, notes)


def _mapped_space(subjects: list[Subject], settings: StudyFile, notes: list[str]) -> Space | None:
    try:
        space = find_space(subjects, settings.maps, "group maps")
        _check_millimetres(subjects, settings)
        space.check_overlap(max(2 * settings.maps.fwhm, _LEAST_REACH))
    except NoSharedSpace as error:
        if settings.permutations.maps:
            raise
        notes.append(f"There are no group maps. {error}")
        return None
    return space


def _check_millimetres(subjects: list[Subject], settings: StudyFile) -> None:
    span = np.ptp(np.vstack([np.asarray(subject.xyz) for subject in subjects]), axis=0).max()
    if 0 < span < min(1, settings.maps.fwhm / 10):
        raise NoSharedSpace(f"The coordinates, as in {subjects[0].xyz_file}, span only {span:.2g}. Give them in mm.")


def _test_notes(settings: StudyFile, blocks: BlockDecision, scheme: Scheme) -> list[str]:
    asked, notes = settings.permutations, []
    if blocks.kind == "labels":
        notes.append("The labels come in blocks, which stay whole in folds and permutations.")
    if asked.count and scheme.items_fixed:
        notes.append(scheme.statement)
    if asked.maps and settings.maps.parameters == "tuned":
        notes.append(Caution("The map test keeps parameters tuned on the real labels, so its p-values run too small."))
    for test, count in (("map", asked.maps), ("accuracy", asked.accuracy)):
        if count and 1 / (count + 1) > settings.maps.level:
            notes.append(Caution(f"With {count} {test} permutations, no p-value can be below {1 / (count + 1):.2g}."))
    return notes


def _evidence_notes(work: StudyWork, items: Items | None) -> list[str]:
    notes = []
    if len(work.y) == 1 and not tested_across(work):
        notes.append(f"The evidence is not tested, since that takes {FEWEST_UNITS} {work.units.kind}.")
    elif work.space and not tested_across(work):
        notes.append(f"The evidence is not tested across subjects, since that takes {FEWEST_SUBJECTS} of them.")
    if items:
        owner = np.repeat(np.arange(len(work.y)), list(map(len, work.y)))
        if is_split(codes(owner, items.numbers), np.concatenate(work.folds)).mean() > 0.5:
            notes.append(
                "Items recur from fold to fold, so the scores and the evidence are of new presentations of these "
                "items, and not of new items."
            )
    return notes


def _target_notes(subjects: list[Subject], target: Target) -> list[str]:
    if target.classes or target.responses or (far := far_value(np.concatenate([own.y for own in subjects]))) is None:
        return []
    subject = next(subject for subject in subjects if far in subject.y)
    caution = (
        f"{subject.place(subject.rows[np.argmax(subject.y == far)])}: {far:g} is far from the rest of "
        f"'{target.column}', and may decide the score. If it is a slip or stands for a missing value, leave such rows "
        "out with 'include'."
    )
    return [Caution(caution)]


def _covariate_notes(subjects: list[Subject]) -> list[str]:
    varying = {name for subject in subjects for name, column in subject.covariates.items() if np.ptp(column)}
    constant = dict.fromkeys(name for subject in subjects for name in subject.covariates if name not in varying)
    return [Caution(f"The covariate {name} varies within no subject, so it removes nothing.") for name in constant]
