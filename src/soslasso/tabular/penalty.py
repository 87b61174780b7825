"""The penalty that the options describe, laid over the table's features."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from soslasso import penalties
from soslasso.formats.labels import NameIndex, listing, name_key
from soslasso.formats.tables import read_pairs
from soslasso.sets import Sets
from soslasso.tabular.columns import column_of_feature
from soslasso.tabular.encoded import EncodedTable


def _listed_sets(path: Path, names: list[str], notes: list[str]) -> Sets:
    """Read a table of features and their sets: in either order, with or without a header."""
    index, sides = NameIndex(names), read_pairs(path)
    found = [[next(iter(index.places(text)), None) for text in side] for side in sides]
    side = int(len(set(found[1]) - {None}) > len(set(found[0]) - {None}))
    members: dict[str, list[int]] = defaultdict(list)
    spelling: dict[str, str] = {}
    for place, label in zip(found[side], sides[1 - side], strict=True):
        if place is not None and label:
            members[spelling.setdefault(name_key(label), label)].append(place)
    if not members:
        raise ValueError(f"{path} names none of the table's features, such as {listing(names[:3])}.")
    if unknown := [text for text, place in zip(sides[side][1:], found[side][1:], strict=True) if place is None]:
        notes.append(f"In {path.name} but not among the features: {listing(list(dict.fromkeys(unknown)))}.")
    alone = sorted(set(range(len(names))).difference(*members.values()))
    if alone:
        notes.append(f"In no set of {path.name}, so each in its own: {listing([names[at] for at in alone])}.")
    lists = [*members.values(), *([at] for at in alone)]
    return Sets.from_lists(lists, len(names), names=[*members, *(names[at] for at in alone)])


def feature_sets(data: EncodedTable, path: str | os.PathLike[str] | None) -> Sets:
    """The file's sets, and a set for each column that is in none. A text column's features stay together."""
    names, owners = [column.name for column in data.all_columns], column_of_feature(data.all_columns)
    edges = np.searchsorted(owners, np.arange(len(names) + 1))
    if path is None:
        return Sets(edges, np.arange(len(owners)), len(owners), tuple(names))
    path = Path(path)
    sets = Sets.from_gmt(path, names) if path.suffix.lower() == ".gmt" else _listed_sets(path, names, data.notes)
    data.notes.extend(f"{note}." for note in sets.notes)
    sizes = np.diff(edges)[sets.indices]
    ends = np.cumsum(sizes)
    indices = np.repeat(edges[sets.indices] - (ends - sizes), sizes) + np.arange(ends[-1])
    return Sets(np.append(0, ends)[sets.indptr], indices, len(owners), sets.names)


def _within_each_task(sets: Sets, n_tasks: int) -> Sets:
    """Copies of the sets that do not span tasks."""
    shifts = np.arange(n_tasks)[:, None]
    indptr = np.append(0, sets.indptr[1:] + shifts * len(sets.indices))
    return Sets(indptr, (sets.indices + shifts * sets.n_features).ravel(), n_tasks * sets.n_features)


def features_by_set(sets: Sets, chosen: np.ndarray, found: np.ndarray, names: np.ndarray) -> list[dict[str, Any]]:
    """The chosen sets that hold a feature in the mask `found`, with those features. A covariate makes no set count."""
    assert sets.names is not None
    members = [(str(sets.names[at]), sets.indices[sets.indptr[at] : sets.indptr[at + 1]]) for at in chosen]
    return [
        {"set": name, "size": len(own), "selected": names[own[found[own]]].tolist()}
        for name, own in members
        if found[own].any()
    ]


def build_penalties(data: EncodedTable) -> tuple[list[Any], str]:
    """One penalty for each `l1_ratio`, and the method's name in words."""
    settings, free = data.settings, data.forced
    if free.all():
        raise ValueError("Every column is unpenalised. Use --penalty least-squares, or --alpha 0, instead.")
    weights = (~free).astype(float) if free.any() else None
    ratios, method = settings.l1_ratio or (0.5,), settings.penalty
    if method == "sos":
        sets = feature_sets(data, settings.sets)
        return [penalties.SOS(sets, ratio, weights=weights) for ratio in ratios], "SOS Lasso"
    if method == "group":
        return [penalties.Group(feature_sets(data, settings.sets), weights=weights)], "group lasso"
    if method == "elastic-net":
        return [penalties.L1L2(ratio, weights=weights) for ratio in ratios], "elastic net"
    if method == "ridge":
        return [penalties.L1L2(0.0, weights=weights)], "ridge"
    if method in ("scad", "mcp"):
        kind = penalties.SCAD if method == "scad" else penalties.MCP
        return [kind(settings.gamma, weights)], kind.__name__
    if method == "slope":
        return [penalties.OWL(weights=weights)], "SLOPE"
    if method == "lq":
        q = penalties.Lq().q if settings.q is None else settings.q
        return [penalties.Lq(q, weights=weights)], f"Lq (q = {q:g})"
    if method == "lasso" and any(len(c.features) > 1 and c.name not in settings.unpenalized for c in data.columns):
        # With every other set a single feature, this is the lasso, but a text column is in or out as a whole.
        sets = feature_sets(data, None)
        if data.task is not None:
            sets = _within_each_task(sets, len(data.task.levels))
        return [penalties.Group(sets, weights=weights)], "lasso, with one set for each text column"
    return [penalties.L1(weights=weights)], "lasso"
