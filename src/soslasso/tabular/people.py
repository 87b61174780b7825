"""The people of a PLINK fileset, matched by id to their phenotypes and covariates."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from soslasso.data.genotypes import Genotypes
from soslasso.formats.labels import listing
from soslasso.formats.plink_tables import read_people_table
from soslasso.formats.tables import Factor, ReadOptions, Table, read_table
from soslasso.tabular.copies import equal_rows
from soslasso.tabular.matching import id_column

# Two people are one if they agree in any of several panels of common variants, so that a few bad calls do no harm.
_PANELS, _PANEL_SIZE, _COMMON = 10, 40, 0.2
_MOST_TWINS = 0.05  # of the people. More than that share a haplotype.


class People(NamedTuple):
    """A row of `table` for each of these `rows` of the genotypes. `covariates` names the columns of that file."""

    table: Table
    rows: np.ndarray
    covariates: list[str]


def _column(table: Table, name: str) -> str | None:
    return next((own for own in table.distinct_names if own.lstrip("#").strip().upper() == name), None)


def _names_families(ids: pd.DataFrame) -> bool:
    return bool((ids["fid"] != ids["iid"]).any() and (ids["fid"] != "0").any())


def _match(genotypes: Genotypes, table: Table) -> tuple[np.ndarray, list[str]]:
    """Each genotyped person's row of the table, or -1, and the columns that hold the ids."""
    ours, fam = genotypes.people[["fid", "iid"]], genotypes.calls.files[0].fam
    family, person = _column(table, "FID"), _column(table, "IID") or id_column(table, set(ours["iid"]), "IID")
    theirs = pd.DataFrame({"fid": table.texts(family or person), "iid": table.texts(person)})
    by_family = family and ((_names_families(ours) and _names_families(theirs)) or ours["iid"].duplicated().any())
    keys = ["fid", "iid"] if by_family else ["iid"]
    wanted, given = (pd.MultiIndex.from_frame(ids[keys]) for ids in (ours, theirs))
    places = np.flatnonzero(given.isin(wanted))
    if not len(places):
        examples = [listing([" ".join(key) for key in ids[:3]]) for ids in (given, wanted)]
        raise ValueError(
            f"{table.source} has no people in common with {fam}. It has {examples[0]}, and that {examples[1]}."
        )
    for source, ids in (table.source, given[places]), (fam, wanted[wanted.isin(given)]):
        if not ids.is_unique:
            remedy = " Give the table a column FID as well." if source is fam else ""
            raise ValueError(
                f"{source} has more than one row for the id {' '.join(ids[ids.duplicated()][0])!r}.{remedy}"
            )
    return np.append(places, -1)[given[places].get_indexer(wanted)], [name for name in (family, person) if name]


def _fam_table(genotypes: Genotypes) -> Table:
    people = genotypes.people
    columns = {"FID": people["fid"], "IID": people["iid"], "SEX": people["sex"].where(people["sex"] > 0)}
    frame = pd.DataFrame(columns | {"PHENO1": people["phenotype"].mask(people["phenotype"] == "-9")})
    return read_table(frame, name=str(genotypes.calls.files[0].fam))


def match_people(genotypes: Genotypes, samples: Any, covariates: Any, reading: ReadOptions, notes: list[str]) -> People:
    """Those who are in every file that is given. Without `samples`, the .fam file gives SEX and PHENO1."""
    found, names, known = list[tuple[Table, np.ndarray]](), [], set(genotypes.people["iid"])
    if samples is None:
        found.append((_fam_table(genotypes), np.arange(len(genotypes))))
    for source, stem in (samples, "PHENO"), (covariates, "COVAR"):
        if source is None:
            continue
        own_reading = reading if stem == "PHENO" else replace(reading, sheet=None, header_row=None, delimiter=None)
        table = read_people_table(source, own_reading, known, stem)
        rows, id_columns = _match(genotypes, table)
        if absent := np.count_nonzero(rows < 0):
            notes.append(f"People left out for having no row in {table.source}: {absent:,} of {len(rows):,}.")
        if unused := len(table) - np.count_nonzero(rows >= 0):
            notes.append(f"Rows of {table.source} that match nobody's genotypes: {unused:,}.")
        if stem == "COVAR":
            names = [name for name in table.names if name not in id_columns]
        found.append((table, rows))
    shared = np.flatnonzero(np.min([rows for _, rows in found], axis=0) >= 0)
    if not len(shared):
        raise ValueError(f"{found[0][0].source} and {found[1][0].source} have no genotyped people in common.")
    first, *others = (table.take(rows[shared]) for table, rows in found)
    if others and samples is None:  # the covariates' own SEX goes before the .fam file's
        first, others = others[0], [first]
    return People(first.join(others[0]) if others else first, shared, names)


def uncoded_status(table: Table, name: str) -> np.ndarray:
    """Which rows have PLINK's 0 for an unknown status, in a column where 1 is a control and 2 a case."""
    values = table.values([name])[:, 0]
    return (values == 0) & (set(values[~np.isnan(values)].tolist()) == {0, 1, 2})


def twins(genotypes: Genotypes, maf: np.ndarray) -> list[np.ndarray]:
    """For each panel, a number that identical twins and duplicate samples share, and -1 for the other people."""
    common = np.flatnonzero(maf >= _COMMON)
    if len(common) < _PANELS * _PANEL_SIZE:
        return []
    spread = common[np.linspace(0, len(common) - 1, _PANELS * _PANEL_SIZE).astype(int)]
    panels = []
    for first in range(_PANELS):
        codes = equal_rows(genotypes.take(features=spread[first::_PANELS]))
        sizes = np.bincount(codes)[codes]
        panels.append(np.where((sizes > 1) & (sizes <= max(2, _MOST_TWINS * len(codes))), codes, -1))
    return panels


def families(people: pd.DataFrame, rows: np.ndarray, panels: list[np.ndarray]) -> Factor | None:
    """Those of `rows`, if any has two members.

    A family shares an FID, unless it is 0 or everyone's, or a parent, or a number in one of the `twins`' panels.
    """
    from scipy.sparse.csgraph import connected_components

    fid, count = people["fid"], len(people)
    within = fid.where((fid != "0") & (fid.nunique() > 1))
    links = [within.radd("family "), people["iid"].radd("person ")]
    if people["iid"].duplicated().any():  # then a parent is named only within a family, which is linked already
        links.pop()
    else:
        links += [people[parent].where(people[parent] != "0").radd("person ") for parent in ("father", "mother")]
    for at, codes in enumerate(panels):
        shared = pd.Series(codes, rows)[codes >= 0].astype(str)
        links.append(shared.radd(f"twins {at} ").reindex(people.index))
    knots, names = pd.factorize(pd.concat(links))
    members = np.tile(np.arange(count), len(links))[knots >= 0]
    size = count + len(names)
    graph = sparse.coo_array((np.ones(len(members)), (members, count + knots[knots >= 0])), shape=(size, size))
    labels = connected_components(graph, directed=False)[1][rows]
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return None if len(firsts) == len(rows) else Factor("family", tuple(fid.iloc[rows[firsts]]), codes)
