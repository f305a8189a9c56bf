"""Turns quality columns into terms that a model can weigh, and learns what they say about each detector.

Every term is finite, and 0 for a typical sample. A missing number counts as the median, with a flag of its
own if there were any in training; an unseen or missing category counts as the average one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.adaptive.standard import Standard
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Clip, Fill, Scale, Select
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.quality import Levels, Measure, QualityScale
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Codes, Trials

MAX_LEVELS = 32  # the commonest categories of a column get terms; the rest count as unseen
PIECES = (1, 3)  # of the broken lines that are tried for a numeric measure

_CELLS, _LEAST_SAMPLE = 1_000_000, 2000  # rows of a class x detectors x terms, and rows of a class
_TAIL = 0.005
_LARGEST = 1e100
_LEAST_SLOPE = 0.1  # in log-likelihood ratio per deviation
_GAINS = (0.01, 100.0)


def fit_terms(trials: Trials, pieces: int) -> Chain:
    """One form that gives the terms of every quality column."""
    chains = (
        _levels(name, column, trials.counts) if isinstance(column, Codes) else _pieces(name, column, pieces)
        for name, column in ((name, trials.side[name]) for name in trials.roles.quality)
    )
    return (Branches(chains=tuple(chains)),)


def finite(values: Floats) -> Floats:
    """The values that are fit to take quantiles of, or a lone 0."""
    kept = values[np.abs(values) < _LARGEST]
    return kept if len(kept) else np.zeros(1)


def _pieces(name: str, values: Floats, pieces: int) -> Chain:
    known = finite(values)
    knots = np.unique(np.quantile(known, np.linspace(_TAIL, 1 - _TAIL, pieces + 1)))
    if len(knots) < 2:
        knots = np.array([known.min(), known.max()])
    flags = int(np.isnan(values).any())  # the flag is one more piece, from 0 to 1
    lows, highs = np.append(knots[:-1], [0.0] * flags), np.append(knots[1:], [1.0] * flags)
    centres = np.append(np.clip(np.median(known), knots[:-1], knots[1:]), [0.0] * flags)
    factors = 1 / np.where(highs - lows > 1 / _LARGEST, highs - lows, np.inf)
    return (
        Measure(column=name),
        Select(columns=(0,) * (len(knots) - 1) + (1,) * flags),
        Clip(low=tuple(lows.tolist()), high=tuple(highs.tolist())),
        Fill(values=tuple(centres.tolist())),
        Scale(centre=tuple(centres.tolist()), factor=tuple(factors.tolist())),
    )


def _levels(name: str, column: Codes, counts: Floats) -> Chain:
    sizes = np.bincount(column.codes + 1, counts, len(column.levels) + 1)[1:]
    common = np.sort(np.argsort(-sizes, kind="stable")[: min(MAX_LEVELS, int(np.count_nonzero(sizes)))])
    centred = np.eye(len(common)) - sizes[common, None] / sizes[common].sum()
    tables = tuple((*row, 0.0) for row in centred.tolist()) or ((0.0,),)
    return (Levels(column=name, levels=tuple(column.levels[at] for at in common), tables=tables),)


@dataclass(frozen=True, eq=False)
class Reliability:
    """How quality changes each detector's log-likelihood ratio, which is taken to be linear in its score."""

    units: Standard
    terms: Chain
    slopes: Floats  # detectors x (1 + terms): at typical quality, and the change with each term
    offsets: Floats  # detectors x terms

    @classmethod
    def of(cls, trials: Trials, pieces: int) -> Self:
        units, terms = Standard.of(trials), fit_terms(trials, pieces)
        count = transform(terms, trials.take(slice(1))).shape[1]
        sample = thinned(trials, max(_LEAST_SAMPLE, _CELLS // (count * len(trials.detectors))))
        values = transform(terms, sample)
        weights = np.zeros((len(trials.detectors), 1 + 2 * count))
        for row, scores in zip(weights, transform(units.forms, sample).T, strict=True):
            features = np.column_stack([scores, values, scores[:, None] * values])
            own = sample.with_scores(features).take(~np.isnan(scores))
            if own.positives and own.negatives:
                row[:] = fit_logistic(own.scores, own).weights
        return cls(units, terms, np.delete(weights, slice(1, 1 + count), axis=1), weights[:, 1 : 1 + count])

    @property
    def gains(self) -> Chain:
        """From the terms to each detector's slope, as a multiple of that at typical quality."""
        gains = self.slopes / self._typical[:, None]
        gains[:, 0] = 1.0
        low, high = ((bound,) * len(gains) for bound in _GAINS)
        return _sums(gains[:, 1:], gains[:, 0]), Clip(low=low, high=high)

    @property
    def adjustment(self) -> Chain:
        """Forms that map each score to the one that would say as much at typical quality."""
        bounds, centres, spreads = self.units
        shifts = _sums(self.offsets * (spreads / self._typical)[:, None], centres)
        return bounds, QualityScale(
            terms=self.terms, centres=centres.tolist(), gains=self.gains, shifts=(shifts,)
        )

    @property
    def _typical(self) -> Floats:
        return np.maximum(self.slopes[:, 0], _LEAST_SLOPE)


def _sums(weights: Floats, biases: Floats) -> Branches:
    rows = zip(weights.tolist(), biases.tolist(), strict=True)
    return Branches(chains=tuple((Linear(weights=row, bias=bias),) for row, bias in rows))
