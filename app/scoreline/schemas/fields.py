"""Reads a model's declarations, from which queries, specs, flags and signatures are all derived."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

T = TypeVar("T")
# Every request asks, so the answers are kept.
_MARKED: dict[tuple[type, type], dict[str, Any]] = {}


def parts_of(field: FieldInfo) -> Iterator[object]:
    """Every type and marker in a field's annotation, at any depth."""

    def walk(annotation: object) -> Iterator[object]:
        yield get_origin(annotation) or annotation
        for argument in get_args(annotation):
            yield from walk(argument)

    yield from field.metadata
    yield from walk(field.annotation)


def is_list(field: FieldInfo) -> bool:
    return any(part is list for part in parts_of(field))


def is_dict(field: FieldInfo) -> bool:
    return any(part is dict for part in parts_of(field))


def nested_model(field: FieldInfo) -> type[BaseModel] | None:
    """The model that a field holds, alone or in a list."""
    return next(
        (part for part in parts_of(field) if isinstance(part, type) and issubclass(part, BaseModel)), None
    )


def marked(model: type[BaseModel], marker: type[T]) -> dict[str, T]:
    """The fields whose annotation holds a marker of this type, each with its marker."""
    if (model, marker) not in _MARKED:
        fields = model.model_fields.items()
        _MARKED[model, marker] = {
            name: part for name, field in fields for part in parts_of(field) if isinstance(part, marker)
        }
    return _MARKED[model, marker]
