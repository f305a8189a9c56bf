"""`WithinQuery` and the candidates' ranks as window functions."""

from collections.abc import Mapping, Sequence

import sqlglot

from scorefuse.exporters.sql.expressions import Sql
from scorefuse.model.forms.queries import MOST_EXPONENT, Comparison, WithinQuery
from scorefuse.trials.table import NUMERIC_ID

# `{w}` partitions by the query. `0 * {x}` is a double, and NULL where the score is.
_RANK = (
    "(RANK() OVER ({w} ORDER BY {x} DESC NULLS LAST) + COUNT({x}) OVER ({w} ORDER BY {x} DESC) + 0 * {x}) / 2"
)
_BEHIND, _CENTRED = "{x} - MAX({x}) OVER ({w})", "{a} - AVG({a}) OVER ({w})"
_EXP = "EXP(CASE WHEN {0} < -{{most}} THEN -{{most}} WHEN {0} > {{most}} THEN {{most}} ELSE {0} END)"
_SQLITE_NUMBER = (  # `NUMERIC_ID`, as SQLite has no regular expressions
    "({t} GLOB '[0-9]*' OR {t} GLOB '-[0-9]*') "
    "AND NOT ({t} GLOB '?*[^0-9.]*' OR {t} GLOB '*.*.*' OR {t} GLOB '*.')"
)
# Windows cannot nest, so a comparison takes three SELECTs, which give `{a}`, `{b}` and the result.
_STEPS: dict[Comparison, tuple[str, str, str]] = {
    "score": ("{x}", "{a}", "{b}"),
    "centred": (_BEHIND, _CENTRED, "{b}"),
    "z-score": (
        _BEHIND,
        _CENTRED,  # PostgreSQL refuses a square that underflows
        "{b} / COALESCE(NULLIF(SQRT("
        "AVG(CASE WHEN ABS({b}) < 1e-150 THEN 0 ELSE {b} * {b} END) OVER ({w})), 0), 1)",
    ),
    "min-max": ("{x} - MIN({x}) OVER ({w})", "{a} / COALESCE(NULLIF(MAX({a}) OVER ({w}), 0), 1)", "{b}"),
    "borda": (_RANK, "(COUNT(*) OVER ({w}) + COUNT({x}) OVER ({w}) + 1 - 2 * {a}) / 2", "{b}"),
    "reciprocal-rank": (_RANK, "1 / ({k} + {a})", "{b}"),
    "log-odds": (
        _BEHIND,
        _EXP.format("{a}"),
        "{a} - LN(SUM(CASE WHEN {a} < 0 THEN {b} ELSE 0 END) OVER ({w})"
        " + (SUM(CASE WHEN {a} = 0 THEN 1 ELSE 0 END) OVER ({w}) - {b}) + "
        + _EXP.format("-MAX({x}) OVER ({w})")
        + ")",
    ),
}


def parsed(text: str) -> Sql:
    """An expression of working names alone. Users' names never pass through here."""
    return sqlglot.parse_one(text, read="postgres")


def place(query: str, best_first: Sequence[str], candidate: str, dialect: str) -> Sql:
    """Each row's rank. Ties go by the candidate, in the order of `Codes.by_value`, in any type of column."""
    text = f"CAST({candidate} AS TEXT)"
    is_number = _SQLITE_NUMBER.format(t=text) if dialect == "sqlite" else f"{text} ~ '^{NUMERIC_ID}$'"
    number = f"CASE WHEN {is_number} THEN CAST({text} AS DOUBLE PRECISION) END NULLS LAST"
    by_bytes = text + ' COLLATE "C"' * (dialect == "postgres")  # which would else follow the locale
    order = ", ".join([*(f"{name} DESC" for name in best_first), number, by_bytes])
    return parsed(f"ROW_NUMBER() OVER (PARTITION BY {query} ORDER BY {order})")


def comparisons(
    form: WithinQuery, inputs: Sequence[str], outputs: Mapping[int, str], query: str
) -> list[list[Sql]]:
    """The columns of three SELECTs, from `inputs` to the form's `outputs`, which are named by position."""
    selects: list[list[Sql]] = [list(map(parsed, inputs)), list(map(parsed, inputs)), []]
    for at, name in outputs.items():
        which, column = divmod(at, len(inputs))
        words = {"x": inputs[column], "a": f"{name}a", "b": f"{name}b", "w": f"PARTITION BY {query}"}
        steps = _STEPS[form.comparisons[which]]
        for select, step, end in zip(selects, steps, ("a", "b", ""), strict=True):
            select.append(parsed(f"{step.format(k=form.k, most=MOST_EXPONENT, **words)} AS {name}{end}"))
        selects[1].append(parsed(words["a"]))
    return selects
