"""Pydantic types for columns. Each takes a list, a RawArray or a ready column, and holds NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ValidationInfo
from pydantic_core import CoreSchema, core_schema

from scoreline.core.arrays import Array
from scoreline.data.label_columns import read_answers, read_group, read_label_sets, read_labels
from scoreline.data.number_columns import read_counts, read_matrix, read_numbers, read_weights
from scoreline.schemas.labels import LabelLists, Labels
from scoreline.settings import Limits


@dataclass(frozen=True)
class Column:
    """Makes a reader of columns a Pydantic type, with the JSON Schema of one element."""

    read: Callable[[Any, Limits], Any]
    element: dict[str, Any]

    def __hash__(self) -> int:
        return hash(self.read)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        def validate(value: Any, info: ValidationInfo) -> Any:
            assert isinstance(info.context, Limits)
            return self.read(value, info.context)

        return core_schema.with_info_plain_validator_function(validate)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: Any) -> dict[str, Any]:
        return {"type": "array", "items": self.element}


def _any_of(*types: str) -> dict[str, Any]:
    return {"anyOf": [{"type": name} for name in types]}


LABEL_SCHEMA = _any_of("string", "integer", "boolean")
_LABEL_OR_NULL = _any_of("string", "integer", "boolean", "null")

Numbers = Annotated[Array, Column(read_numbers, {"type": "number"})]
Matrix = Annotated[Array, Column(read_matrix, {"type": "array", "items": {"type": "number"}})]
Counts = Annotated[Array, Column(read_counts, {"type": "integer", "minimum": 0})]
Weights = Annotated[Array, Column(read_weights, {"type": "number", "minimum": 0})]
LabelColumn = Annotated[Labels, Column(read_labels, LABEL_SCHEMA)]
Answers = Annotated[Labels, Column(read_answers, _LABEL_OR_NULL)]
GroupColumn = Annotated[Labels, Column(read_group, _LABEL_OR_NULL)]
LabelSets = Annotated[Array | LabelLists, Column(read_label_sets, {"type": "array", "items": LABEL_SCHEMA})]
