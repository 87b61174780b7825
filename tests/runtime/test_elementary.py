import numpy as np
import pytest

from soslasso.runtime.compiling import kernel
from soslasso.runtime.elementary import expm1_of, log1p_of, log_of

SIZES = np.r_[np.geomspace(5e-324, 1e308, 4000), np.linspace(0.01, 3, 4000), 1 + np.geomspace(1e-16, 1e-3, 100)]


@kernel
def each(x):
    out = np.empty((3, len(x)))
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = log_of(x[i]), log1p_of(x[i]), expm1_of(x[i])
    return out


@pytest.mark.parametrize(
    ("row", "exact", "x"),
    [
        (0, np.log, SIZES),
        (1, np.log1p, np.r_[SIZES, -SIZES[SIZES < 1]]),
        (2, np.expm1, np.r_[SIZES[SIZES < 700], -SIZES]),
    ],
)
def test_they_agree_with_numpy_to_rounding(row, exact, x):
    np.testing.assert_allclose(each(x)[row], exact(x), rtol=1e-15)
