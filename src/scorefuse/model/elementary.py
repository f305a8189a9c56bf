"""`exp` and `log` from the four basic operations, within three units of the last place.

NumPy, Numba and the C library each round these two differently, and a trial must get the same score on
every engine. The series here are plain arithmetic, so they serve floats, arrays and the kernel alike.
"""

import math
from typing import Any

SQRT_HALF = math.sqrt(0.5)
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is left in the low bits
_LOG2_E = 1 / math.log(2)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # whole multiples of the first are exact


def exp_parts(x: Any) -> tuple[Any, Any]:
    """Return (fraction, power), where exp(x) = fraction * 2**power, by the sixth Pade approximant."""
    power = (x * _LOG2_E + ROUNDER) - ROUNDER
    rest = (x - power * _LN2_HIGH) - power * _LN2_LOW
    square = rest * rest
    odd = rest * (332640.0 + square * (10080.0 + square * 42.0))
    even = 665280.0 + square * (75600.0 + square * (840.0 + square))
    return 1.0 + (odd + odd) / (even - odd), power


def log_of_parts(fraction: Any, power: Any) -> Any:
    """log(fraction * 2**power) for a fraction from `SQRT_HALF` to twice that, by the series of artanh."""
    ratio = (fraction - 1.0) / (fraction + 1.0)
    z = ratio * ratio
    tail = 2 / 13 + z * (2 / 15 + z * (2 / 17 + z * (2 / 19 + z * (2 / 21))))
    series = z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * tail)))))
    return power * _LN2_HIGH + (ratio * (2.0 + series) + power * _LN2_LOW)


def exp(x: float) -> float:
    """The exponential of a number within 700 of 0, or of NaN."""
    fraction, power = exp_parts(x)
    return math.ldexp(fraction, int(power)) if x == x else x


def log(x: float) -> float:
    if not 0 < x < math.inf:
        return -math.inf if x == 0 else x if x > 0 else math.nan
    fraction, power = math.frexp(x)
    if fraction < SQRT_HALF:
        fraction, power = 2 * fraction, power - 1
    return float(log_of_parts(fraction, power))
