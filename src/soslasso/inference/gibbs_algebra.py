"""The dense linear algebra of one Gibbs sweep, in place. Only upper triangles are read or written."""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from soslasso.runtime.compiling import kernel


def _bind(module: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.{module}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


# numba has no syrk, and its Cholesky copies. Kernels get these as arguments, since a global address would
# stop them being cached.
SYRK, POTRF = _bind("cython_blas", "dsyrk", 10), _bind("cython_lapack", "dpotrf", 5)


@kernel
def outer_product(syrk: Any, rows: np.ndarray, out: np.ndarray) -> None:
    """out = rows @ rows.T."""
    # Fortran sees each matrix transposed, so its lower triangle is our upper one.
    lower, transposed = np.full(1, ord("L"), np.uint8), np.full(1, ord("T"), np.uint8)
    n, p = np.full(1, rows.shape[0], np.int32), np.full(1, rows.shape[1], np.int32)
    one, zero = np.full(1, 1.0), np.full(1, 0.0)
    syrk(
        lower.ctypes,
        transposed.ctypes,
        n.ctypes,
        p.ctypes,
        one.ctypes,
        rows.ctypes,
        p.ctypes,
        zero.ctypes,
        out.ctypes,
        n.ctypes,
    )


@kernel
def shifted_cholesky(potrf: Any, matrix: np.ndarray, shift: float, out: np.ndarray) -> None:
    """out.T @ out = matrix + shift * I."""
    for i in range(len(matrix)):
        for j in range(i, len(matrix)):
            out[i, j] = matrix[i, j]
        out[i, i] += shift
    lower, n, info = np.full(1, ord("L"), np.uint8), np.full(1, len(out), np.int32), np.full(1, 0, np.int32)
    potrf(lower.ctypes, n.ctypes, out.ctypes, n.ctypes, info.ctypes)
    if info[0]:
        raise FloatingPointError("The Gibbs sampler lost its precision. Try standardize=True.")
