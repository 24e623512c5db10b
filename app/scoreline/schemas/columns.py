"""A request's columns: their types, the pieces that they arrive in, and the names of their values.

A request holds a column as it came, and `data` reads it by its kind.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, Literal

import numpy as np
from pydantic_core import CoreSchema, core_schema

from scoreline.core.arrays import Array, rank_rows
from scoreline.errors import InputError, quote

Kind = Literal[
    "labels",
    "classes",
    "answers",
    "label_sets",
    "group",
    "values",
    "ids",
    "numbers",
    "scores",
    "matrix",
    "counts",
    "weights",
    "costs",
    "times",
]
NUMBER_KINDS: tuple[Kind, ...] = ("numbers", "scores", "matrix", "counts", "weights", "costs")


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    # The JSON Schema of one row's value.
    element: dict[str, Any] = field(compare=False)
    # Whether a table may hold it as several columns side by side.
    wide: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.any_schema()

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: Any) -> dict[str, Any]:
        return {"type": "array", "items": self.element}


def _any_of(*types: str) -> dict[str, Any]:
    return {"anyOf": [{"type": name} for name in types]}


LABEL_SCHEMA = _any_of("string", "integer", "boolean")
_LABEL_OR_NULL = _any_of("string", "integer", "boolean", "null")

Numbers = Annotated[object, ColumnType("numbers", {"type": "number"})]
_PAIR = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
Scores = Annotated[object, ColumnType("scores", {"anyOf": [{"type": "number"}, _PAIR]}, wide=True)]
Matrix = Annotated[object, ColumnType("matrix", {"type": "array", "items": {"type": "number"}}, wide=True)]
Counts = Annotated[object, ColumnType("counts", {"type": "integer", "minimum": 0})]
Weights = Annotated[object, ColumnType("weights", {"type": "number", "minimum": 0})]
Costs = Annotated[object, ColumnType("costs", {"type": "number", "minimum": 0})]
LabelColumn = Annotated[object, ColumnType("labels", LABEL_SCHEMA)]
_ONE_HOT = {"type": "array", "items": _any_of("integer", "boolean"), "minItems": 2}
Classes = Annotated[object, ColumnType("classes", {"anyOf": [*LABEL_SCHEMA["anyOf"], _ONE_HOT]}, wide=True)]
Answers = Annotated[object, ColumnType("answers", _LABEL_OR_NULL)]
GroupColumn = Annotated[
    object, ColumnType("group", _any_of("string", "integer", "number", "boolean", "null"))
]
Values = Annotated[object, ColumnType("values", _any_of("string", "number", "boolean", "null"))]
Ids = Annotated[object, ColumnType("ids", _any_of("string", "integer"))]
LabelSets = Annotated[object, ColumnType("label_sets", {"type": "array", "items": LABEL_SCHEMA}, wide=True)]


@dataclass(frozen=True)
class Coded:
    """A run of elements: its distinct JSON values, and which of them each element is."""

    values: list[Any]
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)


# An array piece holds floats: a number, or an equally long row of numbers, per element.
Piece = Array | Coded | list[Any]


def _exactly_whole(values: Array) -> bool:
    return bool(np.abs(values).max() < 2**53 and (values == np.floor(values)).all())


@dataclass(frozen=True)
class RawArray:
    length: int
    # Each run as a fast reader gave it, if one did, and as valid JSON text. The text is parsed only when it
    # is needed, because Python objects take up to 30 times the memory.
    parts: list[tuple[Array | Coded | None, memoryview]]

    def pieces(self, floats: bool) -> Iterator[Piece]:
        """The elements in order. Without `floats`, whole numbers come exact and as integers."""
        for fast, text in self.parts:
            if isinstance(fast, Coded) or (floats and fast is not None):
                yield fast
            elif fast is not None and fast.ndim == 1 and _exactly_whole(fast):
                codes, examples = rank_rows([fast.astype(np.int64)], len(fast))
                yield Coded(fast[examples].astype(np.int64).tolist(), codes)
            else:
                yield json.loads(f"[{str(text, 'utf-8')}]")

    def to_list(self) -> list[Any]:
        return [element for piece in self.pieces(floats=False) for element in as_list(piece)]


class Pieces(list[Piece]):
    """A column that is already in pieces."""


def pieces_of(value: Any, floats: bool) -> Iterator[tuple[int, Piece]]:
    """Each piece of a column, with the row it starts at."""
    if not isinstance(value, RawArray | list | np.ndarray | Coded):
        raise InputError((), f"Give a list with an element per row, not {quote(value)}.", "list_type")
    pieces: list[Any] = value if isinstance(value, Pieces) else [value]
    start = 0
    for piece in value.pieces(floats) if isinstance(value, RawArray) else pieces:
        if len(piece):
            yield start, piece
        start += len(piece)


def as_list(piece: Piece) -> list[Any]:
    if isinstance(piece, Coded):
        return [piece.values[code] for code in piece.codes.tolist()]
    return piece if isinstance(piece, list) else list(piece.tolist())


FILL_OR_DROP = (
    'If only some rows are labelled, set `missing` to "estimate", which estimates the metrics of all '
    'rows. If such rows should not count at all, use "drop".'
)
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_DECIMAL = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[+-][0-9]{2,3})?|inf)")
_WHOLE_TEXT = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+)?")
# As numpy.savetxt and C's %e write any number. A name such as 1e3 or 2E10 has another form.
_EXPONENT_FORM = re.compile(r"-?[0-9]\.[0-9]{6,20}e\+[0-9]{2}")
_EXACT_FLOATS = 2**53


def label_name(value: Any) -> str:
    """1, 1.0, "1" and true are all the label "1"."""
    if isinstance(value, str):
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise InputError((), f"{quote(value)} holds half of a surrogate pair. Give valid Unicode text.")
        return value
    if isinstance(value, int):
        return str(int(value))
    if not isinstance(value, float) or not math.isfinite(value):
        advice = FILL_OR_DROP if value is None or isinstance(value, float) else "Give one per row."
        message = f"A label is a string, a whole number or a boolean, not {quote(value)}. {advice}"
        raise InputError((), message, "label_type")
    if not value.is_integer():
        message = (
            f"{quote(value)} is not a label; these look like scores: give them as `y_score`. "
            "If they are names, give them as strings."
        )
        raise InputError((), message, "label_type")
    if abs(value) >= _EXACT_FLOATS:
        message = f"{quote(value)} may have lost digits. Write it with no point or exponent, or as a string."
        raise InputError((), message, "label_type")
    return str(int(value))


def group_name(value: Any) -> str | None:
    """A group's value may be a fraction too, such as a dose. Null and NaN are None."""
    if isinstance(value, float) and not value.is_integer():
        return None if value != value else repr(value)
    return None if value is None else label_name(value)


def mark_name(value: Any) -> str:
    """What marks a missing value may be any number, such as -99.9 or 1e20."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < _EXACT_FLOATS):
        return repr(value)
    return label_name(value)


def label_from_text(text: str) -> str:
    """A label in a file or a query, where nothing tells a number or a boolean from text."""
    if whole := _WHOLE_TEXT.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if _EXPONENT_FORM.fullmatch(text) and float(text).is_integer() and abs(float(text)) < _EXACT_FLOATS:
        return str(int(float(text)))
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def are_whole_numbers(names: Iterable[str]) -> bool:
    return all(map(_WHOLE.fullmatch, names))


def in_label_order(names: Iterable[str]) -> list[str]:
    """Numeric when all are numbers, else by code point."""
    ordered = sorted(names)
    return sorted(ordered, key=int) if are_whole_numbers(ordered) else ordered


def in_group_order(names: Iterable[str]) -> list[str]:
    """The same for a group's values, whose numbers may be fractions."""
    ordered = sorted(names)
    return sorted(ordered, key=Decimal) if all(map(_DECIMAL.fullmatch, ordered)) else ordered
