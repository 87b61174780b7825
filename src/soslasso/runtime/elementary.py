"""exp and log1p as plain arithmetic, to full precision. Loops over these vectorise; loops over libm's do not."""

import math

import numpy as np

from soslasso.runtime.compiling import ordered_inline_kernel

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has trailing zero bits
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = 2 / np.arange(33, 0, -2)


@ordered_inline_kernel
def exp_of_negative(x: float) -> float:
    """exp(x) for x up to 700. It stops falling at exp(-700)."""
    x = -700.0 if x < -700.0 else x
    doublings = np.rint(x * (1 / math.log(2)))
    rest, total = (x - doublings * _LN2_HIGH) - doublings * _LN2_LOW, 0.0
    for term in range(14):
        total = total * rest + _EXP_SERIES[term]
    return total * np.int64((np.int32(doublings) + 1023) << 52).view(np.float64)


@ordered_inline_kernel
def exp_of(x: float) -> float:
    """The same for any x. Past 700 it is infinite."""
    return np.inf if x > 700.0 else exp_of_negative(x)


@ordered_inline_kernel
def log1p_of_fraction(x: float) -> float:
    """log(1 + x) for x from 0 to 1."""
    ratio, total = x / (2.0 + x), 0.0
    square = ratio * ratio if ratio > 1e-100 else 0.0
    for term in range(17):
        total = total * square + _ATANH_SERIES[term]
    return total * ratio
