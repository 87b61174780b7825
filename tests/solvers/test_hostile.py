import pytest

from tests.solvers.hostile import audit

# Each of these once gave NaN, diverged, jammed at a kink or lost its certificate to rounding.
ONCE_AT_FAULT = [32, 278, 397, 426, 435, 599, 942, 1607, 1688, 1763, 1770, 1917, 2141, 3444, 5049, 7945, 8047, 16482]


@pytest.mark.parametrize("seed", [*range(100_000, 100_150), *ONCE_AT_FAULT])
def test_hostile_problems_are_certified(seed):
    assert "unconverged" not in audit(seed)
