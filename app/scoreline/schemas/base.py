"""What all request models share: reading their fields, and validation into the one error shape."""

import difflib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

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
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from scoreline.errors import InputError, quote
from scoreline.schemas.columns import (
    LABEL_SCHEMA,
    ColumnType,
    RawArray,
    label_from_text,
    label_name,
    mark_name,
)
from scoreline.settings import Limits

T = TypeVar("T")
# The results of `marked`, which every request calls.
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


# The fields that only some tasks take, each with the names of those. `tasks/registry.py` fills it.
TASKS_OF: dict[str, list[str]] = {}

# Names from other libraries, for which the nearest spelling would suggest the wrong field. Of the fields
# on the right, the first that the request takes is suggested.
_MEANT = {
    ("cluster", "clusters", "subject", "patient_id"): ("cluster_id",),
    ("group", "groups", "group_by", "by", "slices", "sensitive_features"): ("groups", "group_by"),
    ("weight", "weights"): ("sample_weight",),
    ("y", "label", "truth", "target", "actual", "references"): ("y_true",),
    ("prediction", "predictions", "predicted", "preds"): ("y_pred",),
    ("y_prob", "y_proba", "y_probs", "y_pred_proba", "proba", "probs", "probabilities", "logits"): (
        "y_score",
    ),
    ("classes", "class_names", "target_names"): ("labels",),
    ("na_values", "ignore_index"): ("missing_values",),
    ("cutoff",): ("threshold",),
}

ROW_FIELDS = ("rows", "records", "data", "instances")
_FILES_ONLY = ("decimal", "encoding", "sheet", "rows", "same_order")
_AS_COLUMNS = "Give a list for each column, such as `y_true`."
# difflib's own default for a close match.
_ALIKE = 0.6


def _not_taken(name: str) -> str:
    elsewhere = name in TASKS_OF or name in _FILES_ONLY
    return f"`{name}` is not taken here." if elsewhere else f"Unknown field {quote(name)}."


def _advice_on(name: str, known: Collection[str]) -> str:
    name = name[:60].lower()
    if not known:
        return "None is taken here."
    if name in TASKS_OF and name not in known:
        return f"It is an option of the task {' or '.join(TASKS_OF[name])}."
    if name in _FILES_ONLY and name not in known:
        return "It is an option for reading a file." + (f" {_AS_COLUMNS}" if name in ROW_FIELDS else "")
    if name in ROW_FIELDS and "y_true" in known:
        return _AS_COLUMNS
    meant = [field for names, fields in _MEANT.items() if name in names for field in fields if field in known]
    if nearest := meant or difflib.get_close_matches(name, known, 1, _ALIKE):
        return f"The nearest known one is `{nearest[0]}`."
    return f"The known ones are {', '.join(f'`{field}`' for field in sorted(known))}."


# JavaScript cannot hold a larger whole number exactly.
MAX_COUNT = 2**53 - 1
MAX_COST = 1e15
_MOST_PROBLEMS = 5


class Model(BaseModel):
    # Each validator is built when it is first used, since a command needs only two of about sixty.
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            raise InputError((), f"Give a JSON object with named fields, not {quote(data)}.", "object_type")
        known, tidied = _field_names(cls), {}
        for name, value in data.items():
            if name not in known:
                raise InputError((name,), f"{_not_taken(name)} {cls._hint(name)}", "unknown_field")
            # A column takes a RawArray as it is. Any other field gets a list.
            if isinstance(value, RawArray) and name not in marked(cls, ColumnType):
                limits_of(info).check("max_json_values", value.length, (name,))
                value = value.to_list()
            if value is not None:
                tidied[name] = value
        return tidied

    @classmethod
    def _hint(cls, unknown: str) -> str:
        return _advice_on(unknown, _field_names(cls))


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
