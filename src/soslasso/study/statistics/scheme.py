"""Choosing a study's permutations, and refusing a test that its design has too little room for."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soslasso.formats.permutations import read_permutations, restrict_orders
from soslasso.study.grouping import codes, group_means
from soslasso.study.reading.files import find_one, naming
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile
from soslasso.study.statistics.blocks import BlockDecision
from soslasso.study.statistics.items import Items, items_by_design
from soslasso.study.statistics.permutations import Permutations
from soslasso.study.target import Target

# Fewer could never give a p-value of 0.05.
FEWEST_ORDERS = 20
# Twice that, since swapping two classes in every subject at once changes no score.
_FEWEST_SHARED_ORDERS = 2 * FEWEST_ORDERS
_TRIAL_DRAWS = 100
_FEWEST_DRAWS_FITTED = 5
_CLEAR_DEVIATIONS = 4.5
_FIXED = "the permutation tests treat the items as fixed: their p-values speak of these items, not of others like them"


@dataclass(frozen=True)
class Scheme:
    """The permutations, and what they do about items."""

    permutations: Permutations
    statement: str
    items_fixed: bool


def choose_scheme(
    subjects: Sequence[Subject],
    target: Target,
    settings: StudyFile,
    blocks: BlockDecision,
    named: Items | None,
    folder: Path,
) -> Scheme:
    """Share the permutations among rows of one item where that can be done, and otherwise say that it is not."""
    asked = settings.permutations
    make = functools.partial(Permutations, subjects, target, asked.seed, match_sizes=blocks.kind == "named")
    if asked.count:
        _check_orders(subjects, target, blocks, asked.count)
    if asked.file:
        file = find_one(folder, asked.file)
        permutations = make(orders=_read_orders(file, asked.variable, subjects, asked.count))
        _check_distinct(permutations, asked.count, blocks)
        statement = (
            f"The orders of {file.name} are applied within each run and fold, never across them. Unless they are "
            f"the same for subjects who saw the same items, {_FIXED}."
        )
        return Scheme(permutations, statement, True)
    if settings.items is False:
        return Scheme(make(), f"As the study file says, {_FIXED}.", True)
    reason = "No 'items' column says which rows show the same item"
    if named:
        permutations = make(items=named.numbers)
        obstacle = _obstacle(permutations, subjects, target)
        if not obstacle:
            return _shared_scheme(permutations, named)
        reason = f"The items of {named.source} cannot trade labels, since {obstacle}"
        if settings.items and asked.count:
            raise ValueError(f"{reason}. Set items = false for tests that treat the items as fixed.")
    if not settings.average and (by_design := items_by_design(subjects)):
        permutations = make(items=by_design.numbers)
        if not _obstacle(permutations, subjects, target):
            if named:
                return Scheme(permutations, f"{reason}, so {_FIXED}. Identical designs share their permutations.", True)
            return _shared_scheme(permutations, by_design)
    return Scheme(make(), f"{reason}, so {_FIXED}.", True)


def _shared_scheme(permutations: Permutations, items: Items) -> Scheme:
    statement = f"Rows that show the same item, going by {items.source}, get the same permutation in every subject."
    if not items.complete:
        statement += f" That does not cover all the subjects, and between the others {_FIXED}."
    return Scheme(permutations, statement, not items.complete)


def _obstacle(permutations: Permutations, subjects: Sequence[Subject], target: Target) -> str | None:
    """Why permutations of whole items would be no test of these labels."""
    contrasts = range(len(target.contrasts))
    if min(map(permutations.log_orders, contrasts)) < math.log(_FEWEST_SHARED_ORDERS):
        return "they have too few distinct orders"
    rng = np.random.default_rng(0)
    draws = [permutations.draw(rng) for _ in range(_TRIAL_DRAWS)]
    if sum(map(permutations.can_be_fitted, draws)) < _FEWEST_DRAWS_FITTED:
        return "nearly all their orders leave a class in too few folds"
    # Where subjects met the items in different runs, labels cross runs. That is fair unless the real ones follow them.
    owner = np.repeat(np.arange(len(subjects)), [len(subject.y) for subject in subjects])
    cells = codes(owner, np.concatenate([codes(subject.runs, subject.fold) for subject in subjects]))
    labellings = [np.concatenate(own) for own in [[subject.y for subject in subjects], *draws]]
    real, *permuted = _between_cells(labellings, owner, cells, target)
    if real > np.mean(permuted) + _CLEAR_DEVIATIONS * np.std(permuted) + 1e-3:
        return "that would break the tie between the labels and the runs or folds"
    return None


def _between_cells(labellings: list[np.ndarray], owner: np.ndarray, cells: np.ndarray, target: Target) -> np.ndarray:
    """How much each labelling differs between runs and folds: a chi-square, whose cube root is nearly normal."""
    totals = np.zeros(len(labellings))
    for contrast in range(len(target.contrasts)):
        responses = np.column_stack([target.response(y, contrast) for y in labellings]).astype(float)
        responses -= group_means(responses, owner)[owner]
        spreads = np.sqrt(group_means(responses**2, owner))[owner]
        scaled = np.divide(responses, spreads, np.zeros(responses.shape), where=spreads > 0)
        totals += (np.bincount(cells) @ group_means(scaled, cells) ** 2).reshape(len(labellings), -1).sum(axis=1)
    return totals ** (1 / 3)


def _read_orders(file: Path, variable: str, subjects: Sequence[Subject], count: int) -> list[np.ndarray]:
    """As many orders of all their rows as every subject has in a WISC_MVPA file, which must be `count` or more."""
    stored, orders = read_permutations(file, variable), []
    for subject in subjects:
        numbers = [str(int(digits)) for digits in re.findall(r"\d+", subject.id)]
        names = [subject.id, *numbers] if len(numbers) == 1 else [subject.id]
        if subject.files.permutation_id:
            names = [subject.files.permutation_id]
        with naming(subject.id):
            if (name := next((name for name in names if name in stored), None)) is None:
                raise ValueError(f"{file} has orders only for {', '.join(stored)}. Set its permutation_id.")
            if len(stored[name]) < count:
                raise ValueError(f"{file} holds {len(stored[name])} permutations, fewer than the {count} asked for")
            try:
                orders.append(restrict_orders(stored[name], np.ones(sum(map(len, subject.tables)), bool)))
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None
    return [own[: min(map(len, orders))] for own in orders]


def _rule(blocks: BlockDecision) -> str:
    rule = "Labels move only among rows (or whole blocks) that share both run and fold, so use larger folds."
    if blocks.kind == "time":
        rule += " Each must hold several stretches of time, and 'blocks' can name shorter ones."
    return rule + blocks.advice


def _check_orders(subjects: Sequence[Subject], target: Target, blocks: BlockDecision, count: int) -> None:
    alone = [Permutations([subject], target, 0, match_sizes=blocks.kind == "named") for subject in subjects]
    for contrast, name in enumerate(target.contrasts):
        log_orders = [own.log_orders(contrast) for own in alone]
        if min(log_orders) < 1e-6:
            stuck = subjects[int(np.argmin(log_orders))]
            raise ValueError(
                f"Subject {stuck.id}: {stuck.table_file} allows too few distinct orders of '{name}' to permute: "
                f"only its own. {_rule(blocks)}"
            )
        if sum(log_orders) < math.log(max(count, FEWEST_ORDERS)) - 1e-9:
            raise ValueError(
                f"There are too few distinct orders of '{name}' for a test with {count} permutations: "
                f"{round(math.exp(sum(log_orders)))}. A test needs as many as its permutations, and at least "
                f"{FEWEST_ORDERS}. {_rule(blocks)}"
            )


def _check_distinct(permutations: Permutations, count: int, blocks: BlockDecision) -> None:
    distinct = {np.concatenate(permutations.labels(number)).tobytes() for number in range(count)}
    if 2 * len(distinct) < count:
        raise ValueError(
            f"The permutation file gives too few distinct orders: {len(distinct)} of {count}. {_rule(blocks)}"
        )
