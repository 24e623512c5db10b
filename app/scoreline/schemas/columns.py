"""The types of column fields. A request holds a column as it came; `data.columns` reads it by its kind."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic_core import CoreSchema, core_schema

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
