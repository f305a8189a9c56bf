"""Finds the factors that may be so near 0 that a product underflows, which is an error in PostgreSQL."""

import math

from scorefuse.model.program import Operand, Program

# Adding and then subtracting this leaves all but tiny numbers alone, and rounds those to multiples of the
# grain, so that the product of any two is 0 or a number that a float can hold.
FLUSH, _FLUSHED_GRAIN = 2.0**-480, -533
_FINEST = -1074


def tiny_steps(program: Program) -> set[int]:
    """The steps to flush before they are multiplied or divided."""
    grains: list[int] = []  # each step is a whole multiple of 2 to this power

    def grain(operand: Operand) -> int:
        return grains[operand] if isinstance(operand, int) else _grain_of(operand)

    for op, args, data in program.steps:
        constants = [arg for arg in args if not isinstance(arg, int)]
        if op in ("add", "sub") and constants:
            power = _grain_of(constants[0]) - 1
        elif op in ("add", "sub", "neg", "min", "max", "clip", "blank", "where"):
            power = min(map(grain, args))
        elif op == "mul":
            power = sum(max(grain(arg), _FLUSHED_GRAIN) for arg in args)
        elif op == "take":
            power = min(map(_grain_of, data))
        elif op == "log":
            power = -106
        else:
            power = _FINEST if op in ("score", "measure", "div", "exp", "sqrt") else 0
        grains.append(power)
    return {at for at, power in enumerate(grains) if power < _FLUSHED_GRAIN}


def _grain_of(constant: float) -> int:
    return math.frexp(constant)[1] - 53
