"""Parts a table by a column such as sex, site or age, so that rates can be given for each part."""

from collections.abc import Sequence

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.trials import cells
from scorefuse.trials.columns import as_codes, as_text
from scorefuse.trials.contents import content
from scorefuse.trials.roles import codes_of
from scorefuse.trials.sourced import Table
from scorefuse.trials.table import Codes

_FEW_VALUES = 12
_FEWEST_PER_VALUE = 20  # with fewer trials, a rate says next to nothing
_QUARTILES = (0.25, 0.5, 0.75)


def subgroups_of(table: Table, names: Sequence[str]) -> dict[str, Codes]:
    """Each column's values, or four bands of a measurement such as age."""
    return {name: _parts(table, table.column(name, "--by")) for name in names}


def _parts(table: Table, name: str) -> Codes:
    if content(table, name) == "numbers" and not len(cells.parse(table, name).strays):
        values = cells.numbers(table, name).to_numpy()
        known = values[~np.isnan(values)]
        distinct = np.unique(known)
        if len(distinct) > _FEW_VALUES and (
            len(known) < _FEWEST_PER_VALUE * len(distinct) or (distinct != distinct.round()).any()
        ):
            return _bands(values, distinct, np.quantile(known, _QUARTILES, method="inverted_cdf"))
        return as_codes(values, f"column {name!r}")  # in order of size
    return codes_of(table, name)


def _bands(values: Floats, distinct: Floats, quartiles: Floats) -> Codes:
    tops = np.union1d(quartiles, distinct[-1:])
    bottoms = distinct[np.r_[0, distinct.searchsorted(tops[:-1], "right")]]
    names = (
        as_text(low) if low == high else f"{as_text(low)} to {as_text(high)}"
        for low, high in zip(bottoms.tolist(), tops.tolist(), strict=True)
    )
    return Codes(np.where(np.isnan(values), -1, tops.searchsorted(values)), tuple(names))
