"""Rearranging labels as the null hypothesis allows."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import gammaln

from soslasso.formats.permutations import read_permutations, restrict_orders
from soslasso.study.reading.files import naming
from soslasso.study.statistics.blocks import codes, is_split
from soslasso.study.subjects import Subject
from soslasso.study.target import Target

# Fewer could never give a p-value of 0.05.
FEWEST_ORDERS = 20


@dataclass(frozen=True)
class Exchange:
    """Which of one subject's blocks may trade labels: those of one `stratum`.

    `rows` lists the rows block by block, and `sizes` says how many each block has. `given` holds the orders
    of a file, as each block's place in them.
    """

    rows: np.ndarray
    sizes: np.ndarray
    stratum: np.ndarray
    given: np.ndarray | None = None

    @classmethod
    def of(cls, subject: Subject, orders: np.ndarray | None = None) -> "Exchange":
        by_block = np.argsort(subject.block, kind="stable")
        members = np.split(by_block, np.flatnonzero(np.diff(subject.block[by_block])) + 1)
        members.sort(key=lambda rows: subject.rows[rows[0]])
        first, sizes = np.array([(rows[0], len(rows)) for rows in members]).T
        runs = subject.labels.get("spanned runs", subject.runs)
        block_runs = np.array(["\n".join(sorted(set(runs[rows]))) for rows in members])
        # A block with several labels hands over their sequence, which needs a block of its own size.
        mixed = is_split(subject.block, subject.y).any()
        given = None if orders is None else np.argsort(orders, axis=1)[:, subject.rows[first]]
        return cls(np.concatenate(members), sizes, codes(subject.fold[first], block_runs, sizes * mixed), given)

    def permute(self, y: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
        """Within each stratum the blocks line up by their keys, and give their labels in that order."""
        keys = rng.random(len(self.sizes)) if self.given is None else self.given[number]
        donors = np.empty(len(keys), np.int64)
        donors[np.argsort(self.stratum, kind="stable")] = np.lexsort((keys, self.stratum))
        starts, donor = np.cumsum(self.sizes) - self.sizes, np.repeat(donors, self.sizes)
        position = np.arange(len(y)) - np.repeat(starts, self.sizes)
        moved = np.empty_like(y)
        moved[self.rows] = y[self.rows[starts[donor] + position % self.sizes[donor]]]
        return moved

    def log_orders(self, y: np.ndarray) -> float:
        """The logarithm of the number of distinct arrangements of `y`."""
        blocks = np.split(y[self.rows], np.cumsum(self.sizes)[:-1])
        contents = (tuple(labels) if np.ptp(labels) else (labels[0].item(),) for labels in blocks)
        repeats = np.array(list(Counter(zip(self.stratum, contents, strict=True)).values()))
        return float(gammaln(np.bincount(self.stratum) + 1).sum() - gammaln(repeats + 1).sum())


@dataclass(frozen=True)
class Permutations:
    """An endless, seeded sequence of relabellings, of which asking for more never changes the first."""

    exchanges: list[Exchange]
    seed: int

    def labels(self, y: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        """Every subject's labels in permutation `number`, counting from 0."""
        rng = np.random.default_rng([self.seed, number])
        return [exchange.permute(own, number, rng) for exchange, own in zip(self.exchanges, y, strict=True)]


def read_orders(
    file: Path, variable: str, subjects: Sequence[Subject], ids: Sequence[str | None], count: int
) -> list[np.ndarray]:
    """Each subject's first `count` orders of all its rows, from a WISC_MVPA file."""
    stored, orders = read_permutations(file, variable), []
    for subject, given_id in zip(subjects, ids, strict=True):
        numbers = [str(int(digits)) for digits in re.findall(r"\d+", subject.id)]
        names = [given_id] if given_id else [subject.id, *(numbers if len(numbers) == 1 else ())]
        with naming(subject.id):
            if (name := next((name for name in names if name in stored), None)) is None:
                raise ValueError(f"{file} has orders only for {', '.join(stored)}. Set its permutation_id.")
            if len(stored[name]) < count:
                raise ValueError(f"{file} holds {len(stored[name])} permutations, fewer than the {count} asked for")
            try:
                orders.append(restrict_orders(stored[name][:count], np.ones(subject.n_table_rows, bool)))
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None
    return orders


def check_orders(permutations: Permutations, subjects: Sequence[Subject], target: Target, count: int) -> None:
    """Refuse a test that the design leaves too little room for."""
    rule = "Labels move only among rows (or whole blocks) that share both run and fold"
    if any(subject.has_blocks for subject in subjects):
        rule += " (set blocks = false if rows of a class are adjacent only because the table is sorted)"
    for subject in subjects:
        if subject.drift_order is not None:
            raise ValueError(
                f"Subject {subject.id}: '{target.column}' in {subject.table_file} changes slowly from row to "
                "row, so shuffling single rows would give p-values that are too small. Name long stretches "
                "with 'blocks'."
            )
    for contrast, name in enumerate(target.contrasts):
        total = 0.0
        for exchange, subject in zip(permutations.exchanges, subjects, strict=True):
            total += (own := exchange.log_orders(target.response(subject.y, contrast)))
            if own < 1e-6:
                raise ValueError(
                    f"Subject {subject.id}: {subject.table_file} allows too few distinct orders of '{name}' "
                    f"to permute: only its own. {rule}; use larger folds."
                )
        if total < math.log(max(count, FEWEST_ORDERS)) - 1e-9:
            raise ValueError(
                f"There are too few distinct orders of '{name}' for a test with {count} permutations: "
                f"{round(math.exp(total))}. {rule}; use larger folds, or no more permutations than that "
                f"(and at least {FEWEST_ORDERS})."
            )
    if permutations.exchanges[0].given is not None:
        y = [subject.y for subject in subjects]
        distinct = {np.concatenate(permutations.labels(y, number)).tobytes() for number in range(count)}
        if 2 * len(distinct) < count:
            raise ValueError(f"The permutation file gives too few distinct orders: {len(distinct)} of {count}. {rule}.")


def p_values(observed: np.ndarray | float, null: np.ndarray) -> np.ndarray:
    """The share of the permutations, with the real labels as one of them, that reach each observed value."""
    # Scores that are equal but for rounding are ties, and a tie counts against significance.
    below = np.searchsorted(np.sort(null), observed - 1e-9 * np.maximum(np.abs(observed), np.abs(null).max()))
    return (1 + len(null) - below) / (1 + len(null))
