"""exp and log as plain arithmetic, to full precision. Loops over these vectorise; loops over libm's do not."""

import math

import numpy as np

from soslasso.runtime.compiling import ordered_inline_kernel

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has trailing zero bits
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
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
def expm1_of(x: float) -> float:
    """exp(x) - 1. Past 700 it is infinite."""
    bounded = -700.0 if x < -700.0 else 700.0 if x > 700.0 else x
    doublings = np.rint(bounded * (1 / math.log(2)))
    rest, total = (bounded - doublings * _LN2_HIGH) - doublings * _LN2_LOW, 0.0
    for term in range(13):
        total = total * rest + _EXP_SERIES[term]
    scale = np.int64((np.int32(doublings) + 1023) << 52).view(np.float64)
    return np.inf if x > 700.0 else scale * (total * rest) + (scale - 1.0)


@ordered_inline_kernel
def log_of(x: float) -> float:
    """log(x) for x above 0."""
    tiny = x < 1e-300
    bits = np.float64(x * 2.0**200 if tiny else x).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio, total = (near_one - 1.0) / (near_one + 1.0), 0.0
    for term in range(6, 17):
        total = total * (ratio * ratio) + _ATANH_SERIES[term]
    count = np.float64(np.int32(doublings)) - (200.0 if tiny else 0.0)
    return count * _LN2_HIGH + (total * ratio + count * _LN2_LOW) if x < np.inf else x


@ordered_inline_kernel
def log1p_of(x: float) -> float:
    """log(1 + x) for x above -1."""
    rounded = 1.0 + x
    return log_of(rounded) + (x - (rounded - 1.0)) / rounded


@ordered_inline_kernel
def log1p_of_fraction(x: float) -> float:
    """log(1 + x) for x from 0 to 1."""
    ratio, total = x / (2.0 + x), 0.0
    square = ratio * ratio if ratio > 1e-100 else 0.0
    for term in range(17):
        total = total * square + _ATANH_SERIES[term]
    return total * ratio
