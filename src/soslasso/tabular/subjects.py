"""Which column, or which part of one, names the subjects of repeated measurements."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from soslasso.formats.tables import Table
from soslasso.tabular.likeness import (
    FEWEST_SUBJECTS,
    Candidate,
    Evidence,
    Finding,
    could_be_amounts,
    same_groups,
    standardised_ranks,
    widen,
)
from soslasso.tabular.settings import Settings
from soslasso.tabular.source import Source

_MOST_WORDS = 5
_MOST_COMPARED = 200  # features
_MOST_RANKS = 2_000_000
_MOST_NUMERIC_CANDIDATES = 50
_FEW_CLASSES = 10
_TOP_ROWS = 30
# Replicate 2 of subject 101 as 1012, 10102, 101.2 or 101.02: what makes it whole, what then parts the two,
# and a bound on the replicate, which the last digits of a measurement would pass.
_REPLICATE_DIGITS = ((1, 10, 8), (1, 100, 50), (10, 10, 8), (100, 100, 50))


def _of_numbers(column: str, values: np.ndarray, **traits: bool) -> Candidate:
    codes, amounts = pd.factorize(values, sort=True)
    return Candidate(column, codes, amounts, **traits)


def _parts_of_labels(whole: Candidate, labels: list[str]) -> Iterator[Candidate]:
    """Each run of words in labels such as P01_a or V2-P01, and all but the last word."""
    seen = {whole.codes.tobytes()}
    for word in (r"[^\W_]+", r"\d+|[^\W\d_]+"):
        split = [re.findall(word, label) for label in labels]
        by_position = itertools.islice(itertools.zip_longest(*split, fillvalue=""), 2 * _MOST_WORDS)
        words = pd.DataFrame(dict(enumerate(pd.factorize(np.array(one, object))[0] for one in by_position)))
        varying = [name for name in words if words[name].nunique() > 1][:_MOST_WORDS]
        runs = [varying[start:stop] for stop in range(len(varying) + 1) for start in range(stop)]
        stems = pd.factorize(np.array([" ".join(found[:-1]) for found in split], object))[0]
        for codes in (stems, *(words.groupby(run, sort=False).ngroup().to_numpy() for run in runs)):
            codes = np.where(whole.codes < 0, -1, codes[whole.codes])
            if codes.tobytes() not in seen:
                seen.add(codes.tobytes())
                yield replace(whole, codes=codes, is_part=True)


def _parts_of_numbers(table: Table, names: list[str]) -> Iterator[Candidate]:
    top = np.nan_to_num(table.values(names, slice(_TOP_ROWS)))
    for scale, base, last in _REPLICATE_DIGITS:
        scaled = (top * scale).round(6)
        for place in np.flatnonzero(((scaled % base <= last) & (scaled % 1 == 0)).all(axis=0)):
            values = (table.values([names[place]])[:, 0] * scale).round(6)
            if len(np.unique(values)) == len(values) and np.nanmax(values % base) <= last:
                yield _of_numbers(names[place], values // base, is_part=True)


def _repeating_numbers(table: Table, names: list[str], target: np.ndarray) -> tuple[list[str], int]:
    """The columns of whole numbers that repeat, and their count. Of many, only those whose repeats agree most."""
    top = np.nan_to_num(table.values(names, slice(_TOP_ROWS)))
    names = [names[place] for place in np.flatnonzero((top == top.round()).all(axis=0))]
    values = table.values(names)
    is_wide = np.fmax.reduce(values) - np.fmin.reduce(values) + 1 >= FEWEST_SUBJECTS  # genotypes need no sorting
    names, values = list(itertools.compress(names, is_wide)), values[:, is_wide]
    order = np.argsort(values, axis=0, kind="stable")
    steps = np.diff(np.take_along_axis(values, order, axis=0), axis=0)
    ties, rises = steps == 0, steps > 0
    usable = (ties.sum(axis=0) >= FEWEST_SUBJECTS) & (rises.sum(axis=0) + 1 >= FEWEST_SUBJECTS)
    usable = np.flatnonzero(usable & (np.nan_to_num(steps) == np.nan_to_num(steps).round()).all(axis=0))
    jumps = np.diff(target[order[:, usable]], axis=0) ** 2
    within, between = (np.mean(jumps, axis=0, where=pairs[:, usable]) for pairs in (ties, rises))
    fewest_pairs = np.minimum(ties.sum(axis=0), rises.sum(axis=0))[usable]
    best = np.argsort((within - between) * np.sqrt(fewest_pairs))[:_MOST_NUMERIC_CANDIDATES]
    return [names[place] for place in usable[best]], len(usable)


def _as_numbers(table: Table, name: str) -> np.ndarray:
    if table.is_numeric(name):
        return table.values([name])[:, 0]
    codes = table.codes(name)[0]
    return np.where(codes < 0, np.nan, codes)


def _gather_evidence(source: Source, settings: Settings, features: list[str]) -> Evidence:
    count = min(len(features), _MOST_COMPARED, max(_MOST_RANKS // len(source), _FEW_CLASSES))
    names = np.array(sorted(features), object)[np.linspace(0, len(features) - 1, count).astype(int)]
    tasks = source.owner(settings.task).codes(settings.task)[0] if settings.task else np.zeros(len(source))
    values = np.array([_as_numbers(source.owner(name), name) for name in names]).reshape(count, len(source)).T
    target = _as_numbers(source.owner(settings.target), settings.target)
    n_values = len(np.unique(target[~np.isnan(target)]))
    holds_labels = settings.kind == "classification" or not source.owner(settings.target).is_numeric(settings.target)
    n_classes = n_values if holds_labels or n_values == 2 else 0
    return Evidence(standardised_ranks(values, tasks), names, standardised_ranks(target, tasks), n_classes, 0)


def find_subjects(
    source: Source, settings: Settings, features: list[str], identifiers: Collection[str], settled: Collection[str]
) -> Finding | None:
    """The likeliest subjects among all the columns. Of equals, one that the user has `settled` is preferred."""
    evidence = _gather_evidence(source, settings, features)
    roles = {
        source.resolve(name) for name in (settings.target, settings.task, settings.folds, settings.weights) if name
    }
    candidates, n_screened = [], 0
    for table in filter(None, (source.features, source.samples)):
        names = [name for name in table.distinct_names if name not in roles and source.owner(name) is table]
        numeric = list(filter(table.is_numeric, names))
        repeating, count = _repeating_numbers(table, numeric, evidence.target[:, 0])
        n_screened += count - len(repeating)
        for name in repeating:
            candidates.append(_of_numbers(name, table.values([name])[:, 0], is_identifier=name in identifiers))
        candidates.extend(_parts_of_numbers(table, numeric))
        for name in sorted(set(names).difference(numeric)):
            codes, labels = table.codes(name)
            candidates.append(Candidate(name, codes, is_identifier=name in identifiers))
            if len(labels) >= 2 * FEWEST_SUBJECTS and not table.is_date(name):
                candidates.extend(_parts_of_labels(candidates[-1], labels))
    unused = source.incomplete([settings.target])
    candidates = [replace(candidate, codes=np.where(unused, -1, candidate.codes)) for candidate in candidates]
    evidence = replace(evidence, n_candidates=len(candidates) + n_screened)

    findings = list(filter(None, map(evidence.weigh, candidates)))
    if not findings:
        return None
    best = max(findings, key=lambda finding: (finding.strength > 0, finding.is_sure, finding.strength))

    def looks_like_an_id(finding: Finding) -> tuple:
        candidate = finding.candidate
        is_label = candidate.is_identifier or candidate.amounts is None
        return is_label, not could_be_amounts(candidate), candidate.column in settled, not candidate.is_part

    # With few subjects, no two may be of one age, and then the ages group the rows as the ids do.
    equals = [finding for finding in findings if same_groups(finding.candidate.codes, best.candidate.codes)]
    best = replace(best, candidate=max(equals, key=looks_like_an_id).candidate)
    if not best.is_sure or best.candidate.column in settled:
        return best
    return widen(best, [candidate for candidate in candidates if candidate.column not in settled], evidence)
