"""What a score format is: how it is recognised, and how its columns become a table of trials."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from scorefuse.trials.cells import NUMBER
from scorefuse.trials.names import matching
from scorefuse.trials.sourced import Table

SCORE = rf"{NUMBER}|(?i:na|n/a|none|null)|-"
ID = r"(?![+-]?\d*[.,]\d+(?:[eE][+-]?\d+)?$).+"  # anything but a fraction
VERDICT = r"(?i:target|non-?target|spoof|impost[eo]r|tgt|imp)"


@dataclass(frozen=True)
class Format:
    """A file without a header has `fields`; one with a header has `headers` or passes `test`."""

    name: str  # what --format takes; the files of one family share it
    title: str
    fields: Mapping[str, str] = field(default_factory=dict)  # column name -> the pattern of its cells
    headers: tuple[str, ...] = ()
    test: Callable[[Sequence[str], Sequence[Sequence[str]]], bool] | None = None
    keys: tuple[str, ...] = ()  # together they name a trial
    finish: Callable[[Table], Table] | None = None  # works on any batch of rows by itself

    def fits_row(self, row: Sequence[str]) -> bool:
        patterns = self.fields.values()
        return len(row) == len(patterns) > 0 and all(map(re.fullmatch, patterns, row))

    def fits_header(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
        if self.test:
            return self.test(header, rows)
        return bool(self.headers) and all(matching(header, name) for name in self.headers)
