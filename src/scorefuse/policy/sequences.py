"""Tests one limit at every threshold, in an order that spends the risk only once."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.metrics.shares import upper_bound
from scorefuse.policy.certificate import Evidence
from scorefuse.policy.plan import trials_needed
from scorefuse.policy.rate_test import RateTest, limit_test
from scorefuse.policy.requirement import Assumption, Limit
from scorefuse.policy.threshold import Cuts, limited_rows

_STRIDE = 3  # between the sizes of two starts: more starts would each get too little of the risk


class GapTests:
    """For a ratio that moves one way with the threshold: the gaps pass in order, up to the first failure."""

    def __init__(
        self, cuts: Cuts, limit: Limit, confidence: float, tester: Callable[[Bools], RateTest]
    ) -> None:
        self.limit, self.confidence, self._cuts, self._tester = limit, confidence, cuts, tester
        self._rows, label = limit.rows(cuts.trials) & (cuts.trials.row_weights > 0), limit.ratio.label
        self._erring = self._rows if label is None else self._rows & (cuts.trials.labels == label)
        self._flawless = tester(limited_rows(cuts.trials, limit))
        self._order = 1 if limit.ratio.like == "fnr" else -1  # from the fewest errors

    @cached_property
    def rates(self) -> Floats:
        return self._cuts.rates(self.limit)

    @cached_property
    def passed(self) -> Bools:
        gaps = np.flatnonzero(self.rates <= self.limit.most)[:: self._order]
        gaps = gaps[np.diff(self.rates[gaps], prepend=-1) > 0]  # one for each rate
        test, most = self._flawless, self.limit.most
        passes = bisect_left(
            gaps, True, key=lambda gap: not test.passes(self._wrong(gap), most, self.confidence)
        )
        return self.rates <= (self.rates[gaps[passes - 1]] if passes else -1)

    def test(self, gap: int) -> RateTest:
        return self._flawless

    def evidence(self, gap: int) -> Evidence:
        return self.test(gap).evidence(self.limit, self._wrong(gap), self.confidence)

    def least_certifiable(self, gaps: Bools) -> float:
        """The tightest limit that one of these gaps would pass."""
        return self._bound(self.likeliest(gaps))

    def likeliest(self, gaps: Bools) -> int:
        """Which of these gaps is nearest to passing."""
        return int(np.where(gaps, self.rates, np.inf).argmin())

    @property
    def first_confidence(self) -> float:
        """That of the test which begins a sequence."""
        return self.confidence

    def _bound(self, gap: int) -> float:
        return self.test(gap).bound(self._wrong(gap), self.first_confidence, self.limit.most)

    def _happens(self, gap: int) -> Bools:
        """The trials with the outcome that the limit counts."""
        return np.asarray((self._cuts.scores >= self._cuts.gaps.highs[gap]) == (self._order < 0))

    def _wrong(self, gap: int) -> Bools:
        return self._erring & self._happens(gap)


class _FromStarts(GapTests):
    """For precision and NPV, whose first gaps hold too few trials to pass.

    Sequences begin at several sizes of the base and share the risk (Angelopoulos et al., Learn then Test).
    One that reaches the next start hands its share on (Wiens 2003).
    """

    @cached_property
    def _sizes(self) -> Floats:
        """The trials of the base at each gap."""
        return self._cuts.totals(self.limit, self._rows, self._cuts.trials.counts)[0]

    @cached_property
    def _starts(self) -> Ints:
        """From the fewest trials that could pass, to half of the most that could."""
        limit, test = self.limit, self._flawless
        worth = test.flawless_size if test.normal is None else test.trials

        def fewest(count: int) -> float:
            return trials_needed(limit, 1 - (1 - self.confidence) / count) * test.trials / (worth or 1) or 1

        most = min(test.trials / max(1 - limit.most, 0.5), float(self._sizes.max())) / 2
        count = max(math.ceil(math.log(max(most, 1) / fewest(1), _STRIDE)), 0) + 1
        wanted = np.geomspace(max(most, fewest(count)), fewest(count), count)[::-1]
        places = self._sizes[:: self._order].searchsorted(wanted).clip(max=len(self._sizes) - 1)
        return np.asarray(np.arange(len(self._sizes))[:: self._order][places])

    @cached_property
    def rates(self) -> Floats:
        """Those before the first start are too few to say anything."""
        return np.where(self._sizes < self._sizes[self._starts[0]], 1.0, self._cuts.rates(self.limit))

    @cached_property
    def passed(self) -> Bools:
        passed = np.full(len(self.rates), self.limit.most >= 1)
        part, risk = (1 - self.confidence) / len(self._starts), 0.0
        ends = [*self._starts[1:].tolist(), len(passed) if self._order > 0 else -1]
        for start, end in zip(self._starts.tolist(), ends, strict=True):
            gaps = np.arange(start, end, self._order)
            risk += part
            reached = self._run(gaps, 1 - risk)
            passed[gaps[:reached]] = True
            risk *= reached == len(gaps)
        return passed

    def _run(self, gaps: Ints, confidence: float) -> int:
        """How many of `gaps` pass in a row."""
        gaps = gaps[: np.append(self.rates[gaps] > self.limit.most, True).argmax()]
        reached, stretch = 0, 1
        while stretch := min(stretch, len(gaps) - reached):
            if self._passes(gaps[reached], gaps[reached + stretch - 1], confidence):
                reached, stretch = reached + stretch, 2 * stretch
            else:
                stretch //= 4 if stretch > 3 else 2
        return reached

    def _passes(self, first: int, last: int, confidence: float) -> bool:
        """A stretch of gaps passes if its first one's trials do so with all of its errors added.

        More trials can also make the subject that a test allows for busier, so the last gap must pass too.
        """
        if (errors := self._binomial_errors) is not None:
            size = self._sizes[first] + errors[last] - errors[first]
            return upper_bound(errors[last], size, confidence) <= self.limit.most
        wrong = self._wrong(last)
        bases = (self._rows & self._happens(gap) | wrong for gap in dict.fromkeys((first, last)))
        return all(self._tester(base).passes(wrong, self.limit.most, confidence) for base in bases)

    @cached_property
    def _binomial_errors(self) -> Floats | None:
        """The errors at each gap, if counts are all that a test needs. That spares a pass over the rows."""
        if self._tester(self._rows).name != "binomial":
            return None
        return self._cuts.totals(self.limit, self._erring, self._cuts.trials.counts)[0]

    def test(self, gap: int) -> RateTest:
        return self._tester(self._rows & self._happens(gap))

    def likeliest(self, gaps: Bools) -> int:
        return min(
            self._starts[gaps[self._starts]].tolist(), key=self._bound, default=super().likeliest(gaps)
        )

    @property
    def first_confidence(self) -> float:
        return 1 - (1 - self.confidence) / len(self._starts)


def tested_gaps(
    cuts: Cuts, limit: Limit, confidence: float, heaviest: float | None, assume: Assumption | None
) -> GapTests:
    """The tests that suit `limit`. The last two arguments are `RateTest`'s."""
    tester = partial(limit_test, limit, cuts.trials, heaviest=heaviest, assume=assume, scores=cuts.scores)
    return (_FromStarts if limit.ratio.among == "outcome" else GapTests)(cuts, limit, confidence, tester)
