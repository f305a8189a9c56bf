"""Assembles the SELECT that gives a table's own columns and then the model's."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from scorefuse.base.errors import InputError
from scorefuse.exporters.sql.dialects import Dialect, check_columns, checked_text, dialect_named
from scorefuse.exporters.sql.expressions import SOURCE, Speller, Sql, case, whole
from scorefuse.exporters.sql.stages import lay_out
from scorefuse.exporters.sql.windows import comparisons, place
from scorefuse.model.forms.queries import WithinQuery
from scorefuse.model.model import Model
from scorefuse.model.program import Output, Program, unused

# Lists on the way to one score, as in `choices[0].results[0].score`. Each lengthens the query.
_LIST_DEPTH = 2
_AT_MOST_ONE_ITEM = (
    "lambda x: CASE WHEN typeof(x) LIKE '%]' AND json_array_length(to_json(x)) > 1 "
    "THEN error('a list of scores has several items') ELSE x END"
)


def to_sql(model: Model, dialect_name: str, table: str, llr: bool) -> str:
    dialect, outputs = dialect_named(dialect_name), model.export_names(llr)
    names = (*model.used_detectors, *model.used_roles.names)
    check_columns(names, dialect)
    *_, own_name = parts = checked_text(table, dialect).split(".")
    if len(parts) > 3 or not all((*parts, *names)):
        raise InputError(
            "SQL needs a name for each column, and the table as table, schema.table or db.schema.table"
        )
    identifiers = (exp.Identifier(this=part, quoted=True) for part in reversed(parts))
    source = exp.Table(
        **dict(zip(("this", "db", "catalog"), identifiers, strict=False)), alias=_alias(SOURCE)
    )
    mark = "_sf"  # starts every working name
    while any(name.lower().startswith(mark) for name in (*names, own_name)):
        mark += "_"

    if model.roles.query:
        return _text(_ranked(model, outputs, source, dialect, mark), dialect)
    own = _star(SOURCE)
    if dialect.name == "duckdb":
        source, own = _for_duckdb(source, names, list(outputs.values()), mark)

    def work(wanted: Mapping[Output, str]) -> _Work:
        return _Work(model, model.program(tuple(wanted)), wanted, dialect, mark)

    together = work(outputs)
    apart = (
        [work({output: name}) for output, name in outputs.items()]
        if together.is_short or dialect.hides == "scalar"
        else []
    )
    if apart and (dialect.hides == "scalar" or not any(each.stages for each in apart)):
        query = _select([own, *(each.as_column() for each in apart)], source)
        if dialect.name == "sqlite":
            _reserve_names(query, outputs.values(), mark)
    elif dialect.hides == "lateral":
        fused = exp.Lateral(this=exp.Subquery(this=together.as_subquery()), alias=_alias("fused"))
        query = _select([own, _star("fused")], source)
        query.append("joins", exp.Join(this=fused, kind="CROSS"))
    else:
        query = together.beside(source, own)
    if dialect.name not in ("duckdb", "sqlite"):
        _refuse_earlier(query, source, outputs.values(), mark)
    return _text(query, dialect)


def _text(query: Sql, dialect: Dialect) -> str:
    text: str = query.sql(dialect.name, copy=False, pretty=True, max_text_width=100)
    return text + "\n"


def _ranked(model: Model, outputs: Mapping[Output, str], table: Sql, dialect: Dialect, mark: str) -> Sql:
    """For a model of queries: work through its programs and windows, and join the answers to the table."""
    roles, given = model.roles, model.columns
    if roles.classes or not roles.candidate:
        raise InputError("SQL ranks a table with a row for each candidate: fit with --query and --candidate")
    keys = {f"{mark}_query": str(roles.query), f"{mark}_candidate": roles.candidate}
    (query, candidate), usable = keys, f"{mark}_usable"
    wanted: dict[Output, str] = {**outputs, "usable": usable}
    programs, dialect = model.pooled_programs(tuple(wanted)), replace(dialect, hides="except")
    pools = [form for form in model.forms if isinstance(form, WithinQuery)]

    def named(names: Iterable[str]) -> list[Sql]:
        return [exp.column(name, table=SOURCE, quoted=True) for name in names]

    selects = [[*named(model.columns), *map(exp.alias_, named(keys.values()), keys)]]
    for at, (program, pool) in enumerate(zip(programs, [*pools, None], strict=True)):
        work = _Work(model, program, wanted, dialect, mark)
        inputs = [model.detectors[column] for column in program.columns]
        names = [f"{mark}_in{at}_{column}" for column in range(len(program.outputs))]
        steps = [[*named(inputs), *each] for each in work.staged()]
        steps.append(work.numbers(names) if pool else work.results())
        if pool:
            model = replace(
                model, detectors=tuple(f"{mark}_out{at}_{each}" for each in range(programs[at + 1].width))
            )
            steps += comparisons(
                pool, names, {each: model.detectors[each] for each in programs[at + 1].columns}, query
            )
        selects += [[*named([*keys, *roles.names]), *step] for step in steps]
    rank = unused("rank", given)
    ranked = place(query, (usable, outputs["score"]), candidate, dialect.name)
    selects.append([*named([*keys, *outputs.values()]), exp.alias_(ranked, rank, quoted=True)])
    fused = exp.Subquery(this=work.chained(selects, table.copy()), alias=_alias("fused"))
    matches = [exp.column(key, "fused").eq(own) for key, own in zip(keys, named(keys.values()), strict=True)]
    added = [exp.column(name, "fused", quoted=True) for name in (*outputs.values(), rank)]
    whole_query = _select([_star(SOURCE), *added], table)
    whole_query.append("joins", exp.Join(this=fused, side="LEFT", on=exp.and_(*matches)))
    _refuse_earlier(whole_query, table, [*outputs.values(), rank], mark)
    return whole_query


def _for_duckdb(table: Sql, inputs: Sequence[str], outputs: Sequence[str], mark: str) -> tuple[Sql, Sql]:
    """The source to read, and its columns to pass on: all but an earlier model's outputs and our own work.

    A dotted input may be a column of that name, or a path through structs and lists of one item.
    """
    own = f"COLUMNS(lambda c: NOT regexp_full_match(c, '(?i){'|'.join(outputs)}|{mark}\\d+'))"
    if not any("." in name for name in inputs):
        return table, exp.Var(this=own)
    paths = [name.split(".") for name in inputs]
    roots = sorted({".".join(path[: at + 1]) for path in paths for at in range(len(path))})
    texts = [exp.Lower(this=exp.Literal.string(root)) for root in roots]
    on_path = exp.In(this=exp.Var(this="lambda c: lower(c)"), expressions=texts)
    row = f"{mark}_row"

    def flattened() -> Sql:
        options = exp.Var(this="recursive := true, keep_parent_names := true")
        return _call("UNNEST", _call("STRUCT_PACK", _call("*COLUMNS", on_path.copy())), options)

    def selected(source: Sql, *columns: Sql) -> Sql:
        return exp.Subquery(this=_select(list(columns), source), alias=_alias(SOURCE))

    source = selected(table, exp.Var(this=f"STRUCT_PACK(*{own}) AS {row}"), flattened())
    for _ in range(_LIST_DEPTH):
        # A list gives way to its item, and other values stay. UNNEST([1]) keeps the row of an empty list.
        wrapped = exp.Array(expressions=[_call("COLUMNS", on_path.copy())])
        items = _call("LIST_TRANSFORM", wrapped, exp.Var(this=_AT_MOST_ONE_ITEM))
        unlisted = exp.alias_(_call("UNNEST", items, exp.Var(this="max_depth := 2")), "\\0", quoted=True)
        source = selected(source, exp.column(row), unlisted, exp.Var(this=f"UNNEST([1]) AS {mark}_one"))
        source = selected(source, exp.column(row), flattened())
    return source, exp.Var(this=f"UNNEST({row})")


def _reserve_names(query: Sql, outputs: Iterable[str], mark: str) -> None:
    """Keep the outputs' names from an earlier model's columns, in SQLite.

    Of two columns with one name, it renames the later as `name:1`. So the table joins a row with the outputs'
    names, in brackets, which count only after a first table.
    """
    joined = _row_of(outputs, mark)
    joined.append("joins", exp.Join(this=query.args["from_"].this, kind="CROSS"))
    query.set("from_", exp.From(this=exp.Var(this="(SELECT 1)")))
    query.append("joins", exp.Join(this=exp.Subquery(this=joined), kind="CROSS"))


def _refuse_earlier(query: Sql, table: Sql, outputs: Collection[str], mark: str) -> None:
    """Make an earlier model's columns an error, where `*` cannot leave out a column that may be absent.

    Given two of one name, many clients take the first. Here each is ambiguous in a subquery of no rows.
    Spark would expand a condition on the outputs themselves through every stage.
    """
    probe = _select([exp.column(name) for name in outputs], table.copy()).where(exp.false())
    probe.append("joins", exp.Join(this=_row_of(outputs, mark), kind="CROSS"))
    query.set("where", exp.Where(this=exp.Not(this=exp.Exists(this=probe))))


def _row_of(names: Iterable[str], mark: str) -> Sql:
    row = exp.select(*(exp.alias_(exp.Literal.number(0), name) for name in names))
    return exp.Subquery(this=row, alias=_alias(f"{mark}_names"))


def _call(name: str, *arguments: Sql) -> Sql:
    """A function that sqlglot must not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def _alias(name: str) -> Sql:
    return exp.TableAlias(this=exp.to_identifier(name))


def _star(table: str) -> Sql:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(table))


def _select(columns: list[Sql], source: Sql) -> Sql:
    return exp.Select(expressions=columns, from_=source and exp.From(this=source))


class _Work:
    """The SELECTs that lead to some of a model's outputs."""

    def __init__(
        self, model: Model, program: Program, outputs: Mapping[Output, str], dialect: Dialect, mark: str
    ) -> None:
        self._program = program
        self._outputs, self._dialect, self._mark = outputs, dialect, mark
        self._words = [checked_text(word, dialect) for word in model.policy.words[::-1]]
        self.stages = lay_out(self._program)
        self.is_short = len(self.stages) <= 2  # so each output alone may be a plain expression
        self._names = {at: f"{mark}{at}" for stage in self.stages for at in stage.new}
        self._speller = Speller(self._program, model, self._names, dialect)

    def as_column(self) -> Sql:
        """The one output, as a column of the table's own SELECT."""
        if not self.stages:
            return self.results()[0]
        [name] = self._outputs.values()
        return exp.Alias(this=exp.Subquery(this=self.as_subquery()), alias=exp.to_identifier(name))

    def as_subquery(self) -> Sql:
        """The outputs for the row that an outer query is at."""
        return self.chained([*self.staged(), self.results()], None)

    def staged(self) -> list[list[Sql]]:
        """The working columns of each stage."""
        return [[*self._columns(stage.kept), *self._worked(stage.new)] for stage in self.stages]

    def numbers(self, names: Sequence[str]) -> list[Sql]:
        """The program's outputs as they are."""
        return list(map(exp.alias_, map(self._speller.value, self._program.outputs), names))

    def beside(self, source: Sql, own: Sql) -> Sql:
        """The whole query, which carries the table's columns through each stage and ends with its `own`."""
        if self._dialect.hides == "struct":  # named as the table is, so that inputs are spelled alike
            row = exp.column(SOURCE)
            selects = [[row.copy(), *each] for each in self.staged()]
            packing = [exp.Var(this=f"STRUCT(*) AS {SOURCE}")]
            return self.chained([packing, *selects, [own, *self.results()]], source)
        selects, held = [], list[int]()
        for stage in self.stages:
            dropped = self._columns(sorted(set(held) - set(stage.kept)))
            selects.append([exp.Star(except_=dropped), *self._worked(stage.new)])
            held = stage.kept + stage.new
        if self._dialect.name != "duckdb":
            own = exp.Star(except_=self._columns(held))
        return self.chained([*selects, [own, *self.results()]], source)

    def chained(self, selects: list[list[Sql]], source: Sql) -> Sql:
        steps = []
        for number, columns in enumerate(selects[:-1], 1):
            select, name = _select(columns, source), f"{self._mark}_stage{number}"
            if self._dialect.fenced:
                select.set("offset", exp.Offset(expression=whole(0)))
            steps.append(exp.CTE(this=select, alias=_alias(name)))
            source = exp.Table(this=exp.to_identifier(name))
            if self._dialect.hides == "except":  # a late stage may be the first to read an input
                source.set("alias", _alias(SOURCE))
        query = _select(selects[-1], source)
        query.set("with_", exp.With(expressions=steps) if steps else None)
        return query

    def _columns(self, steps: Iterable[int]) -> list[Sql]:
        return [self._speller.operand(at) for at in steps]

    def _worked(self, steps: Iterable[int]) -> list[Sql]:
        return [
            exp.Alias(this=self._speller.step(at), alias=exp.to_identifier(self._names[at])) for at in steps
        ]

    def results(self) -> list[Sql]:
        results = []
        for (output, name), operand in zip(self._outputs.items(), self._program.outputs, strict=True):
            value = self._speller.value(operand)
            if output == "decision":
                value = (
                    case([(value, whole(1))], whole(0)) if isinstance(operand, int) else whole(int(operand))
                )
            elif output == "outcome":
                *lower, (_, last) = ((whole(at), exp.Literal.string(w)) for at, w in enumerate(self._words))
                value = case(lower, last, of=value)
            results.append(exp.Alias(this=value, alias=exp.to_identifier(name)))
        return results
