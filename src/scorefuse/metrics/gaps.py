"""Turns a gap between two scores into a threshold."""

import math
import sys

# Fused scores lie far inside these, so they give constant answers and are still strict JSON.
ALWAYS = -1e200
NEVER = 1e200


def inside_gap(low: float, high: float) -> float:
    """Return a finite, short decimal near the middle of a gap, with `low < threshold <= high`."""
    low, high = float(low), float(high)
    if low == -math.inf and high == math.inf:
        return 0.0
    if low == -math.inf:  # an open end takes its width from the score, so that any unit will do
        low = max(high - (abs(high) or 1), -sys.float_info.max)
    if high == math.inf:
        high = min(low + (abs(low) or 1), sys.float_info.max)
    middle, slack = low / 2 + high / 2, high / 8 - low / 8
    if abs(middle) <= slack and low < 0:
        return 0.0
    roundings = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next((t for t in roundings if abs(t - middle) <= slack and low < t <= high), high)
