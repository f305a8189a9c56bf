"""Certifies that a requirement holds on new trials."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import RequirementError
from scorefuse.base.threads import serial_algebra
from scorefuse.base.words import percent
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.shares import upper_bound
from scorefuse.policy.certificate import Certificate, Evidence
from scorefuse.policy.choice import Solver, choose_policy
from scorefuse.policy.decision import Policy, as_outcomes
from scorefuse.policy.normal_subjects import ASSUMED_CORRELATION
from scorefuse.policy.plan import BEST_ESTIMATE, confidence_each, trials_needed
from scorefuse.policy.rate_test import RateTest, limit_test
from scorefuse.policy.requirement import Assumption, Limit, Requirement, check_promise
from scorefuse.policy.sequences import GapTests, tested_gaps
from scorefuse.policy.threshold import Cuts
from scorefuse.trials.table import Trials

_SLIVER = 1 / 64  # the part of a gap that lies next to the last certified score
_WITHIN = 0.999  # a rate nearer to its limit than this share would take endless data
_NUDGE = 1.1  # a step by which to loosen a limit: small, yet few of them get anywhere
_ASSUME = (
    "If no rare type of subject fails far more often than the others, fewer subjects may do: "
    'state that with assume="normal-subjects" (--assume normal-subjects).'
)


@serial_algebra
def certify_decisions(
    answers: Bools | Ints,
    trials: Trials,
    requirement: Requirement,
    confidence: float,
    scores: Floats | None = None,
    *,
    assume: Assumption | None = None,
    heaviest: float | None = None,
    calls: Mapping[str, Bools] | None = None,
    gates: int = 1,
) -> Certificate:
    """Test decisions, or outcomes, that were frozen before these trials were seen.

    The certificate holds only if every limit passes, so the limits need not share out the risk. Any one limit
    can be found violated, so for that they do. `calls` is for `Limit.events`; if they are those of one of
    several `gates`, picked on these trials, the gates share the risk. The rest is for `RateTest`.
    """
    check_promise(confidence)
    tests, evidence = [], []
    for limit in requirement.limits:
        base, wrong = limit.events(trials, as_outcomes(answers), calls)
        test = limit_test(limit, trials, base, heaviest, assume, scores)
        violated = test.violated(wrong, limit.most, confidence_each(requirement, confidence))
        tests.append(test)
        level = 1 - (1 - confidence) / gates if limit.rate == "calls" else confidence
        evidence.append(replace(test.evidence(limit, wrong, level), violated=violated))
    return _certificate(requirement, confidence, evidence, tests, trials)


def certify_policy(
    scored: Trials,
    requirement: Requirement,
    confidence: float,
    costs: Costs,
    share: float,
    reviews: bool,
    cheapest: Callable[[Costs], float],
    *,
    assume: Assumption | None = None,
    heaviest: float | None = None,
    calls: Callable[[Policy], Mapping[str, Bools]] | None = None,
    gates: int = 1,
) -> tuple[Policy, Certificate]:
    """`choose_policy` with each limit certified, as by `certify_threshold`, and the certificate.

    For a requirement with budgets, `calls` gives those of a policy: one of at most `gates` different sets.
    """
    level, terms, parts = confidence_each(requirement, confidence), dict[str, Any](assume=assume), []
    terms["heaviest"] = heaviest

    def threshold(scores: Floats, part: Requirement, costs: Costs) -> float:
        parts.append(certify_threshold(scores, scored, part, confidence, costs, share, level=level, **terms))
        return parts[-1][0]

    def bound(limit: Limit, outcomes: Ints) -> float:
        base, wrong = limit.events(scored, outcomes)
        return limit_test(limit, scored, base, heaviest, assume).bound(wrong, level, limit.most)

    policy = choose_policy(scored, requirement, costs, reviews, Solver(threshold, bound, cheapest, True))
    if policy == Policy(parts[0][0] if parts else math.nan) and parts[0][1].requirement == requirement:
        certificate = parts[0][1]
    else:
        outcomes = policy.outcomes(scored.scores[:, 0], scored)
        terms |= {"calls": calls and calls(policy), "gates": gates}
        certificate = certify_decisions(outcomes, scored, requirement, level, scored.scores[:, 0], **terms)
        if not (certificate := replace(certificate, confidence=confidence)).holds:
            raise RequirementError(_lines([why_not(certificate), BEST_ESTIMATE]))
    # These trials also placed the starts for precision, the band to review, or the segments' thresholds.
    placed = (
        x.ratio.among == "outcome" or not (x.ratio.like and (x.kind or not policy.segments))
        for x in requirement.limits
        if x.rate != "calls"
    )
    return policy, replace(certificate, exact=certificate.exact and not any(placed))


@serial_algebra
def certify_threshold(
    scores: Floats,
    trials: Trials,
    requirement: Requirement,
    confidence: float,
    costs: Costs,
    share: float = 1.0,
    *,
    level: float | None = None,
    assume: Assumption | None = None,
    heaviest: float | None = None,
) -> tuple[float, Certificate]:
    """Return the best threshold that trials kept from fitting can certify, and its certificate.

    An error rate moves one way with the threshold, so testing thresholds in order, up to the first failure,
    spends the risk only once per limit. `share` is the part of the user's table that these trials are; it
    serves only to say, in a refusal, how large the whole table must be. `level` is the confidence of each
    limit, if others share the risk too. The other keywords are `RateTest`'s.

    Raises
    ------
    RequirementError
        If no threshold can be certified. The message gives what can be, and the data that would do.
    """
    level, cuts = level or confidence_each(requirement, confidence), Cuts(scores, trials)
    tested = cache(partial(tested_gaps, cuts, confidence=level, heaviest=heaviest, assume=assume))
    sequences = list(map(tested, requirement.limits))
    if not (allowed := _allowed(sequences)).any():
        best = f"The best that these trials can certify is {_reachable(requirement, tested)}."
        reasons = _obstacles(sequences, share)
        raise RequirementError(_lines([_opening(requirement, confidence), *reasons, best, BEST_ESTIMATE]))
    gap, threshold = _choose(cuts, allowed, requirement, costs)
    evidence = [each.evidence(gap) for each in sequences]
    tests = [each.test(gap) for each in sequences]
    return threshold, _certificate(requirement, confidence, evidence, tests, trials)


def _shortfall(evidence: Evidence, confidence: float, share: float = 1.0) -> str:
    """The data that would certify a limit if errors kept coming at the same rate, in words.

    It names only what is short: subjects, trials or both.
    """
    limit, rate = evidence.limit, evidence.rate
    size = trials_needed(limit, confidence)
    while upper_bound(rate * size, size, confidence) > limit.most:
        size = math.ceil(size * 1.05)
    times = size / (evidence.effective_size or 1)
    people = evidence.subjects or 0
    by_subject = evidence.test != "binomial" and 0 < people != evidence.trials

    def amount(trials: float, subjects: float) -> str:
        counted = f"{math.ceil(round(trials, 4)):,} {limit.population}"
        owners = f"{math.ceil(round(subjects, 2)):,} subject{'s' * (subjects > 1)}"
        if not by_subject:
            return counted
        return f"{counted} from {owners}" if evidence.trials < size else owners

    trials = size if by_subject else times * evidence.trials or size
    subjects = max(times * people, people + 1)
    hedge = "at least" if evidence.test == "binomial" and not rate else "about"
    words = f"{limit} takes {hedge} {amount(trials, subjects)}{' kept from fitting' * (share < 1)}"
    words += f", and there are {amount(evidence.trials, people)}."
    if share < 1:
        words += f" That is about {amount(trials / share, subjects / share)} in the whole table."
    if (
        evidence.weighted_rate is not None
        and not (by_subject or limit.prevalence)
        and 2 * evidence.effective_size < evidence.trials
    ):
        words += (
            " The weights are uneven, and the sample could have missed an error as heavy as any trial."
            " If they count independent trials, pass them as counts (--counts)."
        )
    offer = by_subject and evidence.test != "normal-subjects" and evidence.trials >= size
    return f"{words}\n{_ASSUME}" if offer else words


def too_few(flawless: Evidence, confidence: float, level: float) -> str:
    """The refusal of a limit that these trials would fail, at `level`, even with no error."""
    alone = Requirement((flawless.limit,))
    best = (
        f"With no error at all, these trials could certify {alone.loosened(flawless.limit, flawless.bound)}."
    )
    return _lines([_opening(alone, confidence), _shortfall(flawless, level), best, BEST_ESTIMATE])


def why_not(certificate: Certificate) -> str:
    """For a certificate that does not hold: the data that would do, and what can be certified instead."""
    sentences, reachable = (
        [_opening(certificate.requirement, certificate.confidence)],
        certificate.requirement,
    )
    for each in certificate.evidence:
        if not each.holds:
            reachable = reachable.loosened(each.limit, each.bound)
            if each.violated:
                sentences.append(f"{each.limit} is violated: {_seen(each)} here.")
            elif each.rate <= _WITHIN * each.limit.most:
                sentences.append(_shortfall(each, certificate.confidence))
            else:
                sentences.append(f"The model does no better than {each.limit} even on these trials.")
    return _lines([*sentences, f"The best that these trials can certify is {reachable}."])


def _seen(evidence: Evidence) -> str:
    limit, rate = evidence.limit, evidence.rate
    if limit.is_error_rate:
        return f"the error rate is {percent(rate)}"
    return f"it is {percent(1 - rate if limit.ratio.complement else rate)}"


def _lines(sentences: Sequence[str]) -> str:
    """One sentence to a line, and the offer that two limits share only once."""
    return "\n".join(dict.fromkeys("\n".join(sentences).splitlines()))


def _opening(requirement: Requirement, confidence: float) -> str:
    return f"cannot certify {requirement} at {percent(confidence)} confidence."


def _choose(cuts: Cuts, allowed: Bools, requirement: Requirement, costs: Costs) -> tuple[int, float]:
    """Pick a certified gap and a threshold in it."""
    free = requirement.free_rate
    if free:
        # While the free rate is above 0, every step toward the limit lowers it on new trials.
        edge = int(np.flatnonzero(allowed)[-1 if free == "fpr" else 0])
        rates = cuts.rates(Limit(free, 1.0))
        if rates.min() < rates[edge] < rates.max():
            return edge, cuts.gaps.threshold(edge, *((1 - _SLIVER, 1.0) if free == "fpr" else (0.0, _SLIVER)))
    gap = cuts.best(allowed, requirement, costs)
    return gap, cuts.gaps.threshold(gap)


def _allowed(tests: Iterable[GapTests]) -> Bools:
    return np.asarray(np.logical_and.reduce([each.passed for each in tests]))


def _obstacles(tests: Sequence[GapTests], share: float) -> list[str]:
    """Say what stands in the way, and how much data would do."""
    # More data helps only where some threshold already beats the limits on these trials.
    strain = np.max([test.rates / max(test.limit.most, 1e-300) for test in tests], axis=0)
    gap = int(strain.argmin())
    wanting = [(test, test.likeliest(~test.passed)) for test in tests if not test.passed.any()]
    if strain[gap] <= _WITHIN and not wanting:
        wanting = [(test, gap) for test in tests if not test.passed[gap]]
    if wanting := [(test, at) for test, at in wanting if test.rates[at] <= _WITHIN * test.limit.most]:
        return [_shortfall(test.evidence(at), test.first_confidence, share) for test, at in wanting]
    sized = " with enough trials to test" * any(test.limit.ratio.among == "outcome" for test in tests)
    return [f"No threshold{sized} does better than that even on the held-out trials themselves."]


def _reachable(requirement: Requirement, tested: Callable[[Limit], GapTests]) -> Requirement:
    """The nearest limits that pass. Loosening precision moves its test's starts, so this repeats."""
    while not _allowed(tests := list(map(tested, requirement.limits))).any():
        before, open_gaps = requirement, np.ones_like(tests[0].passed)
        for test in sorted(tests, key=lambda test: not test.passed.any()):
            if (open_gaps & test.passed).any():
                open_gaps = open_gaps & test.passed
                continue
            most = test.least_certifiable(open_gaps)
            if most <= test.limit.most:  # the gap passes, but no sequence reaches it
                most = min(test.limit.most * _NUDGE, 1.0)
            requirement = requirement.loosened(test.limit, most)
            open_gaps = open_gaps & (test.rates == test.rates[open_gaps].min())
        if requirement == before:
            break
    return requirement


def _certificate(
    requirement: Requirement,
    confidence: float,
    evidence: Sequence[Evidence],
    tests: Sequence[RateTest],
    trials: Trials,
) -> Certificate:
    known = trials.roles.user is not None  # such a model was fitted on the very users that it is tested on
    assumptions = [f"new trials come from the same {'users' if known else 'population'} as these"]
    if not any(test.dependent for test in tests):
        assumptions.append("the trials are independent of each other")
    elif known:
        assumptions.append("subjects are independent of each other")
    else:
        assumptions.append(
            "subjects are independent of each other, and the rates are averages over new subjects"
        )
    if any(test.unequal_subjects for test in tests):
        assumptions.append(
            "for the rate over all trials, no unseen type of subject is far busier and worse than these"
        )
    normal = [test.normal for test in tests if test.normal is not None]
    if any(each.measured for each in normal):
        assumptions.append("a subject's errors cluster no more than these scores and errors show")
    if not all(each.measured for each in normal):
        assumptions.append(
            f"a subject's scores correlate by {ASSUMED_CORRELATION:g} where errors are too few to tell"
        )
    if not all(limit.is_error_rate for limit in requirement.limits):
        own = f"{percent(trials.positives / (trials.positives + trials.negatives or 1))}, as here"
        stated = requirement.prevalence and percent(requirement.prevalence)
        assumptions.append(f"the share of positives is {stated or own}")
    if any(test.weighted and not each.limit.prevalence for test, each in zip(tests, evidence, strict=True)):
        assumptions.append("the rates are by weight, and no trial weighs more than the heaviest in the table")
    exact = all(test.name == "binomial" for test in tests)
    return Certificate(requirement, confidence, tuple(evidence), exact, tuple(assumptions))
