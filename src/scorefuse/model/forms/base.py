"""What every form is: checked numbers, and scoring written once."""

import math
import pkgutil
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import ROUND_CEILING, Decimal
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias

from pydantic import AllowInfNan, BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, Strict

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.model.graph import Value, spend
from scorefuse.trials.table import Codes

Number: TypeAlias = Annotated[float, Strict(), AllowInfNan(False)]
Index: TypeAlias = Annotated[int, Strict(), Field(ge=0)]
Vector: TypeAlias = tuple[Number, ...]
Matrix: TypeAlias = tuple[Vector, ...]

# The thresholds of votes that ask only whether a score is there: every score passes one, and none the other.
PRESENT, MISSING = -sys.float_info.max, sys.float_info.max

MOST_DECIMALS = 300  # so that ten to that power is a double
_PLAIN_NAME = re.compile(r"(?!(?:and|or|not|true|false)\Z)[^\W\d][\w.-]*", re.IGNORECASE)

_KINDS: dict[str, type["Form"]] = {}


class Term(NamedTuple):
    """A column in words."""

    text: str
    negated: bool = False  # the column is minus `text`, as for a detector on which lower means positive
    condition: bool = False  # the column is 1 where `text` holds, else 0


def quoted(name: str) -> str:
    """A column's name as a rule spells it: in quotes, unless it is one word that means nothing else."""
    return name if _PLAIN_NAME.fullmatch(name) else '"' + name.replace('"', '""') + '"'


class Precision(NamedTuple):
    """The decimals that a detector's scores have."""

    decimals: Annotated[int, Strict(), Field(ge=0, le=MOST_DECIMALS)]
    exact: bool  # else each lies a little to either side of its decimal, as a float32 does

    def rounded_up(self, threshold: float) -> float:
        """A short cut-off that parts such scores as `threshold` does."""
        step = Decimal(1).scaleb(-self.decimals)
        ceiling = (Decimal(repr(float(threshold))) / step).to_integral_value(ROUND_CEILING) * step
        cut = float(ceiling if self.exact else ceiling - step / 2) + 0.0
        longer = _digits(cut) > _digits(threshold) + 1  # as on float32 scores with every digit
        return threshold if longer else cut


def _digits(number: float) -> int:
    return len(Decimal(repr(float(number))).normalize().as_tuple().digits)


def comparison(term: Term, threshold: float, holds: bool = True) -> str:
    """`term >= threshold`, or its opposite, with every digit that counts; turned round for a negated term."""
    if threshold in (PRESENT, MISSING):
        return f"{term.text} is {'present' if holds == (threshold == PRESENT) else 'missing'}"
    bound, strict = short_bound(threshold)
    sign = ("<" if term.negated == holds else ">") + "=" * (holds != strict)
    return f"{term.text} {sign} {repr((-bound if term.negated else bound) + 0.0).removesuffix('.0')}"


def short_bound(threshold: float) -> tuple[float, bool]:
    """The threshold, or the short number just under it and that a score must be strictly above that."""
    below = math.nextafter(threshold, -math.inf)
    strict = below == 0 or (below == float(f"{below:.14g}") and threshold != float(f"{threshold:.14g}"))
    return below if strict else threshold, strict


class Form(BaseModel, ABC):
    """One step of a model, from columns to columns.

    `kind` and the field names are the file format. Give fields as lists (`array.tolist()`); they are stored
    as tuples. `apply` raises ValueError or IndexError if they do not fit the columns.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    kind: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    @abstractmethod
    def apply(self, columns: Sequence[Value]) -> list[Value]:
        """Score one trial, by the operations and rules of `scorefuse.model.graph`."""

    def apply_to_table(self, table: Floats) -> Floats | None:
        """The same bits as `apply` on every row, if NumPy can do all columns at once. It spares a trace."""
        return None

    def describe(self, columns: Sequence[Term]) -> list[Term] | None:
        """The output columns in words, or None if no short formula would do."""
        return None

    def describe_cut(self, columns: Sequence[Term], threshold: float) -> Term | None:
        """As a chain's last form, the condition under which its output reaches `threshold`, in words."""
        return None


class AcrossSamples(Form):
    """A form that reads all the samples of an access, or candidates of a query. No branch may hold one."""

    @abstractmethod
    def pool(self, columns: Floats, ids: Codes) -> Floats:
        """Give each row its new columns, from the rows that share its id."""

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        raise InputError("this model pools several samples per access, so it cannot decide a row on its own")


@cache
def known_forms() -> dict[str, type[Form]]:
    """Every form by its kind. A file can name only these, never an import path."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    return _KINDS


def _read(value: Any) -> Form:
    if isinstance(value, Form):
        return value
    kind = value.get("form") if isinstance(value, dict) else None
    if not isinstance(kind, str) or kind not in known_forms():
        raise ValueError(f"unknown form {str(kind)[:40]!r}")
    return _KINDS[kind].model_validate({name: field for name, field in value.items() if name != "form"})


def _write(form: Form) -> dict[str, Any]:
    return {"form": form.kind, **form.model_dump(mode="json")}


Chain: TypeAlias = tuple[Annotated[Form, PlainValidator(_read), PlainSerializer(_write)], ...]


def describe_chain(forms: Chain, columns: Sequence[Term]) -> list[Term] | None:
    """The chain's outputs in words, if each form has a short formula."""
    terms: list[Term] | None = list(columns)
    for form in forms:
        terms = terms and form.describe(terms)
    return terms


def apply_chain(forms: Chain, columns: Sequence[Value]) -> list[Value]:
    for form in forms:
        columns = form.apply(columns)
        spend(len(columns) + 1)  # a damaged file cannot double its columns without end
    return list(columns)
