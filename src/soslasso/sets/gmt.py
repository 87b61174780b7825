"""Gene sets from GMT files: on each line a name, a description and the genes, separated by tabs."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..runtime.text import decode_text, looks_binary
from .members import MAX_MEMBERSHIPS

MAX_BYTES = 500 * 2**20


def gene_name(name: object) -> str:
    """A column's name as a GMT file would spell it. Tables often hold Entrez ids as floats."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return (name.decode() if isinstance(name, bytes) else str(name)).strip()


def _genes_in(cell: str) -> list[str]:
    """Enrichr puts a weight after each gene ("TP53,1.0"), and array makers join a probe's genes with ///."""
    gene, comma, weight = cell.rpartition(",")
    weighted = comma and weight.replace(".", "", 1).isdigit()
    return [part.strip() for part in (gene if weighted else cell).split("///")]


def _unquoted(cell: str) -> str:
    """GMT has no quoting, but spreadsheets and R add it."""
    return cell[1:-1].replace('""', '"').strip() if cell.startswith('"') and cell.endswith('"') else cell


def _records(path: Path) -> Iterator[tuple[int, list[str]]]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the {MAX_BYTES >> 20} MB limit for a GMT file.")
    try:
        text = decode_text(path.read_bytes(), path)
    except ValueError:
        text = None
    if text is None or looks_binary(text):
        raise ValueError(f"{path} is not a text file. Unpack it, or save it as tab-separated UTF-8.")
    for number, line in enumerate(io.StringIO(text, newline=""), start=1):
        cells = [_unquoted(cell.strip()) for cell in line.split("\t")]
        if any(cells) and not cells[0].startswith("#"):
            yield number, cells


def read_gmt(path: Path, features: Sequence[str]) -> tuple[list[list[int]], list[str], list[str]]:
    """Return the columns and the name of each set that has any, and notes on what was left out."""
    columns = defaultdict(list)
    for column, feature in enumerate(features):
        columns[feature].append(column)
    # Sources differ in letter case (C1orf43, C1ORF43). It is ignored unless it tells two columns apart.
    spellings = defaultdict(list)
    for feature in columns:
        spellings[feature.casefold()].append(feature)
    spelling = {key: found[0] for key, found in spellings.items() if len(found) == 1}
    lists, names = [], []
    unknown: set[str] = set()
    n_lines = n_undescribed = n_memberships = 0
    for number, cells in _records(path):
        genes = set(filter(None, cells[2:]))
        if not genes:
            raise ValueError(
                f"{path}, line {number}: the set {cells[0][:60]!r} is empty. "
                "A line needs a name, a description and at least one gene, separated by tabs."
            )
        n_lines += 1
        n_undescribed += cells[1] in columns and cells[1] != cells[0] and cells[1] not in genes
        genes = {gene for cell in genes for gene in ([cell] if cell in columns else _genes_in(cell))}
        genes = {gene if gene in columns else spelling.get(gene.casefold(), gene) for gene in genes}
        unknown.update(gene for gene in genes if gene not in columns)
        members = [column for gene in genes for column in columns.get(gene, ())]
        n_memberships += len(members)
        if n_memberships > MAX_MEMBERSHIPS:
            raise ValueError(f"{path}, line {number}: past the limit of {MAX_MEMBERSHIPS:,} memberships.")
        if members:
            lists.append(members)
            names.append(cells[0])
    if not n_lines:
        raise ValueError(f"{path} holds no sets.")
    if 2 * n_undescribed > n_lines:
        raise ValueError(
            f"{path}: the second field of most lines is a gene, but GMT keeps it for a description. "
            "Insert a column there; it may be blank."
        )
    if not lists:
        raise ValueError(
            f"{path}: none of its genes (such as {sorted(unknown)[:3]}) is among feature_names "
            f"(such as {list(features[:3])}). Check that they use the same kind of identifier."
        )
    left_out = {"Genes with no column": len(unknown), "Sets left out for having none": n_lines - len(lists)}
    return lists, names, [f"{what}: {count:,}" for what, count in left_out.items() if count]
