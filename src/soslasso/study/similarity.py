"""A matrix of similarities or distances between items, and its embedding in a few dimensions."""

import re
from collections import Counter
from numbers import Integral
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from soslasso.formats.labels import label_key, listing
from soslasso.formats.tables import Table
from soslasso.study.reading.tables import advising_keys, read_numbers, read_samples
from soslasso.study.schema import TablesSection

MAX_ITEMS = 10_000
_ROUNDING = 1e-5  # of the largest entry
# Of the eigenvalues' total size. Rounding to two decimals gives a few per cent, and distances give a half.
_MOST_NEGATIVE = 0.1
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)


class Embedding(NamedTuple):
    """Coordinates C, whose inner products C C' are the nearest of their rank to the similarities S."""

    coordinates: np.ndarray  # items x rank
    residual: float  # ||S - C C'|| / ||S|| in the Frobenius norm, with C scaled
    eigenvalues: np.ndarray  # all those of S, falling


def _cell(matrix: np.ndarray, row: int, column: int) -> str:
    return f"row {row + 1}, column {column + 1} is {matrix[row, column]:.6g}"


def _symmetric(matrix: ArrayLike, kind: str) -> np.ndarray:
    matrix = np.asarray(matrix, dtype=float)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(f"the {kind} matrix must be square, but its shape is {matrix.shape}")
    if not 2 <= len(matrix) <= MAX_ITEMS:
        raise ValueError(f"the {kind} matrix must have from 2 to {MAX_ITEMS:,} items, not {len(matrix):,}")
    if not np.isfinite(matrix).all():
        raise ValueError(
            f"the {kind} matrix must be finite, but {_cell(matrix, *np.argwhere(~np.isfinite(matrix))[0])}"
        )
    asymmetry = np.abs(matrix - matrix.T)
    if asymmetry.max() > _ROUNDING * np.abs(matrix).max():
        row, column = divmod(int(asymmetry.argmax()), len(matrix))
        cells = f"{_cell(matrix, row, column)} and {_cell(matrix, column, row)}"
        raise ValueError(f"the {kind} matrix must be symmetric, but {cells}")
    return (matrix + matrix.T) / 2


def _inner_products(distances: np.ndarray) -> np.ndarray:
    """Classical scaling: those of points at these distances, about their mean."""
    rounding = _ROUNDING * np.abs(distances).max()
    if (own := np.abs(distances.diagonal())).max() > rounding:
        cell = _cell(distances, int(own.argmax()), int(own.argmax()))
        raise ValueError(f"an item's distance from itself must be 0, but {cell}. Are these similarities?")
    if distances.min() < -rounding:
        cell = _cell(distances, *divmod(int(distances.argmin()), len(distances)))
        raise ValueError(f"a distance cannot be negative, but {cell}")
    products = distances**2 / -2
    products -= products.mean(axis=0)
    return products - products.mean(axis=1, keepdims=True)


def _refuse_indefinite(similarities: np.ndarray, eigenvalues: np.ndarray) -> None:
    share = -eigenvalues[eigenvalues < 0].sum() / np.abs(eigenvalues).sum()
    if share > _MOST_NEGATIVE:
        is_hollow = np.abs(similarities.diagonal()).max() <= _ROUNDING * np.abs(similarities).max()
        raise ValueError(
            f"the similarity matrix must be nearly positive semidefinite, but negative eigenvalues make up {share:.0%} "
            f"of the total, and the limit is {_MOST_NEGATIVE:.0%}. "
            + ("Its diagonal is 0: are these distances?" if is_hollow else "Turn it into distances, and give those")
        )


def _rank_for(residual: float, residuals: np.ndarray) -> int:
    if not 0 < residual <= 1:
        raise ValueError(f"residual must be above 0 and at most 1, not {residual}")
    if residuals[-1] > residual:
        raise ValueError(f"no rank gives a residual of {residual}: the least is {residuals[-1]:.3g}")
    return int(np.argmax(residuals <= residual)) + 1


def embed(
    matrix: ArrayLike,
    *,
    kind: Literal["similarity", "distance"] = "similarity",
    rank: int | None = None,
    residual: float | None = None,
    scale: bool = True,
) -> Embedding:
    """Give each item coordinates along the leading eigenvectors of the similarities.

    Parameters
    ----------
    matrix : array, items x items
    kind : {"similarity", "distance"}
        Similarities are taken as they are, uncentred. Distances are squared and centred, as in classical scaling.
    rank, residual : optional
        Give one: the number of dimensions, or the residual that the fewest possible must reach.
    scale : bool
        Whether a dimension's length is the root of its eigenvalue, or 1. Its largest entry is positive.
    """
    if kind not in ("similarity", "distance"):
        raise ValueError(f"kind must be 'similarity' or 'distance', not {kind!r}")
    if (rank is None) == (residual is None):
        raise ValueError("give either rank or residual")
    similarities = _symmetric(matrix, kind)
    if not similarities.any():
        raise ValueError(f"the {kind} matrix is 0 throughout")
    if kind == "distance":
        similarities = _inner_products(similarities)
    eigenvalues, vectors = (part[..., ::-1] for part in np.linalg.eigh(similarities))
    if kind == "similarity":
        _refuse_indefinite(similarities, eigenvalues)
    relative = eigenvalues / np.abs(eigenvalues).max()
    n_positive = int(np.sum(relative > len(relative) * np.finfo(float).eps))
    tails = np.append(np.cumsum(relative[::-1] ** 2)[::-1], 0)
    residuals = np.sqrt(tails[1 : n_positive + 1] / tails[0])
    if residual is not None:
        rank = _rank_for(residual, residuals)
    if not isinstance(rank, Integral) or not 1 <= int(rank) <= n_positive:
        raise ValueError(f"rank is {rank}, but must be a whole number from 1 to the matrix's {n_positive} dimensions")
    vectors = vectors[:, :rank]
    sizes = np.abs(vectors)
    largest = np.argmax(sizes >= (1 - _ROUNDING) * sizes.max(axis=0), axis=0)  # the first, where several tie
    coordinates = vectors * np.sign(vectors[largest, np.arange(rank)])
    if scale:
        coordinates *= np.sqrt(eigenvalues[:rank])
    return Embedding(coordinates, float(residuals[rank - 1]), eigenvalues.copy())


def _keys(names: list[str], axis: str, table: Table, keep_case: bool) -> list[str]:
    keys = [label_key(name, keep_case) for name in names]
    counts = Counter(keys)
    if repeated := [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]:
        raise ValueError(f"{table.source}: several {axis} name the same item: {listing(repeated)}")
    return keys


def _named_matrix(table: Table, keep_case: bool) -> tuple[np.ndarray, list[str]]:
    by_place = table.names[0] if len(table.names) > len(table) else None
    naming = next((name for name in table.distinct_names if not table.is_numeric(name)), by_place)
    names = [name for name in table.names if name != naming]
    if len(names) != len(table):
        raise ValueError(
            f"{table.source} must be square, but has {len(table)} rows and {len(names)} columns of items. "
            "If its header was missed, give --header-row"
        )
    columns = _keys(names, "columns", table, keep_case)
    matrix = table.matrix(names, allow_missing=True)
    if naming is not None:
        row_names = table.texts(naming)
        row_of = {key: row for row, key in enumerate(_keys(row_names, "rows", table, keep_case))}
        if lacking := [name for name, key in zip(names, columns, strict=True) if key not in row_of]:
            spare = [row_names[row_of[key]] for key in sorted(row_of.keys() - set(columns))]
            raise ValueError(f"{table.source} has no row for {listing(lacking)}, and no column for {listing(spare)}")
        matrix = matrix[[row_of[key] for key in columns]]
    matrix = _mirrored(matrix)
    if np.isnan(matrix).any():
        row, column = np.argwhere(np.isnan(matrix))[0]
        raise ValueError(f"{table.source} has no value for {names[row]!r} with {names[column]!r}")
    return matrix, names


def _mirrored(matrix: np.ndarray) -> np.ndarray:
    """Fill a triangle that was left blank."""
    return np.where(np.isnan(matrix), matrix.T, matrix) if len(matrix) == matrix.shape[1] else matrix


def read_similarity(file: Path, variable: str | None, options: TablesSection) -> tuple[np.ndarray, list[str] | None]:
    """The matrix and its items' names, which only a table with a header has. Rows are put in the columns' order."""
    if variable is None and file.suffix.lower() not in (".npy", ".npz", ".mat"):
        with advising_keys("matrices"):
            table = read_samples(file, options)
            # Without a header, the first row and column would pass for matching names.
            is_bare = len(table.names) == len(table) + 1 and _NUMBER.fullmatch(table.names[0])
            if not is_bare:
                return _named_matrix(table, options.keep_case)
    return _mirrored(read_numbers(file, options, variable).astype(float)), None
