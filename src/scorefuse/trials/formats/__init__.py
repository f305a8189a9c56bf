"""Score formats of other tools and challenges. A new one is a file here and a name in `FORMATS`."""

from collections.abc import Sequence

from scorefuse.trials.formats import asvspoof, bob, kaldi, matrix, nist, pyeer, voxceleb
from scorefuse.trials.formats.format import Format

# Where a file fits two formats the earlier one holds, so those with the more telling words come first.
FORMATS = (
    *asvspoof.FORMATS,
    *voxceleb.FORMATS[:1],
    *kaldi.FORMATS,
    *voxceleb.FORMATS[1:],
    *bob.FORMATS,
    *nist.FORMATS,
    *matrix.FORMATS,
    *pyeer.FORMATS,
)
FAMILIES = tuple(dict.fromkeys(format.name for format in FORMATS))


def _family(name: str | None) -> list[Format]:
    return [format for format in FORMATS if name in (None, format.name)]


def without_header(rows: Sequence[Sequence[str]], family: str | None) -> Format | None:
    """The format that most rows fit. A bad row further down is then reported as such."""
    fitting = [format for format in _family(family) if format.fits_row(rows[0])]
    counts = [sum(map(format.fits_row, rows)) for format in fitting]
    return fitting[counts.index(max(counts))] if 2 * max(counts, default=0) >= len(rows) else None


def with_header(header: Sequence[str], rows: Sequence[Sequence[str]], family: str | None) -> Format | None:
    if family == "matrix":
        return matrix.FORMATS[0]
    return next((format for format in _family(family) if format.fits_header(header, rows)), None)
