"""Stretches of a file that can each be read without what comes before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

from scorefuse.trials.files import source
from scorefuse.trials.files.columnar import Columnar
from scorefuse.trials.files.delimited import Delimited
from scorefuse.trials.files.json_lines import JsonLines
from scorefuse.trials.files.one_file import File, Text, decoding, open_file, text_batches
from scorefuse.trials.sourced import Table


@dataclass(frozen=True)
class RowSpan:
    reader: Columnar
    start: int
    rows: int

    def batches(self, columns: Sequence[str] | None) -> Iterator[Table]:
        yield self.reader.read(self.start, self.rows, columns)


@dataclass(frozen=True)
class ByteSpan:
    reader: Delimited | JsonLines
    path: Path
    cuts: tuple[int, ...]  # where its blocks of whole rows start, and where the last one ends
    rows_before: int
    rows: int

    def batches(self, _: Sequence[str] | None) -> Iterator[Table]:
        name = self.reader.name
        with source.failing_as_input(name), decoding(name), self.path.open("rb") as stream:
            stream.seek(self.cuts[0])
            blocks = (stream.read(end - start) for start, end in pairwise(self.cuts))
            yield from text_batches(Text(self.reader, "utf-8", blocks), self.rows_before)


Span: TypeAlias = RowSpan | ByteSpan


def _byte_spans(text: Text, path: Path, rows: int) -> Iterator[ByteSpan]:
    cuts, before, seen = [0], 0, 0
    for block in text.blocks:
        cuts.append(cuts[-1] + len(block))
        seen += text.reader.count(block)
        if seen - before >= rows:
            yield ByteSpan(text.reader, path, tuple(cuts), before, seen - before)
            cuts, before = cuts[-1:], seen
    if len(cuts) > 1:
        yield ByteSpan(text.reader, path, tuple(cuts), before, seen - before)


def spans_of(file: File, rows: int) -> list[Span]:
    """Spans of about `rows` rows, or none if the file cannot be cut."""
    with open_file(file) as (content, path):
        if path and isinstance(content, Columnar) and content.kind != "Arrow stream":
            return [
                RowSpan(content, start, min(rows, content.height - start))
                for start in range(0, content.height, rows)
            ]
        if path and isinstance(content, Text) and content.encoding == "utf-8":
            return list(_byte_spans(content, path, rows))
    return []
