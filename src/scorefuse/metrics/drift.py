"""Whether unlabelled scores are some mixture of a profile's classes, and if not, which detector is at fault.

A detector's features are the share of rows below each edge, the share of gaps, and its mean grade and spread.
Each is linear in the mixture. One mixture is fitted to the detectors that agree on it, and each feature is
put to a two-sample G-test, on effective sizes that allow for the finite training table and for subjects.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, rel_entr

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.words import listed, percent
from scorefuse.trials.profile import Histogram, Profile, bins, grades, subject_counts, within_subjects

_LEVEL = 0.01  # for each of three kinds of test, which leaves room within 5% for their approximations
_FEATURES = 8  # independent tests that a detector's overlapping features are worth
_ENOUGH = 1500  # no batch counts for more rows, so a shift of under a tenth of a deviation never alerts
_FEW_SUBJECTS = 3.0  # errors of about 1 / sqrt(subjects) in a measured clustering, that are allowed for
_FEW_TRIALS = 12  # a variance from few trials is itself unsure; this widens it about as Student's t does
_RARE = 0.15  # of the rows: so few scores in a tail may all be one subject's
_LOST = 0.3  # of a correlation, for its change to matter
_CANDIDATES = 16  # detectors whose own mixture is tried; a sound one is nearly sure to be among them
_STEADY = 4.0  # squared deviates for each unit of change in the mixture, which only settle close calls
_RESCALED = 1.25  # change of spread, either way, that is no mere shift


class Fault(NamedTuple):
    detector: str | None  # None for a change of prevalence
    kind: str
    message: str
    line: tuple[float, float] | None = None  # the slope and offset that took the old scores to these


class Diagnosis(NamedTuple):
    mixture: Floats  # the estimated share of each class
    faults: list[Fault]
    detectors: dict[str, dict[str, float | None]]  # figures, each beside the one that the mixture leads to


@dataclass(frozen=True, eq=False)
class Batch:
    """A random sample of the rows to be judged."""

    columns: Mapping[str, Floats]
    weights: Floats
    groups: Ints | None = None  # rows x id columns of the subjects, if the table names them

    def counted(self) -> "Batch":
        """Without the rows of no weight."""
        rows = slice(None) if self.weights.all() else self.weights > 0
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Batch(columns, self.weights[rows], None if self.groups is None else self.groups[rows])


def diagnose(
    profile: Profile,
    batch: Batch,
    optional: Collection[str] = (),
    looks: int = 1,
    prevalence: float | None = None,
) -> Diagnosis:
    """Judge a batch, as one of `looks` that share the risk of a false alert.

    `optional` detectors are run on chosen trials only, as in a cascade, so they are not judged. A stated
    `prevalence` is as much to be expected as the training table's.
    """
    watched = [each for each in profile.histograms if each.detector in batch.columns.keys() - set(optional)]
    trained = np.array(profile.shares)
    if not watched:
        return Diagnosis(trained, [], {})
    noise = _Noise.of(profile, batch)
    detectors = [_Detector(each, batch, noise) for each in watched]
    limit = float(chdtri(1, _LEVEL / (looks * len(detectors) * _FEATURES)))
    mixture = _robust_mixture(detectors, trained, limit)
    sound = np.array([each.deviance(mixture).max() <= limit for each in detectors])
    agreement = _Agreement(profile, detectors, mixture)
    faults = [
        each.fault(mixture, limit, agreement.kept(at, sound))
        for at, each in enumerate(detectors)
        if not sound[at]
    ]
    faults += agreement.faults(sound, looks)
    usual = [trained]
    if prevalence is not None and trained[0] < 1:
        usual.append(np.append(prevalence, trained[1:] * (1 - prevalence) / trained[1:].sum()))
    witnesses = _among(detectors, sound)
    if all(any(each.deviance(mix, fixed=True).max() > limit for each in witnesses) for mix in usual):
        now, before = (listed(map(percent, each)).replace("'", "") for each in (mixture, trained))
        if len(trained) == 2:
            message = (
                f"About {percent(mixture[0])} of the rows are positive; in fitting, {percent(trained[0])}"
            )
        else:
            message = f"The positives and each kind of negative are about {now}; in fitting, {before}"
        faults.append(Fault(None, "prevalence", message))
    figures = {each.name: each.figures(mixture) | agreement.figures(at) for at, each in enumerate(detectors)}
    return Diagnosis(mixture, faults, figures)


class _Noise(NamedTuple):
    """What the two tables are worth as evidence."""

    shares: Floats  # of each class in fitting
    sizes: Floats  # its independent trials
    subjects: Floats  # and its two `subject_counts`
    rows: float  # the same of the batch
    batch_subjects: Floats
    of_mixture: float  # the variance between the two tables' shares of a class, as a part of one row's

    @classmethod
    def of(cls, profile: Profile, batch: Batch) -> "_Noise":
        sampled, weights = np.sum(profile.histograms[0].counts, axis=1), batch.weights / batch.weights.sum()
        sizes, rows = np.array(profile.sizes or sampled), float(1 / (weights @ weights))
        shares, of_mixture = np.array(profile.shares), float(np.max(profile.shares / sizes))
        sizes = np.minimum(sizes, sampled)
        sizes = sizes**2 / (sizes + _FEW_TRIALS)
        if (known := profile.subjects) is None:
            return cls(shares, sizes, np.c_[sizes, sizes], rows, np.full(2, rows), of_mixture)
        subjects, own = np.array(known.counts), np.full(2, max(1.0, len(weights) / known.trials_each))
        if batch.groups is not None:
            own = np.array(subject_counts(weights, batch.groups))
        most = subjects[:, 0].max()
        of_mixture += _widened(known.clustering, most) * (1 / most + 1 / own[0])
        return cls(shares, sizes, subjects, rows, own, float(of_mixture))


def _widened(clustering: Floats | float, subjects: Floats | float) -> Floats:
    return np.asarray(np.minimum(clustering * (1 + _FEW_SUBJECTS / np.sqrt(subjects)), 1.0))


class _Detector:
    """The features are the shares below each edge, then the spread, the mean grade, and the share of gaps."""

    def __init__(self, histogram: Histogram, batch: Batch, noise: _Noise) -> None:
        self.name, self.noise, self.edges = histogram.detector, noise, np.array(histogram.edges)
        self.scores, self.weights = batch.columns[self.name], batch.weights / batch.weights.sum()
        binned, count = bins(self.scores, self.edges), len(self.edges)
        grade = grades(np.arange(count + 2), count)
        counts = np.array(histogram.counts, np.float64)
        self.shares, self.graded = counts / counts.sum(axis=1, keepdims=True), grade[binned]
        self.grade, gap = grade, np.arange(len(grade)) == len(grade) - 1
        spread = np.abs(grade - noise.shares @ self.shares @ grade)
        table = np.vstack([np.tri(len(self.edges), len(grade)), spread, grade, gap])  # features x bins
        scored = (noise.shares @ self.shares)[:-1]
        table[:-1, -1] = table[:-1, :-1] @ scored / scored.sum()  # so that gaps move no other feature
        self.observed = (table @ np.bincount(binned, self.weights, len(grade))).clip(0, 1)
        self.means = self.shares @ table.T  # classes x features
        unseen = 0.25 / noise.sizes[:, None]  # a class that showed no such row may yet have some
        self.variances = (self.shares @ table.T**2 - self.means**2).clip(0) + unseen
        clustering = np.array(histogram.clustering or np.zeros((len(counts), 2)))[
            :, [0] * (len(table) - 1) + [1]
        ]
        # Gaps and extreme scores may all be one large subject's, whose like fitting never saw.
        rare = np.append(np.abs(noise.shares @ self.means - 0.5)[:-1] > 0.5 - _RARE, True)
        if histogram.clustering and batch.groups is not None:
            clustering[:, rare] = clustering[:, rare].clip(
                within_subjects(table[rare][:, binned], batch.groups)
            )
        shared = self.variances * _widened(
            clustering, noise.subjects[:, :1].clip(max=noise.batch_subjects[0])
        )
        which = rare.astype(np.int64)
        self.batch_errors = np.sqrt(shared * (1 / noise.batch_subjects[which] - 1 / noise.rows).clip(0))
        self.fitting_errors = np.sqrt(
            shared * (1 / noise.subjects[:, which] - 1 / noise.sizes[:, None]).clip(0)
        )

    def sampling_variances(self, mixture: Floats, fixed: bool = False) -> tuple[Floats, Floats, Floats]:
        """Each feature's variance over rows, and that of its mean in the batch and in fitting."""
        between = mixture @ (self.means - mixture @ self.means) ** 2
        total = mixture @ self.variances + between
        batch = total / self.noise.rows + (mixture @ self.batch_errors) ** 2  # classes share their subjects
        fitting = mixture**2 / self.noise.sizes @ self.variances + (mixture @ self.fitting_errors) ** 2
        return total, batch, fitting + fixed * between * self.noise.of_mixture

    def deviance(self, mixture: Floats, fixed: bool = False) -> Floats:
        """Each feature's squared deviate. A `fixed` mixture is the training table's, with its own error."""
        total, batch, fitting = self.sampling_variances(mixture, fixed)
        pair = np.array([self.observed, (mixture @ self.means).clip(0, 1)])
        scale = np.maximum(pair[1] * (1 - pair[1]), total)  # that makes a mean's variance that of a share
        sizes = scale / np.array([batch + total / _ENOUGH, fitting])
        pooled = ((sizes * pair).sum(axis=0) / sizes.sum(axis=0)).clip(1e-12, 1 - 1e-12)
        return np.asarray(2 * (sizes * (rel_entr(pair, pooled) + rel_entr(1 - pair, 1 - pooled))).sum(axis=0))

    @cached_property
    def equations(self) -> Floats:
        """The normal equations of a weighted least-squares fit of the mixture, the right side last."""
        even = np.full(len(self.means), 1 / len(self.means))
        total, batch, fitting = self.sampling_variances(even)
        spread = self.observed * (1 - self.observed) + 0.01  # the tails tell most of a rare class
        return np.asarray(
            self.means * total / (batch + fitting) / spread @ np.c_[self.means.T, self.observed]
        )

    def figures(self, mixture: Floats) -> dict[str, float | None]:
        expected = mixture @ self.means
        distance = np.abs(self.observed - expected)[:-3].max()
        return {"expected_missing": float(expected[-1]), "distance": float(distance)}

    def fault(self, mixture: Floats, limit: float, agreement: float) -> Fault:
        """What is wrong. `agreement` is the part of its correlation with the others that its ranks keep."""
        name, expected = self.name, mixture @ self.means
        if self.deviance(mixture)[-1] > limit:
            message = f"is missing in {percent(self.observed[-1])} of the rows, not {percent(expected[-1])}"
            return Fault(name, "missing", f"{name!r} {message}")
        finite = np.isfinite(self.scores)
        scores, weights = self.scores[finite], self.weights[finite]
        if len(scores) and scores.min() == scores.max():
            return Fault(name, "stuck", f"{name!r} is {scores[0]:.4g} in every row")
        running = (mixture @ self.shares)[:-1].cumsum()
        below, is_reversed = running[:-1] / max(running[-1], 1e-12), agreement < -_LOST
        inner = (below > 0.02) & (below < 0.98)  # the quantiles beyond are noisy
        reshaped = Fault(name, "reshaped", f"{name!r} has a distribution that no mix of the classes had")
        if not len(scores) or np.count_nonzero(inner) < 3:
            return reshaped
        levels = 1 - below[inner] if is_reversed else below[inner]
        old, new = self.edges[inner], np.quantile(scores, levels, weights=weights, method="inverted_cdf")
        with np.errstate(all="ignore"):
            slope = float(np.std(new) / np.std(old)) * (-1 if is_reversed else 1)
            offset = float(new.mean() - slope * old.mean())
            if not np.std(new - slope * old) < 0.25 * np.std(new):  # no straight line
                return reshaped
        if is_reversed:
            return Fault(name, "reversed", f"{name!r} runs the wrong way", (slope, offset))
        if not 1 / _RESCALED < slope < _RESCALED:
            return Fault(
                name, "rescaled", f"{name!r} has about {slope:.3g} times its spread", (slope, offset)
            )
        shift = float(np.mean(new - old))
        if abs(shift) < 0.1 * np.std(old):
            return reshaped
        return Fault(name, "shifted", f"{name!r} is shifted by about {shift:+.3g}", (1.0, shift))


def _among(detectors: Sequence[_Detector], chosen: Bools) -> list[_Detector]:
    return list(compress(detectors, chosen))


def _mixture(detectors: Sequence[_Detector], trained: Floats) -> Floats:
    """The shares, from 0 and adding up to 1, that fit best. What the scores leave open stays as it was."""
    equations = np.sum([each.equations for each in detectors], axis=0) + np.c_[np.eye(len(trained)), trained]
    free, mixture = np.arange(len(trained)), np.zeros(len(trained))
    while True:
        bordered = np.pad(equations[np.ix_(free, free)], (0, 1), constant_values=1.0)
        bordered[-1, -1] = 0
        shares = np.linalg.solve(bordered, np.append(equations[free, -1], 1.0))[:-1]
        if shares.min() >= 0:
            mixture[free] = shares
            return mixture
        free = np.delete(free, shares.argmin())


def _robust_mixture(detectors: Sequence[_Detector], trained: Floats, limit: float) -> Floats:
    """The mixture that fits best, if no one detector counts for more than a fault."""

    def worst(mixture: Floats) -> Floats:
        return np.array([each.deviance(mixture).max() for each in detectors])

    def loss(mixture: Floats) -> float:
        return float(worst(mixture).clip(max=limit).sum() + _STEADY * np.abs(mixture - trained).sum())

    together = _mixture(detectors, trained)
    if worst(together).max() <= limit:
        return together
    best = min(
        [trained, together, *(_mixture([each], trained) for each in detectors[:_CANDIDATES])], key=loss
    )
    if not (sound := worst(best) <= limit).any():
        return trained
    refit = _mixture(_among(detectors, sound), trained)
    return refit if worst(refit)[sound].max() <= limit else best


class _Agreement:
    """The correlations of the detectors' grades. A column on the wrong rows shows nowhere else."""

    def __init__(self, profile: Profile, detectors: Sequence[_Detector], mixture: Floats) -> None:
        self.detectors, self.mixture, size = detectors, mixture, len(profile.histograms)
        self.known = len(detectors) > 1 and np.shape(profile.correlations) == (
            len(mixture),
            size * (size - 1) // 2,
        )
        if not self.known:
            return
        within = np.zeros((len(mixture), size, size))
        within[:, *np.triu_indices(size, 1)] = profile.correlations
        names = [each.detector for each in profile.histograms]
        own = [names.index(each.name) for each in detectors]
        within = (within + within.transpose(0, 2, 1) + np.eye(size))[:, own][:, :, own]
        means = np.array([each.shares @ each.grade for each in detectors]).T  # classes x detectors
        spreads = np.sqrt(
            (np.array([each.shares @ each.grade**2 for each in detectors]).T - means**2).clip(0)
        )
        between = means - mixture @ means
        covariance = (
            np.einsum("c,cd,ce,cde->de", mixture, spreads, spreads, within) + between.T * mixture @ between
        )
        self.expected = _standardised(covariance)
        graded = np.array([each.graded for each in detectors])
        centred = graded - (graded @ detectors[0].weights)[:, None]
        self.observed = _standardised(centred * detectors[0].weights @ centred.T)
        self.varies = np.ptp(graded, axis=1) > 0

    def kept(self, at: int, sound: Bools) -> float:
        """The part of a detector's expected correlation with the sound ones that its ranks show."""
        own = self.detectors[at]
        if not self.known or not (present := ~np.isnan(own.scores)).any():
            return 0.0
        scores, expected = own.scores[present], self.expected[at, sound]
        others = [each.graded[present] for each in _among(self.detectors, sound)]
        table = np.array([np.sort(scores).searchsorted(scores), *others])
        centred = table - table.mean(axis=1, keepdims=True)
        observed = _standardised(centred @ centred.T)[0, 1:]
        return float(observed @ expected / (expected @ expected + _FEATURES / len(scores)))

    def faults(self, sound: Bools, looks: int) -> list[Fault]:
        if not self.known:
            return []
        errors, tails = np.array([self._noise(each) for each in self.detectors]).T
        larger = np.maximum(np.abs(self.observed), np.abs(self.expected))
        variances = np.sqrt(np.outer(errors, errors)) * (1 + larger * np.sqrt(np.outer(tails, tails)))
        change = np.abs(self.observed - self.expected)
        deviance = change**2 / variances * (change > _LOST * larger)
        limit = float(chdtri(1, _LEVEL / (looks * len(sound) * (len(sound) - 1) / 2)))
        left, found = sound & self.varies, []
        while (active := deviance * np.outer(left, left)).max() > limit:
            totals = active.sum(axis=1) * (active.max(axis=1) > limit)
            # Two that disagree only with each other are equally suspect.
            suspects = np.flatnonzero(totals > totals.max() - limit / 2).tolist()
            found += [self._fault(at, int(active[at].argmax()), len(suspects) > 1) for at in suspects]
            left[suspects] = False
        return found

    def _noise(self, detector: _Detector) -> tuple[float, float]:
        """One over the two tables' effective size, and the kurtosis, which makes a correlation noisier."""
        total, batch, fitting = (each[-2] for each in detector.sampling_variances(self.mixture))
        shares = self.mixture @ detector.shares
        return (batch + fitting) / total, shares @ (detector.grade - shares @ detector.grade) ** 4 / total**2

    def _fault(self, at: int, other: int, doubt: bool) -> Fault:
        name, now, before = self.detectors[at].name, self.observed[at, other], self.expected[at, other]
        facts = f"its correlation with {self.detectors[other].name!r} is {now:.2f}, not {before:.2f}"
        facts += " (either may be at fault)" * doubt
        if now * before < -_LOST * before**2 and not doubt:
            middle = float(np.nanmedian(self.detectors[at].scores.clip(-1e150, 1e150)))
            return Fault(name, "reversed", f"{name!r} runs the wrong way: {facts}", (-1.0, 2 * middle))
        cause = "may be joined to the wrong rows" if abs(now) < abs(before) else "follows another too closely"
        return Fault(name, "disagrees", f"{name!r} {cause}: {facts}")

    def figures(self, at: int) -> dict[str, float | None]:
        """The mean size of the correlations with the others, each signed as it was in fitting."""
        if not self.known:
            return {"agreement": None, "expected_agreement": None}
        now, before = (np.delete(each[at], at) for each in (self.observed, self.expected))
        return {
            "agreement": float(np.mean(now * np.sign(before))),
            "expected_agreement": float(abs(before).mean()),
        }


def _standardised(covariance: Floats) -> Floats:
    lengths = np.sqrt(covariance.diagonal()).clip(1e-9)
    return np.asarray(covariance / np.outer(lengths, lengths))


def repaired(profile: Profile, batch: Batch, fault: Fault, found: Diagnosis) -> Floats:
    """What a faulty detector's scores might have been: with their distortion undone, or else drawn afresh.

    A row's class is drawn by what the sound detectors say, taken as independent, and then its score.
    """
    scores = batch.columns[str(fault.detector)]
    if fault.line is not None:
        return (scores - fault.line[1]) / fault.line[0]
    faulty, rng = {each.detector for each in found.faults}, np.random.default_rng(0)
    evidence = np.log(found.mixture + 1e-12)[:, None] + rng.gumbel(size=(len(found.mixture), len(scores)))
    for each in profile.histograms:
        if each.detector in found.detectors.keys() - faulty:
            counts = np.array(each.counts) + 0.5
            own = bins(batch.columns[each.detector], np.array(each.edges))
            evidence += np.log(counts / counts.sum(axis=1, keepdims=True))[:, own]
    histogram = next(each for each in profile.histograms if each.detector == fault.detector)
    running = np.cumsum(histogram.counts, axis=1)[evidence.argmax(axis=0)]
    drawn = (running < rng.random((len(scores), 1)) * running[:, -1:]).sum(axis=1)
    fresh = np.array([histogram.edges[0], *histogram.edges, np.nan])[drawn]  # each bin's lower edge
    return np.where(np.isnan(scores), fresh, scores) if fault.kind == "missing" else fresh
