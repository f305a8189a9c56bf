"""Reads a rule that a user wrote, such as `(a and b) or c`, into its truth table.

    either  = both {"or" both}
    both    = single {"and" single}
    single  = "not" single | "(" either ")" | "at least" NUMBER "of" "(" either {"," either} ")" | NAME

Keywords take any case. A name that is a keyword or holds spaces, commas, brackets or quotes is written in
quotes, in which a doubled quote stands for one.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from scorefuse.base.arrays import Bools
from scorefuse.base.errors import InputError
from scorefuse.base.words import choices
from scorefuse.methods.decision.truth_tables import vote_patterns
from scorefuse.model.forms.rule import MAX_DETECTORS

MAX_LENGTH = 20_000
MAX_DEPTH = 50

_TOKEN = re.compile(r"""[(),]|[^\s(),"'`]+|"(?:[^"]|"")*+"|'(?:[^']|'')*+'|`(?:[^`]|``)*+`|\S""")
_QUOTES = "\"'`"
_RESERVED = frozenset(("and", "or", "not", "(", ")", ",", ""))


class Formula(NamedTuple):
    """A rule without thresholds."""

    columns: tuple[int, ...]  # the detectors that it names, in the order of their first mention
    table: Bools


def parse_formula(text: str, detectors: Sequence[str]) -> Formula:
    """Read a rule over some of `detectors`."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InputError(f"a formula is text of up to {MAX_LENGTH:,} characters, such as '(a and b) or c'")
    return _Parser(text, detectors).formula()


class _Parser:
    """Each part is read straight into its truth table over the most detectors that a rule can name."""

    def __init__(self, text: str, detectors: Sequence[str]) -> None:
        self._text, self._detectors = text, detectors
        self._tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)]
        self._tokens += [("", len(text))] * 2  # the end, and room to look past it
        self._at = 0
        self._named: list[str] = []
        self._votes = np.ascontiguousarray(vote_patterns(MAX_DETECTORS).T)

    def formula(self) -> Formula:
        table = self._either(0)
        if self._peek():
            self._expected("'and', 'or' or the end")
        unused = MAX_DETECTORS - len(self._named)
        return Formula(tuple(map(self._detectors.index, self._named)), table[:: 1 << unused].copy())

    def _either(self, depth: int) -> Bools:
        return np.asarray(np.any(self._series("or", self._both, depth), axis=0))

    def _both(self, depth: int) -> Bools:
        return np.asarray(np.all(self._series("and", self._single, depth), axis=0))

    def _series(self, separator: str, part: Callable[[int], Bools], depth: int) -> list[Bools]:
        parts = [part(depth)]
        while self._take(separator):
            parts.append(part(depth))
        return parts

    def _single(self, depth: int) -> Bools:
        if depth > MAX_DEPTH:
            self._fail(f"it nests more than {MAX_DEPTH} deep")
        if self._take("not"):
            return ~self._single(depth + 1)
        if self._take("("):
            table = self._either(depth + 1)
            self._need(")")
            return table
        if self._peek().lower() == "at" and self._peek(1).lower() == "least":
            self._at += 2
            return self._at_least(depth + 1)
        return self._vote()

    def _at_least(self, depth: int) -> Bools:
        if not re.fullmatch("[0-9]{1,6}", self._peek()):
            self._expected("a whole number")
        least = int(self._peek())
        self._at += 1
        self._need("of")
        self._need("(")
        parts = self._series(",", self._either, depth)
        if not 1 <= least <= len(parts) and self._peek() == ")":
            self._fail(f"the number in 'at least {least} of' must be from 1 to {len(parts)}")
        self._need(")")
        return np.asarray(np.sum(parts, axis=0) >= least)

    def _vote(self) -> Bools:
        name = self._peek()
        if name.lower() in _RESERVED:
            self._expected("a detector's name")
        if (quote := name[0]) in _QUOTES:
            if name == quote:
                self._fail("a quote is not closed")
            name = name[1:-1].replace(quote * 2, quote)
        if name not in self._named:
            if name not in self._detectors:
                self._fail(f"there is no detector {name[:80]!r}: {choices(name, self._detectors)}")
            if len(self._named) == MAX_DETECTORS:
                self._fail(f"it names more than {MAX_DETECTORS} detectors")
            self._named.append(name)
        self._at += 1
        votes: Bools = self._votes[self._named.index(name)]
        return votes

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead][0]

    def _take(self, word: str) -> bool:
        found = self._peek().lower() == word
        self._at += found
        return found

    def _need(self, word: str) -> None:
        if not self._take(word):
            self._expected(repr(word))

    def _expected(self, what: str) -> NoReturn:
        found = repr(self._peek()[:80]) if self._peek() else "the end"
        advice = "; leave out the thresholds, which are fitted" if self._peek()[:1] in ("<", ">") else ""
        self._fail(f"expected {what}, not {found}{advice}")

    def _fail(self, cause: str) -> NoReturn:
        position = self._tokens[self._at][1] + 1
        raise InputError(f"cannot use the formula {self._text[:80]!r} at character {position}: {cause}")
