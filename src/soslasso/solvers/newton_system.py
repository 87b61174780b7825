"""Solves with X' H X + diag(ridge) on a support: by the smaller side's factor, or else by iteration."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from soslasso.linalg.columns import Columns, add_combination, dots, weighted_moments
from soslasso.linalg.gram import Curvature, extend_gram, spread, subtract_curved
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel

LARGEST_FACTOR = 6000
_ITERATIONS = 200


class Incidence(NamedTuple):
    """A sparse matrix E by rows: row j holds value[j] in the columns sets[indptr[j]:indptr[j + 1]]."""

    indptr: Ints
    sets: Ints
    value: Floats
    n_sets: int


@kernel
def whitened(columns: Columns, which: Ints, root: Floats, shares: Floats, scale: Floats, lo: int, hi: int) -> Floats:
    """One row for each column: scale_j S' x_j, where S S' = H.

    `root` is the root of H's diagonal term, and `shares` holds the classes' probabilities.
    """
    Z = np.zeros((len(which), hi - lo))
    for at, j in enumerate(which):
        spread(columns, j, root, root, shares, lo, Z[at])
        for i in range(hi - lo):
            Z[at, i] *= scale[at]
    return Z


@kernel
def _gather_rows(E: Incidence, first: int, scale: Floats, rows: Floats) -> Floats:
    """E' diag(scale) rows, for the rows of E from `first` on."""
    out = np.zeros((E.n_sets, rows.shape[1]))
    for at in range(len(rows)):
        amount = E.value[first + at] * scale[at]
        for g in E.sets[E.indptr[first + at] : E.indptr[first + at + 1]]:
            for i in range(rows.shape[1]):
                out[g, i] += amount * rows[at, i]
    return out


@kernel
def diagonal_of(columns: Columns, which: Ints, weight: Floats) -> Floats:
    out = np.empty(len(which))
    for at, j in enumerate(which):
        out[at] = weighted_moments(columns, j, weight)[1]
    return out


def _factor(matrix: Floats) -> Floats:
    factor, failed = lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The Newton system is not positive definite.")
    return factor


class _ByColumns:
    def __init__(self, G: Floats, ridge: Floats) -> None:
        self._G, self._ridge = G, ridge
        matrix = G.copy()
        matrix.flat[:: len(G) + 1] += ridge
        self._L = _factor(matrix.T)

    def solve(self, v: Floats) -> Floats:
        return lapack.dpotrs(self._L, v, lower=True)[0]

    def coupling(self, E: Incidence, first: int) -> Floats:
        # A product, where the usual difference of two terms would cancel when the ridge is small or large.
        k = len(self._G)
        left = self.solve(_gather_rows(E, first, self._ridge, np.eye(k)).T)
        return _gather_rows(E, first, np.ones(k), self._G) @ left


class _ByRows:
    """Woodbury's identity. Z is whitened, and scaled by `root`, the root of 1 / ridge."""

    def __init__(self, Z: Floats, root: Floats) -> None:
        self._Z, self._root = Z, root
        matrix = blas.dsyrk(1.0, Z.T, lower=True)
        diagonal = matrix.T.reshape(-1)[:: len(matrix) + 1]
        diagonal += 1 + 1e-14 * diagonal
        self._L = _factor(matrix)

    def solve(self, v: Floats) -> Floats:
        v = self._root * v
        return self._root * (v - self._Z @ lapack.dpotrs(self._L, v @ self._Z, lower=True)[0])

    def coupling(self, E: Incidence, first: int) -> Floats:
        B = _gather_rows(E, first, 1 / self._root, self._Z)
        C = blas.dtrsm(1.0, self._L, B.T, lower=True, overwrite_b=True)
        return C.T @ C


def factor_cost(n_columns: Ints, n_rows: Ints, entries: float) -> float:
    """The work of factoring every part, in units of one product with a vector's."""
    side = np.minimum(n_columns, n_rows).astype(float)
    if side.max() > LARGEST_FACTOR:
        return np.inf
    return float((side**3).sum() / 40 + side.max() * entries / 12)


class Factored:
    """One factor for each part. Raises LinAlgError if a negative ridge makes the matrix indefinite."""

    def __init__(
        self, columns: Columns, support: Ints, spans: Ints, edges: Ints, curvature: Curvature, ridge: Floats
    ) -> None:
        diagonal, coupling, width = curvature
        root = np.sqrt(diagonal)
        shares = coupling**2 / diagonal if width > 1 else coupling
        self._parts: list[tuple[slice, _ByColumns | _ByRows]] = []
        positive = bool((ridge > 0).all())
        for (a, b), (lo, hi) in zip(
            itertools.pairwise(spans.tolist()), itertools.pairwise(edges.tolist()), strict=True
        ):
            own = slice(a, b)
            if b - a > hi - lo and positive:
                scale = ridge[own] ** -0.5
                self._parts.append((own, _ByRows(whitened(columns, support[own], root, shares, scale, lo, hi), scale)))
            elif b - a > LARGEST_FACTOR:
                raise np.linalg.LinAlgError("The Newton system is too large to test for definiteness.")
            elif b > a:
                G = np.empty((b - a, b - a))
                extend_gram(columns, support[own], 0, curvature, lo, G)
                self._parts.append((own, _ByColumns(G, ridge[own])))

    def solve(self, v: Floats) -> Floats:
        return np.concatenate([part.solve(v[own]) for own, part in self._parts])

    def coupling(self, E: Incidence) -> Floats:
        """E' ((X' H X)^-1 + diag(1 / ridge))^-1 E."""
        total = np.zeros((E.n_sets, E.n_sets))
        for own, part in self._parts:
            total += part.coupling(E, own.start)
        return 0.5 * (total + total.T)


@kernel
def lower_by_step(
    columns: Columns, support: Ints, step: Floats, edges: Ints, curvature: Curvature, out: Floats
) -> None:
    """out -= H X step."""
    change = np.zeros(len(out))
    add_combination(columns, support, step, change)
    for part in range(len(edges) - 1):
        subtract_curved(curvature, edges[part], edges[part + 1], change, out)


def iterative_cost(entries: float) -> float:
    return _ITERATIONS * entries


def iterate(columns: Columns, support: Ints, edges: Ints, curvature: Curvature, ridge: Floats, v: Floats) -> Floats:
    """An approximate solution by conjugate gradients, for a ridge that is not negative."""
    from scipy.sparse.linalg import LinearOperator, cg

    def times(step: Floats) -> Floats:
        lowered = np.zeros(edges[-1])
        lower_by_step(columns, support, step, edges, curvature, lowered)
        return ridge * step - dots(columns, support, lowered)

    scale = (diagonal_of(columns, support, curvature.diagonal) + ridge) ** -0.5
    matrix = LinearOperator((len(v), len(v)), lambda x: scale * times(scale * x), dtype=float)
    return scale * cg(matrix, scale * v, rtol=1e-3, maxiter=_ITERATIONS)[0]
