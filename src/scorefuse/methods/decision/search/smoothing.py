"""A stand-in for new trials, on which the same search finds rules that hold.

The best rule on the training trials bends around single errors, and knows nothing of the tails that a small
class has not shown yet. So the trials are joined by two guesses at what else might have been drawn: the
same scores labelled by a smooth model's posterior, and scores scattered around them as their class scatters.
The guesses fade as the errors to learn from grow in number.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.decision.search.problem import FNR, FPR, Problem
from scorefuse.methods.score.logistic import fit_logistic
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.table import Trials

# These were chosen by cross-validation on real and synthetic tables. Half or twice each does nearly as well.
MODELLED = 2.0  # the weight of the model's labels, where the true ones weigh 1
SCATTERED = 2.5  # the weight of the scattered scores
RELABELLED = 0.25  # how far those take the model's label instead of their own
FADE = 100.0  # with this many errors to learn from, the guesses weigh half as much
WIDTH = 0.95  # of the scatter, in standard deviations, for a class of 50 trials
RIDGE = 0.1  # weak, because a model that is softer than the data drags thresholds off a clean boundary
PRICE = 0.1  # of a detector or a term, in standard errors of the cost

MODELLED_ROWS = 3000
DRAWS = 1500  # scattered rows of each class
REACH = 3.0  # the model sees scores up to this many spans outside their bulk


class Smoothed(NamedTuple):
    problem: Problem
    price: float  # what a detector or a term must save, at equal costs, to be worth its place


def smoothed(problem: Problem, positives: float, negatives: float) -> Smoothed:
    """Add the guesses to a problem that was made of this many trials of each class."""
    rows = problem.thinned(MODELLED_ROWS) if problem.rows > 2 * MODELLED_ROWS else problem
    labels, masses = rows.effects[FNR] < 0, _masses(rows.effects) / 2
    if not (masses[labels].any() and masses[~labels].any()):  # one class has no scores at all
        return Smoothed(problem, 0.0)
    size = 4 * positives * negatives / (positives + negatives)  # of a balanced table that says as much
    scale = _Scale.of(rows, masses)
    standard = scale.standard(rows.scores)
    features = _features(standard)
    table = Trials(scores=features, detectors=(), labels=labels, weights=masses * size)
    model = fit_logistic(features[masses > 0], table.take(masses > 0), ridge=RIDGE)
    chances = _posterior(model, standard)
    errors = size * float(masses @ np.minimum(chances, 1 - chances))
    trust = FADE / (FADE + errors)

    scores, effects = [problem.scores], [problem.effects]
    modelled = trust * MODELLED * _relabelled(rows.effects, chances, 1.0)
    if rows is problem:
        effects = [problem.effects + modelled]
    else:
        scores, effects = [*scores, rows.scores], [*effects, modelled]
    rng = np.random.default_rng(problem.task.seed)
    for own, count in ((masses * labels, positives), (masses * ~labels, negatives)):
        need = own * (np.sqrt(np.abs(labels - chances)) + 0.05)  # draw most around the doubtful rows
        running = np.cumsum(need)
        sources = running.searchsorted((np.arange(DRAWS) + 0.5) / DRAWS * running[-1])
        noise = WIDTH * (max(count, 1) / 50) ** -0.25 * _noise(standard, own / own.sum(), rng)
        scores.append(scale.moved(rows.scores[:, sources], noise))
        shares = rows.effects[:, sources] * (running[-1] / DRAWS / need[sources])
        drawn_chances = _posterior(model, scale.standard(scores[-1]))
        effects.append(trust * SCATTERED * _relabelled(shares, drawn_chances, RELABELLED))

    joined = np.hstack(effects)
    totals = joined.sum(axis=1)
    joined *= (problem.effects.sum(axis=1) / np.where(totals == 0, 1, totals))[:, None]
    return Smoothed(replace(problem, scores=np.hstack(scores), effects=joined), PRICE * errors**0.5 / size)


def _masses(effects: Floats) -> Floats:
    return np.asarray(effects[FPR] - effects[FNR])


def _features(standard: Floats) -> Floats:
    """The lowest and the highest score let a linear model bend like `and` and like `or`."""
    return np.vstack([standard, standard.min(axis=0), standard.max(axis=0)]).T


def _posterior(model: Linear, standard: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh((_features(standard) @ np.array(model.weights) + model.bias) / 2))


def _relabelled(effects: Floats, chances: Floats, share: float) -> Floats:
    """The effects of rows that take this share of their label from their chance of being positive."""
    masses, soft = _masses(effects), effects.copy()
    soft[FNR] = (1 - share) * effects[FNR] - share * masses * chances
    soft[FPR] = (1 - share) * effects[FPR] + share * masses * (1 - chances)
    return soft


def _noise(standard: Floats, shares: Floats, rng: np.random.Generator) -> Floats:
    """Draws with nearly the covariance of one class, in opposite pairs so that they add no drift."""
    centred = standard - (standard @ shares)[:, None]
    covariance = (centred * shares) @ centred.T
    covariance = 0.9 * covariance + np.diag(0.1 * covariance.diagonal() + 1e-4)
    half = np.linalg.cholesky(covariance) @ rng.standard_normal((len(standard), DRAWS // 2))
    return np.stack([half, -half], axis=2).reshape(len(standard), -1)


class _Scale(NamedTuple):
    """Puts each detector in units of its own spread. Each array is a column, with one row per detector."""

    low: Floats
    high: Floats
    centre: Floats
    spread: Floats
    graded: Floats  # 0 for a detector that only votes, whose scores cannot be scattered
    missing: float

    @classmethod
    def of(cls, rows: Problem, masses: Floats) -> "_Scale":
        ranking = rows.ranking
        each = zip(ranking.values[:, 1:-1], masses[ranking.order], strict=True)
        low, high, centre, spread, graded = np.array([_measure(*column) for column in each]).T[..., None]
        return cls(low, high, centre, spread, graded, np.inf if rows.task.on_missing == "accept" else -np.inf)

    def standard(self, scores: Floats) -> Floats:
        present = (np.clip(scores, self.low, self.high) - self.centre) / self.spread
        return np.where(scores == self.missing, 0.0, present)

    def moved(self, scores: Floats, noise: Floats) -> Floats:
        near = np.clip(scores, self.low, self.high)
        return np.where(
            scores == near, np.clip(near + noise * self.spread * self.graded, self.low, self.high), scores
        )


def _measure(ascending: Floats, masses: Floats) -> tuple[float, float, float, float, bool]:
    usable = (np.abs(ascending) < 1e300) & (masses > 0)
    if not usable.any():
        return 0.0, 0.0, 0.0, 1.0, False
    values, shares = ascending[usable], masses[usable] / masses[usable].sum()
    low, high = values[np.cumsum(shares).searchsorted([0.1, 0.9])]
    reach = REACH * (high - low) or np.inf
    low, high = max(low - reach, values[0]), min(high + reach, values[-1])
    places = (np.clip(values, low, high) - low) / (high - low or 1)  # from 0 to 1, so that squares are safe
    centre = shares @ places
    spread = np.sqrt(shares @ (places - centre) ** 2) * (high - low)
    return low, high, low + centre * (high - low), spread or 1.0, np.count_nonzero(np.diff(values)) > 1
