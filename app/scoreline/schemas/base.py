"""What all request models share, and validation into the one error shape."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from scoreline.errors import InputError, quote
from scoreline.schemas.columns import LABEL_SCHEMA, ColumnType
from scoreline.schemas.fields import advice_on, marked, not_taken
from scoreline.schemas.labels import label_from_text, label_name, mark_name
from scoreline.schemas.raw import RawArray
from scoreline.settings import Limits

# JavaScript cannot hold a larger whole number exactly.
MAX_COUNT = 2**53 - 1
MAX_COST = 1e15
_MOST_PROBLEMS = 5


class Model(BaseModel):
    # Each validator is built when it is first used, since a command needs only two of about sixty.
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)

    # Beside its columns, the fields that take a RawArray as it is. The others get a list.
    columns: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            raise InputError((), f"Give a JSON object with named fields, not {quote(data)}.", "object_type")
        known, tidied = _field_names(cls), {}
        for name, value in data.items():
            if name not in known:
                raise InputError((name,), f"{not_taken(name)} {cls._hint(name)}", "unknown_field")
            if (
                isinstance(value, RawArray)
                and name not in cls.columns
                and name not in marked(cls, ColumnType)
            ):
                limits_of(info).check("max_json_values", value.length, (name,))
                value = value.to_list()
            if value is not None:
                tidied[name] = value
        return tidied

    @classmethod
    def _hint(cls, unknown: str) -> str:
        return advice_on(unknown, _field_names(cls))


@cache
def _field_names(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(model.model_fields)


@dataclass(frozen=True)
class _Context:
    limits: Limits
    # Labels are read as in a file's cells, where TRUE and 1.0 are both the label 1.
    as_in_files: bool


def _context(info: ValidationInfo) -> _Context:
    assert isinstance(info.context, _Context)
    return info.context


def limits_of(info: ValidationInfo) -> Limits:
    return _context(info).limits


def at_most(limit: str) -> BeforeValidator:
    """Holds a list's length to a limit, before any element is read."""

    def check(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, list | dict):
            limits_of(info).check(limit, len(value), ())
        return value

    return BeforeValidator(check)


def distinct(values: list[str]) -> list[str]:
    seen: dict[str, int] = {}
    for index, value in enumerate(values):
        if seen.setdefault(value, index) != index:
            raise InputError((index,), f"{quote(value)} is listed twice. List each once.", "duplicate")
    return values


def _name(value: Any, info: ValidationInfo) -> str:
    name = label_name(value)
    limits_of(info).check("max_label_length", len(name), ())
    return name


def _label(value: Any, info: ValidationInfo) -> str:
    name = _name(value, info)
    return label_from_text(name) if _context(info).as_in_files else name


def _mark(value: Any, info: ValidationInfo) -> str:
    return _label(mark_name(value), info)


def without_nulls(values: Any) -> Any:
    if not isinstance(values, list):
        return values
    return [value for value in values if value is not None and value == value]


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Label = Annotated[str, PlainValidator(_label), WithJsonSchema(LABEL_SCHEMA)]
_MARK_SCHEMA = {"anyOf": [*LABEL_SCHEMA["anyOf"], {"type": "number"}]}
MissingMark = Annotated[str, PlainValidator(_mark), WithJsonSchema(_MARK_SCHEMA)]
Name = Annotated[str, AfterValidator(_name)]
# For `int` fields, after their bounds: 10.0 is as good as 10, while true and "10" stay refused.
WHOLE = BeforeValidator(_whole)

M = TypeVar("M", bound=Model)


def validate(
    model: type[M], data: Any, limits: Limits, from_text: bool = False, as_in_files: bool = False
) -> M:
    """`from_text` lets strings stand for numbers, as they must in a query."""
    try:
        return model.model_validate(
            data, context=_Context(limits, as_in_files), strict=False if from_text else None
        )
    except ValidationError as error:
        first, *others = map(_problem, error.errors(include_url=False)[:_MOST_PROBLEMS])
        raise InputError(first.loc, first.msg, first.kind, others=others) from None


def _problem(detail: ErrorDetails) -> InputError:
    loc, cause = detail["loc"], detail.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause.at((*loc, *cause.loc))
    if detail["type"] == "missing":
        return InputError(loc, f"`{loc[-1]}` is required. Add it.", "missing")
    if detail["type"] == "too_short":
        counts = detail["ctx"]
        return InputError(
            loc, f"Give at least {counts['min_length']}, not {counts['actual_length']}.", "too_short"
        )
    return InputError(loc, f"{detail['msg']}; got {quote(detail['input'])}.", detail["type"])
