"""Sets of variants that lie together on a chromosome."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from soslasso.runtime.arrays import Ints, number_in, whole_number
from soslasso.sets import Sets

_BY_NUMBER = {"23": "X", "24": "Y", "25": "XY", "26": "MT", "M": "MT"}
_MOST_OVERLAP = 0.95


def chromosome_key(name: Any) -> str:
    """One spelling for "chr1" and "1", and for "X" and "23"."""
    key = re.sub("^CHR", "", str(name).strip().upper())
    return _BY_NUMBER.get(key, key)


def _chromosomes(variants: pd.DataFrame) -> Iterator[tuple[str, Ints, Ints]]:
    """Each one's name, with its variants and their positions, in order."""
    codes, names = pd.factorize(variants["chromosome"])
    keys = np.array([chromosome_key(name) for name in names])[codes]
    for key, own in variants["position"].groupby(keys, sort=False):
        own = own.sort_values(kind="stable")
        yield str(key), own.index.to_numpy(), own.to_numpy(np.int64)


def _as_sets(members: dict[str, Ints], variants: pd.DataFrame) -> Sets:
    """A variant that is in none gets a set of its own."""
    alone = np.setdiff1d(np.arange(len(variants)), np.concatenate(list(members.values())))
    sizes = np.append([len(own) for own in members.values()], np.ones(len(alone), int))
    indices = np.concatenate([*map(np.sort, members.values()), alone])
    return Sets(np.append(0, sizes.cumsum()), indices, len(variants), (*members, *variants["id"].iloc[alone]))


def window_sets(variants: pd.DataFrame, width: int, overlap: int) -> Sets:
    width = whole_number(width, "width", 10**10)
    step = width - int(number_in(overlap, "overlap", 0, _MOST_OVERLAP * width))
    members = {}
    for name, own, places in _chromosomes(variants):
        last = np.unique((places - 1) // step)
        numbers = np.unique(last[:, None] - np.arange(-(-width // step)))
        starts = numbers[numbers >= min(last[0], 0)] * step + 1
        spans = zip(places.searchsorted(starts).tolist(), places.searchsorted(starts + width).tolist(), strict=True)
        for (first, stop), start in dict(zip(spans, starts.tolist(), strict=True)).items():
            if first < stop:
                members[f"{name}:{start}-{start + width - 1}"] = own[first:stop]
    return _as_sets(members, variants)


def region_sets(variants: pd.DataFrame, regions: Any, margin: int) -> Sets:
    table, margin = pd.DataFrame(regions), int(number_in(margin, "margin", 0))
    if table.shape[1] != 4:
        raise ValueError(f"regions needs 4 columns (chromosome, start, end and name), but has {table.shape[1]}.")
    bounds = table.iloc[:, 1:3].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if len(faulty := np.flatnonzero(~(bounds[:, 0] <= bounds[:, 1]))):
        raise ValueError(
            f"A region needs a start and an end that is no smaller, unlike {table.iloc[faulty[0]].tolist()}."
        )
    by_name = {name: (own, places) for name, own, places in _chromosomes(variants)}
    members: dict[str, Ints] = {}
    for chromosome, (start, end), name in zip(table.iloc[:, 0], bounds, map(str, table.iloc[:, 3]), strict=True):
        if (key := chromosome_key(chromosome)) in by_name:
            own, places = by_name[key]
            inside = own[places.searchsorted(int(start) - margin) : places.searchsorted(int(end) + margin, "right")]
            if len(inside):
                members[name] = np.union1d(members.get(name, inside), inside)
    if not members:
        raise ValueError("No variant lies in any of the regions. Do they name the chromosomes as the .bim file does?")
    return _as_sets(members, variants)
