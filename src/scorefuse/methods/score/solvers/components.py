"""Chooses how many components a mixture has, and fits it to standardised rows at any scale."""

import math

import numpy as np

from scorefuse.methods.score.solvers.em import (
    Components,
    Rows,
    Shape,
    climb,
    maximise,
    searched,
    single_component,
)
from scorefuse.methods.score.solvers.moments import Block, Mixture, expect, in_blocks

_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
MAX_COMPONENTS = _LADDER[-1]
_SEARCH_ROWS = 4000
_REFINING_ROWS = 32_000
_RESTARTS = 2
_HOPELESS = 0.6  # of a second component's price: if it falls so far short, there are no clusters


def fit_mixture(rows: Rows, shape: Shape, components: Components, most: int, seed: int) -> Mixture:
    """The mixture of so many components, or of the best number up to `most`.

    The search runs on a sample. A larger one refines its result, and all the rows give the last step.
    """
    if components == 1 and (single := single_component(rows, shape)) is not None:
        return single
    rng = np.random.default_rng(seed)
    sample = rows.easiest().sample(_SEARCH_ROWS, rng)
    if components == "validation":
        components = _validated(sample, shape, most, rng)
    blocks = list(in_blocks(*sample))
    if components == "bic":
        mixture = _shortest(sample, blocks, shape, most, rng)
    else:
        fits = [searched(sample, blocks, shape, components, rng) for _ in range(min(components, _RESTARTS))]
        mixture = max(fits, key=lambda each: each[1])[0]
    if sample is rows:
        return mixture
    if len(mixture.shares) == 1 and (single := single_component(rows, shape)) is not None:
        return single
    sample = rows.sample(_REFINING_ROWS, rng)
    mixture = climb(mixture, list(in_blocks(*sample)), shape)[0]
    return mixture if sample is rows else maximise(expect(mixture, in_blocks(*rows)), shape)


def _counts(most: int) -> list[int]:
    return [*(count for count in _LADDER if count < most), most]


def _shortest(rows: Rows, blocks: list[Block], shape: Shape, most: int, rng: np.random.Generator) -> Mixture:
    """The mixture of least description length."""
    trials = rows.weights.sum()
    # A sample's weights count trials that it has not seen, and those are no evidence.
    seen = min(trials, _SEARCH_ROWS) if len(rows.weights) == _SEARCH_ROWS else trials
    mixtures: list[Mixture] = []
    merits, last_price = [], 0.0
    for count in _counts(most):
        if mixtures and shape.parameters(count) > seen:
            break
        mixture, likelihood = searched(rows, blocks, shape, count, rng)
        price = shape.parameters(count) * math.log(max(seen, 2)) / 2
        mixtures.append(mixture)
        merits.append(likelihood * seen - price)
        hopeless = count == 2 and merits[-2] - merits[-1] > _HOPELESS * (price - last_price)
        if hopeless or _has_peaked(merits):
            break
        last_price = price
    return mixtures[int(np.argmax(merits))]


def _validated(rows: Rows, shape: Shape, most: int, rng: np.random.Generator) -> int:
    """The number of components under which each half of the rows finds the other likeliest."""
    order = rng.permutation(len(rows.weights))
    if len(order) < 4:
        return 1
    halves = [Rows(rows.table[part], rows.weights[part]) for part in (order[::2], order[1::2])]
    blocks = [list(in_blocks(*half)) for half in halves]
    merits: list[float] = []
    for count in _counts(most):
        if _has_peaked(merits):
            break
        fits = [searched(halves[side], blocks[side], shape, count, rng)[0] for side in (0, 1)]
        merits.append(expect(fits[0], blocks[1]).likelihood + expect(fits[1], blocks[0]).likelihood)
    return _counts(most)[int(np.argmax(merits))]


def _has_peaked(merits: list[float]) -> bool:
    """One worse count may be a poor local optimum, but two in a row are taken as the end."""
    return len(merits) > 2 and max(merits[-2:]) < max(merits[:-2])
