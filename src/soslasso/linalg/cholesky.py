"""An upper Cholesky factor, R' R, that is updated as variables come and go."""

import numpy as np

from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, kernel, unsigned

# Added to the diagonal, in proportion to it. A dependent column then gets a huge step along the null
# direction, which ends where some weight reaches zero: the exchange that an active-set method needs.
DAMPING = 1e-13
_GROUP = 32


@inner_kernel
def forward(R: Floats, k: int, B: Floats) -> None:
    """Each row b of B becomes the solution of R[:k, :k]' x = b."""
    end, whole = unsigned(k), k - k % 4
    for i in range(0, whole, 4):  # four rows at once: a quarter of the stores
        for b in range(len(B)):
            x0 = B[b, i] = B[b, i] / R[i, i]
            x1 = B[b, i + 1] = (B[b, i + 1] - x0 * R[i, i + 1]) / R[i + 1, i + 1]
            x2 = B[b, i + 2] = (B[b, i + 2] - x0 * R[i, i + 2] - x1 * R[i + 1, i + 2]) / R[i + 2, i + 2]
            known = x0 * R[i, i + 3] + x1 * R[i + 1, i + 3] + x2 * R[i + 2, i + 3]
            x3 = B[b, i + 3] = (B[b, i + 3] - known) / R[i + 3, i + 3]
            for j in range(unsigned(i + 4), end):
                B[b, j] -= x0 * R[i, j] + x1 * R[i + 1, j] + x2 * R[i + 2, j] + x3 * R[i + 3, j]
    for i in range(whole, k):
        for b in range(len(B)):
            for a in range(whole, i):
                B[b, i] -= B[b, a] * R[a, i]
            B[b, i] /= R[i, i]


@inner_kernel
def backward(R: Floats, k: int, b: Floats, x: Floats) -> None:
    """Solve R[:k, :k] x = b."""
    for i in range(k - 1, -1, -1):
        total = 0.0
        for j in range(unsigned(i + 1), unsigned(k)):
            total += R[i, j] * x[j]
        x[i] = (b[i] - total) / R[i, i]


@kernel
def append(R: Floats, G: Floats, ridge: Floats, order: Ints, k: int, count: int) -> None:
    """Grow the factor of (G + diag(ridge))[order, order] from k variables to `count`."""
    for first in range(k, count, _GROUP):
        size = min(_GROUP, count - first)
        B = np.empty((size, first + size))
        for b in range(size):
            row = order[first + b]
            for i in range(first + b + 1):
                B[b, i] = G[row, unsigned(order[i])]
        forward(R, first, B)
        for b in range(size):
            row = order[first + b]
            for a in range(b + 1):
                total = 0.0
                for i in range(unsigned(first + a)):
                    total += B[a, i] * B[b, i]
                rest = B[b, first + a] - total
                if a < b:
                    B[b, first + a] = rest / B[a, first + a]
                else:
                    B[b, first + b] = np.sqrt(max(abs(rest + ridge[row]), DAMPING * G[row, row], 1e-300))
        for i in range(first + size):
            for b in range(max(i - first, 0), size):
                R[i, first + b] = B[b, i]


@kernel
def delete(R: Floats, k: int, c: int, solved: Floats) -> None:
    """Remove variable c of k. `solved` is a result of `forward`, and stays one."""
    one = unsigned(1)
    for i in range(c + 1):
        for j in range(unsigned(c), unsigned(k - 1)):
            R[i, j] = R[i, j + one]
    spare = np.empty(k)
    for i in range(c, k - 1):  # row i is already shifted left; row i + 1 shifts as it is rotated
        length = np.sqrt(R[i, i] ** 2 + R[i + 1, i + 1] ** 2)
        cos, sin = R[i, i] / length, R[i + 1, i + 1] / length
        for j in range(unsigned(i), unsigned(k - 1)):
            spare[j] = R[i + 1, j + one]
        for j in range(unsigned(i), unsigned(k - 1)):
            upper, lower = R[i, j], spare[j]
            R[i, j], R[i + 1, j] = cos * upper + sin * lower, cos * lower - sin * upper
        solved[i], solved[i + 1] = (cos * solved[i] + sin * solved[i + 1], cos * solved[i + 1] - sin * solved[i])
