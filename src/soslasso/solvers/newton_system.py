"""Solves with X' H X + diag(ridge) on a support: by the smaller side's factor, or else by iteration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from soslasso.linalg.columns import Columns, add_combination, weighted_moments
from soslasso.linalg.gram import Curvature, spread, subtract_curved
from soslasso.linalg.large_gram import fill_gram
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, lean_kernel, unsigned
from soslasso.solvers import heuristics
from soslasso.solvers.inner import Working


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
def _rows_of(E: Incidence, first: int, stop: int) -> tuple[Incidence, Ints]:
    """These rows of E, without the columns that are empty there; and the columns that are left."""
    indptr, sets = E.indptr[first : stop + 1].copy(), E.sets[E.indptr[first] : E.indptr[stop]].copy()
    place, kept, count = np.zeros(E.n_sets, np.int64), np.empty(E.n_sets, np.int64), 0
    for at in range(len(indptr)):
        indptr[at] -= E.indptr[first]
    for g in sets:
        place[g] = 1
    for g in range(E.n_sets):
        kept[count] = g
        place[g], count = count, count + place[g]
    for at, g in enumerate(sets):
        sets[at] = place[g]
    return Incidence(indptr, sets, E.value[first:stop], count), kept[:count]


@lean_kernel
def add_within(total: Floats, places: Ints, square: Floats) -> None:
    """Add `square` to these rows and columns of `total`."""
    for a in range(len(places)):
        row = total[places[a]]
        for b in range(len(places)):
            row[unsigned(places[b])] += square[a, b]


@kernel
def _gather_rows(E: Incidence, scale: Floats, rows: Floats) -> Floats:
    """E' diag(scale) rows."""
    out = np.zeros((E.n_sets, rows.shape[1]))
    for at in range(len(rows)):
        amount = E.value[at] * scale[at]
        for g in E.sets[E.indptr[at] : E.indptr[at + 1]]:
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

    def coupling(self, E: Incidence) -> Floats:
        # A product, where the usual difference of two terms would cancel when the ridge is small or large.
        k = len(self._G)
        left = self.solve(_gather_rows(E, self._ridge, np.eye(k)).T)
        return _gather_rows(E, np.ones(k), self._G) @ left


class _ByRows:
    """Woodbury's identity. Z is whitened, and scaled by `root`, the root of 1 / ridge."""

    def __init__(self, Z: Floats, root: Floats) -> None:
        self._Z, self._root = Z, root
        matrix = blas.dsyrk(1.0, Z.T, lower=True)
        diagonal = matrix.T.reshape(-1)[:: len(matrix) + 1]
        diagonal += 1 + 1e-14 * diagonal
        self._L = _factor(matrix)

    def solve(self, v: Floats) -> Floats:
        root = self._root if v.ndim == 1 else self._root[:, None]
        v = root * v
        return root * (v - self._Z @ lapack.dpotrs(self._L, self._Z.T @ v, lower=True)[0])

    def coupling(self, E: Incidence) -> Floats:
        B = _gather_rows(E, 1 / self._root, self._Z)
        C = blas.dtrsm(1.0, self._L, B.T, lower=True, overwrite_b=True)
        return C.T @ C


def shared_columns(working: Working, support: Ints) -> int:
    """How many columns each output has, if all of them have the very same ones. Otherwise 0."""
    stack = working.regression.stack
    size, left_over = divmod(len(support), stack.n_outputs)
    if stack.n_outputs == 1 or len(stack.designs) > 1 or left_over or not size:
        return 0
    ids = working.ids[support].reshape(-1, size) - stack.column_edges[:-1, None]
    return size if (ids == ids[0]).all() and not isinstance(stack.stretch, np.ndarray) else 0


def _distinct_parts(working: Working, support: Ints) -> list[tuple[int, int, int, int]]:
    """The `spans`. In least squares, responses on the same columns share one Hessian, and the first stands in."""
    if working.regression.loss.quadratic and (size := shared_columns(working, support)):
        return [(0, size, 0, int(working.regression.response.edges[1]))]
    return list(working.spans(support))


def newton_costs(working: Working, support: Ints) -> tuple[float, float]:
    """The work of one pass over these columns, and of factoring their Newton system."""
    one_pass = float(working.columns.size[support].sum()) + heuristics.COLUMN_COST * len(support) + 1
    sides = [min(b - a, hi - lo) for a, b, lo, hi in _distinct_parts(working, support)]
    gram_pass = one_pass * len(sides) / (len(working.parts) - 1)
    if max(sides) > heuristics.LARGEST_FACTOR:
        return one_pass, np.inf
    cubes = sum(side**3 for side in sides)
    if working.regression.response.width > 1:  # each column's image spans all the classes
        cubes += heuristics.CHOLESKY_SPEED * 2 * len(support) * working.regression.stack.n_rows // len(sides)
    return one_pass, cubes / heuristics.CHOLESKY_SPEED + max(sides) * gram_pass / heuristics.GRAM_SPEED


def _part_gram(working: Working, own: Ints, curvature: Curvature, lo: int) -> Floats:
    regression = working.regression
    if regression.loss.quadratic and len(own) * working.columns.size[own].sum() > heuristics.CALL_COST:
        return regression.memory.constant_gram(working.columns, own, working.ids[own], curvature, lo)
    G = np.empty((len(own), len(own)))
    fill_gram(working.columns, own, 0, curvature, lo, G)
    return G


def gram(working: Working, support: Ints, curvature: Curvature, size: int) -> Floats:
    """A matrix of this size that starts with the loss's Hessian on the support."""
    G = np.zeros((size, size))
    for a, b, lo, _ in working.spans(support):
        G[a:b, a:b] = _part_gram(working, support[a:b], curvature, lo)
    return G


class Factored:
    """One factor for each part. Raises LinAlgError if a negative ridge makes the matrix indefinite."""

    def __init__(self, working: Working, support: Ints, curvature: Curvature, ridge: Floats) -> None:
        root = np.sqrt(curvature.diagonal)
        shares = curvature.coupling**2 / curvature.diagonal if curvature.width > 1 else curvature.coupling
        can_whiten = not curvature.couple and bool((ridge > 0).all())
        self._parts: list[tuple[slice, _ByColumns | _ByRows]] = []
        spans = _distinct_parts(working, support)
        self._copies = (len(working.parts) - 1) // len(spans)
        if self._copies > 1 and np.ptp(ridge.reshape(self._copies, -1), axis=0).any():
            spans, self._copies = list(working.spans(support)), 1
        for a, b, lo, hi in spans:
            own = slice(a, b)
            if b - a > hi - lo and can_whiten:
                scale = ridge[own] ** -0.5
                Z = whitened(working.columns, support[own], root, shares, scale, lo, hi)
                self._parts.append((own, _ByRows(Z, scale)))
            elif b - a > heuristics.LARGEST_FACTOR:
                raise np.linalg.LinAlgError("The Newton system is too large to test for definiteness.")
            elif b > a:
                self._parts.append((own, _ByColumns(_part_gram(working, support[own], curvature, lo), ridge[own])))

    def solve(self, v: Floats) -> Floats:
        if self._copies > 1:
            return self._parts[0][1].solve(v.reshape(self._copies, -1).T).T.ravel()
        return np.concatenate([part.solve(v[own]) for own, part in self._parts])

    def coupling(self, E: Incidence) -> Floats:
        """E' ((X' H X)^-1 + diag(1 / ridge))^-1 E."""
        total = np.zeros((E.n_sets, E.n_sets))
        for own, part in self._parts:
            size = own.stop - own.start
            if self._copies > 1 and _repeats(E, self._copies):  # then the copies' sum is an elementwise product
                values, sets = E.value.reshape(self._copies, size), E.sets[E.indptr[: size + 1][:-1]]
                held = np.diff(E.indptr[: size + 1]).nonzero()[0]
                each = part.coupling(Incidence(np.arange(size + 1), np.arange(size), np.ones(size), size))
                total[np.ix_(sets[held], sets[held])] = (each * (values.T @ values))[np.ix_(held, held)]
            else:
                for first in range(own.start, own.start + self._copies * size, size):
                    rows, touched = _rows_of(E, first, first + size)
                    if len(touched):
                        add_within(total, touched, part.coupling(rows))
        return 0.5 * (total + total.T)


def _repeats(E: Incidence, copies: int) -> bool:
    """Whether each set has one column, and the same one in every copy."""
    if len(E.sets) != copies * E.n_sets or np.ptp(np.diff(E.indptr).reshape(copies, -1), axis=0).any():
        return False
    sets = E.sets.reshape(copies, -1)
    return bool((sets == sets[0]).all() and np.diff(E.indptr).max() == 1 and len(set(sets[0].tolist())) == E.n_sets)


def factored(working: Working, support: Ints, curvature: Curvature, ridge: Floats) -> Factored | None:
    try:
        return Factored(working, support, curvature, ridge)
    except np.linalg.LinAlgError:
        return None


@kernel
def lower_by_step(
    columns: Columns, support: Ints, step: Floats, edges: Ints, curvature: Curvature, out: Floats
) -> None:
    """out -= H X step."""
    change = np.zeros(len(out))
    add_combination(columns, support, step, change)
    _lower(edges, curvature, change, out)


@lean_kernel
def _lower(edges: Ints, curvature: Curvature, change: Floats, out: Floats) -> None:
    for part in range(len(edges) - 1):
        subtract_curved(curvature, edges[part], edges[part + 1], change, out)


def hessian_product(working: Working, support: Ints, curvature: Curvature) -> Callable[[Floats], Floats]:
    """The function from a step to X' H X step."""
    stack, edges = working.regression.stack, working.regression.response.edges
    size = 0 if stack.sparse else shared_columns(working, support)
    ones = np.ones(stack.row_edges[1] if size else 0)
    shared = whitened(working.columns, support[:size], ones, ones[:0], np.ones(size), 0, len(ones))

    def product(step: Floats) -> Floats:
        lowered = np.zeros(stack.n_rows)
        if size:  # one matrix product serves every output
            _lower(edges, curvature, (step.reshape(-1, size) @ shared).ravel(), lowered)
            return -(lowered.reshape(stack.n_outputs, -1) @ shared.T).ravel()
        lower_by_step(working.columns, support, step, edges, curvature, lowered)
        return -working.correlate(lowered, support)

    return product


def iterate(working: Working, support: Ints, curvature: Curvature, ridge: Floats, v: Floats) -> Floats:
    """An approximate solution by conjugate gradients, for a ridge that is not negative."""
    from scipy.sparse.linalg import LinearOperator, cg

    curved = hessian_product(working, support, curvature)

    def times(step: Floats) -> Floats:
        return ridge * step + curved(step)

    scale = (diagonal_of(working.columns, support, curvature.diagonal) + ridge) ** -0.5
    matrix = LinearOperator((len(v), len(v)), lambda x: scale * times(scale * x), dtype=float)
    return scale * cg(matrix, scale * v, rtol=heuristics.CG_TOLERANCE, maxiter=heuristics.CG_ITERATIONS)[0]
