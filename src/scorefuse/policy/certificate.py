"""What held-out trials showed about a requirement."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from scorefuse.base.words import percent
from scorefuse.policy.requirement import Limit, Requirement

TestName = Literal["binomial", "gaffke", "gaffke-jackknife", "normal-subjects"]
Verdict = Literal["holds", "violated", "inconclusive"]

_TESTS: dict[TestName, str] = {
    "binomial": "binomial test",
    "gaffke": "Gaffke's distribution-free test",
    "gaffke-jackknife": "Gaffke's test on a jackknife over people",
    "normal-subjects": "effective-size test for normal subjects",
}
_VERDICTS: dict[Verdict, str] = {
    "holds": "is certified",
    "violated": "is VIOLATED",
    "inconclusive": "is NOT certified, nor shown to be violated,",
}


@dataclass(frozen=True)
class Evidence:
    """The test of one limit."""

    limit: Limit
    errors: float  # these two are counts, whatever the trials weigh
    trials: float
    subjects: int | None  # None where the trials have no subject ids
    effective_size: float  # the number of independent trials that they are worth
    bound: float  # the upper confidence bound on the error rate
    test: TestName = "binomial"
    weighted_rate: float | None = None  # None where the trials weigh the same
    violated: bool = False  # the lower confidence bound is above the limit

    @property
    def holds(self) -> bool:
        return self.bound <= self.limit.most

    @property
    def rate(self) -> float:
        if self.weighted_rate is not None:
            return self.weighted_rate
        return self.errors / self.trials if self.trials else 0.0

    @property
    def sample(self) -> str:
        """The trials in words, such as `1,000 positives from 20 subjects (worth 310 independent)`."""
        words = f"{self.trials:,.0f} {self.limit.population}"
        if self.subjects is not None:
            words += f" from {self.subjects:,} subject{'' if self.subjects == 1 else 's'}"
        if round(self.effective_size) < round(self.trials):
            words += f" (worth {self.effective_size:,.0f} independent)"
        return words

    def __str__(self) -> str:
        errors = f"{self.errors:,.0f}"
        if self.limit.ratio.label is not None:
            errors += " error" if round(self.errors) == 1 else " errors"
        how = "at that prevalence" if self.limit.prevalence else "by weight"
        weighted = "" if self.weighted_rate is None else f", or {percent(self.weighted_rate)} {how}"
        shown = Requirement((self.limit,)).loosened(self.limit, self.bound).limits[0]  # rounded to claim less
        shown = self.limit if self.holds and shown.most > self.limit.most else shown
        return f"{errors} in {self.sample}{weighted}, so {shown}"


@dataclass(frozen=True)
class Certificate:
    """Whether a requirement holds on new trials at some confidence, and on what grounds."""

    requirement: Requirement
    confidence: float
    evidence: tuple[Evidence, ...]  # one per limit
    exact: bool  # binomial tests, on trials that did not shape the model
    assumptions: tuple[str, ...]
    cross_fitted: bool = False  # the model saw every trial, but each was scored by a fit without it
    notes: tuple[str, ...] = ()  # on these trials: copies, and errors that drift or cluster

    @property
    def holds(self) -> bool:
        return all(each.holds for each in self.evidence)

    @property
    def verdict(self) -> Verdict:
        """Whether the limits are shown to hold, one is shown to be violated, or the trials cannot tell."""
        if self.holds:
            return "holds"
        return "violated" if any(each.violated for each in self.evidence) else "inconclusive"

    @property
    def test(self) -> str:
        """The test in words, such as `exact binomial test`."""
        names = " and ".join(dict.fromkeys(_TESTS[each.test] for each in self.evidence))
        return f"exact {names}" if self.exact else f"{names}, cross-fitted" if self.cross_fitted else names

    def summary(self) -> dict[str, Any]:
        """The certificate, ready for strict JSON."""
        return {**asdict(self), "holds": self.holds, "verdict": self.verdict, "test": self.test}

    def __str__(self) -> str:
        verdict = _VERDICTS[self.verdict]
        lines = [f"{self.requirement} {verdict} at {percent(self.confidence)} confidence ({self.test})"]
        lines += [f"  {each}" for each in self.evidence]
        lines.append(f"  This assumes that {'; '.join(self.assumptions)}.")
        return "\n".join([*lines, *(f"  {note}" for note in self.notes)])
