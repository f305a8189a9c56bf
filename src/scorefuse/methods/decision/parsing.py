"""Reads a rule from text: a formula of names, whose thresholds are to be fitted, or one with its cut-offs.

    either   = both {"or" both}
    both     = single {"and" single}
    single   = "not" single | "(" either ")" | "at least" NUMBER "of" "(" either {"," either} ")" | vote
    vote     = NAME                                                       in a formula
    vote     = NAME (SIGN NUMBER | "is present" | "is missing") | weighed  with cut-offs
    weighed  = term {("+" | "-") (term | NUMBER)} ">=" NUMBER
    term     = [NUMBER "*"] "[" either "]"

Keywords take any case. A name that could be misread is written in quotes, in which a doubled quote stands
for one.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np

from scorefuse.base.arrays import Bools
from scorefuse.base.errors import InputError
from scorefuse.base.words import choices
from scorefuse.methods.decision.truth_tables import vote_patterns
from scorefuse.model.forms.base import MISSING, PRESENT
from scorefuse.model.forms.rule import MAX_DETECTORS

MAX_LENGTH = 20_000  # characters of a formula; each name costs a table of every pattern
MAX_DEPTH = 50  # of its brackets, well within Python's limit on recursion

_END = r"""(?![^\s(),"'`\[\]])"""  # of a word
_QUOTED = r""""(?:[^"]|"")*+"|'(?:[^']|'')*+'|`(?:[^`]|``)*+`"""
_WORD = rf"""(?!(?:and|or|not){_END})[^\s(),"'`]+"""
_SIGN, _PRESENCE = r"[<>]=?|[≤≥]", r"is\s+(?:present|missing)\b"
# Before a comparison a name may hold spaces and brackets without quotes.
_WORDS = rf"""(?![(),"'`])(?:(?!(?<!\S)(?:and|or|not|{_PRESENCE}){_END})[^<>≤≥=!])+"""
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?"


class CutOff(NamedTuple):
    """A vote: yes when the score, negated if `lower`, is `threshold` or more."""

    detector: str
    lower: bool | None = None  # None where the direction makes no difference
    threshold: float = 0.0


class Tally(NamedTuple):
    """Holds when the weights of the parts that hold add up to `least`. Every gate is one."""

    parts: "Sequence[Part]"
    weights: Sequence[float]
    least: float


Part: TypeAlias = int | Tally  # a number is a vote's position


class Formula(NamedTuple):
    """A rule without thresholds."""

    columns: tuple[int, ...]  # the detectors that it names, in the order of their first mention
    table: Bools


def parse_formula(text: str, detectors: Sequence[str]) -> Formula:
    """Read a rule over some of `detectors`."""
    votes, rule = _Parser(text, detectors).whole()
    return Formula(tuple(detectors.index(vote.detector) for vote in votes), table_of(rule, len(votes)))


def parse_rule(text: str, missing_votes_yes: bool = False) -> tuple[list[CutOff], Part]:
    """Read a rule with its cut-offs, as a user writes it or a model prints it."""
    return _Parser(text, None, missing_votes_yes).whole()


def table_of(rule: Part, votes: int) -> Bools:
    patterns = np.ascontiguousarray(vote_patterns(votes).T)

    def holds(part: Part) -> Bools:
        if isinstance(part, int):
            return np.asarray(patterns[part])
        totals = np.array(part.weights) @ np.array([holds(each) for each in part.parts])
        return np.asarray(totals.round(12) >= round(part.least, 12))  # so that 0.1 + 0.7 reaches 0.8

    return holds(rule)


class _Parser:
    def __init__(self, text: str, detectors: Sequence[str] | None, missing_votes_yes: bool = False) -> None:
        """With no `detectors`, every vote comes with its cut-off."""
        self._noun, example = ("rule", "a >= 1 or b < 2") if detectors is None else ("formula", "a or b")
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise InputError(
                f"a {self._noun} is text of up to {MAX_LENGTH:,} characters, such as {example!r}"
            )
        self._text, self._detectors, self._missing_votes_yes = text, detectors, missing_votes_yes
        self._at, self._votes = 0, dict[CutOff, int]()

    def whole(self) -> tuple[list[CutOff], Part]:
        self._take(r"accept\s+when\s" if self._detectors is None else "")
        rule = self._either(0)
        self._need(r"\Z", "'and', 'or' or the end")
        return list(self._votes), rule

    def _either(self, depth: int) -> Part:
        parts = self._series(f"or{_END}", self._both, depth)
        return Tally(parts, [1] * len(parts), 1) if parts[1:] else parts[0]

    def _both(self, depth: int) -> Part:
        parts = self._series(f"and{_END}", self._single, depth)
        return Tally(parts, [1] * len(parts), len(parts)) if parts[1:] else parts[0]

    def _series(self, separator: str, part: Callable[[int], Part], depth: int) -> list[Part]:
        parts = [part(depth)]
        while self._take(separator):
            parts.append(part(depth))
        return parts

    def _single(self, depth: int) -> Part:
        if depth > MAX_DEPTH:
            self._fail(f"it nests more than {MAX_DEPTH} deep")
        if self._take(f"not{_END}"):
            return Tally([self._single(depth + 1)], [-1], 0)
        if self._take(r"\("):
            part = self._either(depth + 1)
            self._need(r"\)", "')'")
            return part
        if self._take(rf"at\s+least{_END}"):
            return self._at_least(depth + 1)
        if self._detectors is not None:
            return self._named(self._detectors)
        return self._weighed(depth + 1) if self._match(rf"({_NUMBER}\s*\*\s*)?\[") else self._compared()

    def _at_least(self, depth: int) -> Part:
        least = int(self._need(f"[0-9]{{1,6}}{_END}", "a whole number"))
        self._need(r"of\s*\(", "'of ('")
        parts = self._series(",", self._either, depth)
        self._need(r"\)", "')'")
        if not 1 <= least <= len(parts):
            self._fail(f"the number in 'at least {least} of' must be from 1 to {len(parts)}")
        return Tally(parts, [1] * len(parts), least)

    def _weighed(self, depth: int) -> Part:
        parts, weights, bias, sign = [], [], 0.0, "+"
        while sign:
            bare = self._match(r"\[")
            weight = (1.0 if bare else self._number()) * (-1 if sign == "-" else 1)
            if self._take(r"\[" if bare else r"\*\s*\["):
                parts.append(self._either(depth))
                weights.append(weight)
                self._need(r"\]", "']'")
            else:
                bias += weight
            sign = self._take("[-+]")
        self._need(">=|≥", "'>=' and the least total")
        return Tally(parts, weights, self._number() - bias)

    def _named(self, detectors: Sequence[str]) -> Part:
        name = self._name(_WORD)
        if self._match(_SIGN):
            self._fail("leave out the thresholds, which are fitted, or give the whole rule as rule= (--rule)")
        if name not in detectors:
            self._fail(f"there is no detector {name[:80]!r}: {choices(name, detectors)}")
        if self._vote(CutOff(name)) == MAX_DETECTORS:
            self._fail(f"it names more than {MAX_DETECTORS} detectors")
        return self._vote(CutOff(name))

    def _compared(self) -> Part:
        is_quoted, name = self._match(_QUOTED), self._name(_WORDS)
        if not is_quoted and re.search(r"[0-9] \* ", name):
            self._fail("a rule compares single scores with cut-offs, and cannot add or multiply them")
        if presence := self._take(_PRESENCE):
            vote = self._vote(CutOff(name, None, MISSING if self._missing_votes_yes else PRESENT))
            same = presence.lower().endswith("missing") == self._missing_votes_yes
            return vote if same else Tally([vote], [-1], 0)
        sign = self._need(_SIGN, ">=, >, <=, < or 'is present'")
        lower = sign[0] in "<≤"
        threshold = self._number() * (-1 if lower else 1) + 0.0
        strict = sign in ("<", ">")
        return self._vote(CutOff(name, lower, math.nextafter(threshold, math.inf) if strict else threshold))

    def _name(self, bare: str) -> str:
        if quoted := self._take(_QUOTED):
            return quoted[1:-1].replace(quoted[0] * 2, quoted[0])
        if self._match("[\"'`]"):
            self._fail("a quote is not closed")
        return self._need(bare, "a detector's name").strip()

    def _number(self) -> float:
        number = float(self._need(_NUMBER, "a number"))
        return number if abs(number) < MISSING else self._fail("the number is too large")

    def _vote(self, vote: CutOff) -> int:
        return self._votes.setdefault(vote, len(self._votes))

    def _match(self, pattern: str) -> re.Match[str] | None:
        while self._text[self._at : self._at + 1].isspace():
            self._at += 1
        return re.compile(pattern, re.IGNORECASE).match(self._text, self._at)

    def _take(self, pattern: str) -> str:
        found = self._match(pattern)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

    def _need(self, pattern: str, what: str) -> str:
        if not self._match(pattern):
            rest = self._text[self._at :].split()
            self._fail(f"expected {what}, not {repr(rest[0][:80]) if rest else 'the end'}")
        return self._take(pattern)

    def _fail(self, cause: str) -> NoReturn:
        raise InputError(
            f"cannot use the {self._noun} {self._text[:80]!r} at character {self._at + 1}: {cause}"
        )
