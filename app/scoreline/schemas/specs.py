"""Derives two schemas from a request's schema.

A spec is the request with a column's name in place of each column. A query holds those fields of a request
or a spec that are plain values or lists, so that a URL or flags can spell them.
"""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, create_model
from pydantic.fields import FieldInfo

from scoreline.errors import InputError, Loc, quote
from scoreline.schemas.base import (
    M,
    Model,
    Name,
    at_most,
    distinct,
    is_dict,
    is_list,
    marked,
    nested_model,
    validate,
)
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.requests import MAIN_OUTPUTS, Output
from scoreline.settings import Limits

# Where a spec's field is not named as the request's.
SPEC_NAMES = {"groups": "group_by"}
# One number means something else than a list here: the number of bins, or one threshold for all labels.
_ONE_OR_SEVERAL = ("bins", "threshold")
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")


def is_default_column(name: str) -> bool:
    """Whether a table's column of this very name is used without being named."""
    return name == "y_true" or name in MAIN_OUTPUTS


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Names = Annotated[
    list[Name],
    AfterValidator(distinct),
    at_most("max_classes"),
    BeforeValidator(_listed, json_schema_input_type=list[str] | str),
]


@dataclass(frozen=True)
class NamesOf:
    """Marks a field that names a table's columns, for the request's field `field`."""

    field: str
    column: ColumnType
    # Whether each name is a column of its own, as in `groups`, and not one part of a wide column.
    each: bool


def _text_encoding(name: str) -> str:
    try:
        # Python has codecs for host names and escapes too, in which no file is saved.
        if "a".encode(name) and codecs.lookup(name).name not in _NOT_FOR_FILES:
            return name
    except (LookupError, ValueError):
        pass
    raise InputError((), f"{quote(name)} is not an encoding. Name one such as utf-8, cp1251 or shift_jis.")


class ReadingOptions(Model):
    """How to read a file."""

    decimal: Literal["point", "comma"] | None = Field(
        None,
        description="The decimal mark, where a file leaves it open; the other mark then groups thousands.",
    )
    encoding: Annotated[Name, AfterValidator(_text_encoding)] | None = Field(
        None, description="A text file's encoding. UTF-8, UTF-16, UTF-32 and Windows-1252 need no naming."
    )
    sheet: Name | None = Field(None, description="The sheet of a workbook, if several hold data.")
    rows: Name | None = Field(
        None, description="The path of the list of rows inside a JSON object, if it holds several lists."
    )


class TableOptions(ReadingOptions):
    """Also how to join a model's own file to the rows."""

    id: Name | None = Field(None, description="The column of row ids, on which models' files are joined.")
    same_order: bool = Field(False, description="Join models' files by position, in place of `id`.")


@cache
def model_fields_of(request: type[BaseModel]) -> dict[str, type[Output]]:
    """The fields that hold models, such as `candidate`. A request with none is its own one model."""
    nested = {name: nested_model(field) for name, field in request.model_fields.items()}
    return {name: model for name, model in nested.items() if model and issubclass(model, Output)}


def model_roles(request: type[BaseModel]) -> dict[str, str | None]:
    """The field of each role, such as "candidate". The field is None if the request is its own one model."""
    fields = {name.removesuffix("s"): name for name in model_fields_of(request)}
    return {**fields} or {"model": None}


def models_in(request: Model) -> dict[Loc, Model]:
    """Each model of a request or a spec, by its place there."""
    models: dict[Loc, Model] = {}
    for name in model_fields_of(type(request)):
        if isinstance(held := getattr(request, name), list):
            models |= {(name, index): model for index, model in enumerate(held)}
        elif held is not None:
            models[name,] = held
    return models or {(): request}


@cache
def spec_of(request: type[Model]) -> type[Model]:
    fields: dict[str, Any] = {}
    for name, output in model_fields_of(request).items():
        declared, named = request.model_fields[name], _output_spec(output)
        fields[name] = _retyped(declared, list[named] if is_list(declared) else named | None)  # type: ignore[valid-type]
        # Named beside the truth, these serve every model that names none of its own.
        fields |= _name_fields(output)
    return _with_names(request, TableOptions, **fields)


@cache
def _output_spec(output: type[Output]) -> type[Model]:
    return _with_names(output)


def _with_names(request: type[Model], *more: type[Model], **fields: Any) -> type[Model]:
    name = f"{request.__name__.removesuffix('Request')}Spec"
    return create_model(
        name, __base__=(request, *more), __doc__=request.__doc__, **fields | _name_fields(request)
    )


def _retyped(field: FieldInfo, annotation: Any) -> tuple[Any, FieldInfo]:
    rules = Annotated[annotation, *field.metadata] if field.metadata else annotation
    return rules, Field(field.default, description=field.description)


def _name_fields(request: type[BaseModel]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, column in marked(request, ColumnType).items():
        declared = request.model_fields[name]
        each = is_dict(declared)
        about = f"{declared.description} {_how_to_name(name, column)}".strip()
        annotation = Annotated[(Names if each or column.wide else Name) | None, NamesOf(name, column, each)]  # type: ignore[valid-type]
        if name in SPEC_NAMES:
            # Pydantic drops an inherited field that is declared again as a class variable.
            fields[name] = ClassVar[None], None
        fields[SPEC_NAMES.get(name, name)] = annotation, Field(None, description=about)
    return fields


def _how_to_name(name: str, column: ColumnType) -> str:
    wide = ""
    if column.wide and column.kind != "scores":
        wide = "A column per class, whose names are the default `labels`, or one of lists. "
    return f"{wide}Default: the column {name}." if is_default_column(name) else wide


@cache
def flat_part(model: type[Model], base: type[Model] = Model) -> type[Model]:
    """`base` with those of a model's fields that a query or a flag can spell, all optional."""
    fields: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if hasattr(nested := nested_model(field), "from_text"):
            # The entries stay text here, and are read when the whole spec is validated.
            fields[name] = list[str] | None, Field(None, description=field.description)
        elif nested is None:
            annotation, info = _retyped(field, field.annotation)
            fields[name] = (
                annotation,
                Field(None, description=field.description) if field.is_required() else info,
            )
    return create_model(f"{model.__name__}Query", __base__=base, **fields)


def given(values: Model, names: Iterable[str]) -> dict[str, object]:
    """Those of these fields that the caller set."""
    return {name: getattr(values, name) for name in names if name in values.model_fields_set}


def validate_query(model: type[M], pairs: Iterable[tuple[str, str]], limits: Limits) -> M:
    """A list is written by repeating its parameter; repeating any other is refused."""
    data: dict[str, Any] = {}
    for name, text in pairs:
        if name in model.model_fields and is_list(model.model_fields[name]):
            # A label or a column may have a comma in its name, but no metric does.
            parts = map(str.strip, text.split(",")) if name == "metrics" else [text]
            data.setdefault(name, []).extend(map(_number, parts) if name in _ONE_OR_SEVERAL else parts)
        elif name in data:
            raise InputError((name,), "This parameter is given twice. Give it once.", "duplicate")
        else:
            data[name] = text
    for name in _ONE_OR_SEVERAL:
        if isinstance(values := data.get(name), list) and len(values) == 1:
            data[name] = values[0]
    return validate(model, data, limits, from_text=True, as_in_files=True)


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
