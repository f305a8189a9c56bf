"""A model in words, in the user's own units, and as a notebook shows it."""

from html import escape
from typing import TYPE_CHECKING

from scorefuse.base.words import listed
from scorefuse.metrics.curve import ALWAYS, NEVER
from scorefuse.model.forms.base import Term, comparison, describe_chain, quoted, short_bound

if TYPE_CHECKING:
    from scorefuse.model.model import Model

_NAMES_SHOWN = 6  # more would not fit on a line

# tex2jax_ignore and mathjax_ignore keep a notebook from reading two `$` in names as a formula.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">{}</table>'
_ROW = '<tr><th style="text-align:left">{}</th><td style="text-align:left;white-space:pre-wrap">{}</td></tr>'


def detector_terms(model: "Model") -> list[Term]:
    return [Term(quoted(name), name in model.lower) for name in model.detectors]


def in_words(model: "Model") -> str:
    policy, segment, (accept, review, reject) = model.policy, model.roles.segment, model.policy.words
    if policy.has_one_threshold and abs(policy.threshold) >= NEVER:
        return f"{accept if policy.threshold <= ALWAYS else reject} every trial"
    detectors, forms = detector_terms(model), model.forms
    inner = describe_chain(forms[:-1], detectors)
    cuts = {
        at: forms[-1].describe_cut(inner, at) if inner and forms else None
        for at in (*policy.lows, *policy.highs)
        if abs(at) < NEVER
    }
    few = len(detectors) <= _NAMES_SHOWN
    names = ", ".join(each.text for each in detectors) if few else f"{len(detectors)} detectors"
    [score] = describe_chain(forms, detectors) or [Term(f"the {model.method} score of {names}")]
    if policy.has_one_threshold:
        term = cuts[policy.threshold] or score
        constants = {"true": f"{accept} every trial", "false": f"{reject} every trial"}
        if term.condition:
            return constants.get(term.text, f"{accept} when {term.text}")
        return f"{accept} when {_reaches(term, policy.threshold, detectors)}"
    heading = []
    if not (all(cuts.values()) or score in detectors):  # a formula is written once, and then named
        heading, score = [f"score = {'1 if ' * score.condition}{score.text}"], Term("score", score.negated)

    def condition(at: float) -> str:
        if abs(at) >= NEVER:
            return "true" if at <= ALWAYS else "false"
        return cut.text if not heading and (cut := cuts[at]) else _reaches(score, at, detectors)

    def steps(low: float, high: float) -> str:
        words: dict[str, str] = {}  # by condition: of two that are the same, the second is never reached
        for test, word in ((condition(high), accept), (condition(low), review), ("true", reject)):
            words.setdefault(test, word)
        shown = [f"{word} when {test}" for test, word in words.items() if test not in ("true", "false")]
        return ", else ".join([*shown, words["true"]]) if shown else f"{words['true']} every trial"

    places = [f"{segment} {each.name!r}: " for each in policy.segments]
    places.append(f"any other {segment}: " * bool(places))
    return "\n".join([*heading, *map(str.__add__, places, map(steps, policy.lows, policy.highs))])


def _reaches(score: Term, threshold: float, detectors: list[Term]) -> str:
    """A fused score's threshold that is no short decimal, such as a log of costs, is shown as weights are."""
    is_long = score not in detectors and float(f"{threshold:.12g}") != short_bound(threshold)[0]
    return comparison(score, float(f"{threshold:.6g}") if is_long else threshold)


def as_html(model: "Model") -> str:
    """A table with a row for each fact that is not empty."""
    uncertified = model.requirement and f"{model.requirement} (a best estimate, not certified)"
    facts = {
        "Decision": model,
        "Method": model.method,
        "Detectors": listed(model.detectors, most=30),
        "Lower is positive": listed([name for name in model.lower if name in model.monotone], most=30),
        "May go either way": listed(
            [name for name in model.detectors if name not in model.monotone], most=30
        ),
        "Costs": model.costs,
        "Requirement": model.certificate or uncertified,
        "With no usable score": model.policy.word(model.on_missing),
        "Notes": "\n".join(model.notes),
    }
    rows = (_ROW.format(name, escape(str(fact))) for name, fact in facts.items() if fact)
    return _TABLE.format("".join(rows))
