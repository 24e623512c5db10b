"""A function for each operation of the registry. `signatures.pyi` is generated with their types."""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from scoreline.data.dataset import Source
from scoreline.errors import InputError, Loc, path_of, quote, reword
from scoreline.library.answer import Answer
from scoreline.library.help import docstring
from scoreline.library.values import (
    Passed,
    column_named,
    columns_by_name,
    is_frame,
    is_path,
    is_table,
    parts_of_table,
    plain,
    read_column,
    require_one_row_order,
    shared_index_name,
    with_classes_of_frames,
    with_order_of_categories,
)
from scoreline.operations.local import answer_summaries, current_limits, may_be_a_column, task_of
from scoreline.operations.operation import AnyOperation, Outcome
from scoreline.operations.registry import OPERATIONS
from scoreline.readers.inputs import InputFiles, Inputs, ModelInput
from scoreline.readers.requests import gather_summaries, read_request, validate_spec
from scoreline.schemas.base import Model, is_dict, is_list, marked, validate
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.requests import Truth
from scoreline.schemas.specs import SPEC_NAMES, model_fields_of, model_roles
from scoreline.settings import Limits

_TERMS = {"null": "None", "true": "True", "false": "False"}


def _function(operation: AnyOperation) -> Callable[..., Answer]:
    def call(data: Any = None, /, *, task: str | None = None, **fields: Any) -> Answer:
        limits, files = current_limits(), InputFiles()
        try:
            if task is not None and task not in list(operation.schemas):
                raise InputError(("task",), f"{quote(task)} is not one of {', '.join(operation.schemas)}.")
            if is_table(fields.get("costs")):
                from scoreline.readers.sources import read_cost_table

                fields["costs"] = read_cost_table(parts_of_table(fields["costs"], files), limits)
            if operation.reads_summaries(fields) and not (operation.takes_rows and is_frame(data)):
                return Answer(_from_summaries(operation, task, data, fields, files, limits), files)
            return Answer(_from_rows(operation, task or "binary", data, fields, files, limits), files)
        except InputError as error:
            request = next(iter(operation.schemas.values())).request
            raise _in_python(error, data is not None, model_fields_of(request)) from None

    call.__name__ = call.__qualname__ = operation.name
    call.__module__, call.__doc__ = "scoreline", docstring(operation)
    return call


def _from_summaries(
    operation: AnyOperation,
    task: str | None,
    data: Any,
    fields: dict[str, Any],
    files: InputFiles,
    limits: Limits,
) -> Outcome:
    items = fields.pop("summaries", None) if data is None else data
    if items is None:
        message = "Give a list of summaries, or of the paths of their files."
        raise InputError(("summaries",), message, "missing")
    listed = [items] if isinstance(items, Mapping) or is_path(items) else items
    found = (each for item in listed for each in (parts_of_table(item, files) if is_path(item) else [item]))
    summaries = gather_summaries(found, limits)
    return answer_summaries(operation, task or task_of(summaries), summaries, plain(fields), limits)


def _from_rows(
    operation: AnyOperation, task: str, data: Any, fields: dict[str, Any], files: InputFiles, limits: Limits
) -> Outcome:
    request = operation.schemas[task].request
    models = _model_tables(model_roles(request), fields, files)
    if data is None and not models:
        source, truth = _read_keywords(request, task, fields, limits), fields.get("y_true")
    else:
        if isinstance(data, Mapping):
            require_one_row_order(((str(name),), column) for name, column in data.items())
        inputs = Inputs([] if data is None else parts_of_table(data, files), models)
        source, truth = _read_tables(request, task, inputs, fields, limits)
    if fields.get("labels") is None:
        source = with_order_of_categories(source, truth)
    return operation.answer(source, limits)


def _read_keywords(request: type[Model], task: str, fields: dict[str, Any], limits: Limits) -> Source:
    fields, passed = _with_shared_output(request, fields), list[Passed]()
    for name, value in fields.items():
        if name in SPEC_NAMES.values() or (isinstance(value, str) and name in marked(request, ColumnType)):
            message = "This names columns, so pass their data frame or path as the first argument."
            raise InputError((name,), message)
    valid = validate(request, _as_request(request, fields, (), passed), limits)
    require_one_row_order((loc, value) for loc, _, value in passed)
    return with_classes_of_frames(read_request(task, valid, limits, read_column), passed)


def _as_request(request: type[Model], fields: object, loc: Loc, passed: list[Passed]) -> object:
    """Makes the options plain. Columns stay as they are, to be read without a copy, and go into `passed`."""
    if isinstance(fields, list | tuple):
        return [_as_request(request, each, (*loc, index), passed) for index, each in enumerate(fields)]
    if not isinstance(fields, Mapping):
        return fields
    data, columns, models = {}, marked(request, ColumnType), model_fields_of(request)
    for name, value in fields.items():
        if name in models:
            value = _as_request(models[name], value, (*loc, name), passed)
        elif name not in columns:
            value = plain(value)
        elif isinstance(value, Mapping) or (is_frame(value) and is_dict(request.model_fields[name])):
            value = columns_by_name(value)
            passed += [((*loc, name, str(key)), columns[name], part) for key, part in value.items()]
        else:
            passed.append(((*loc, name), columns[name], value))
        data[name] = value
    return data


def _read_tables(
    request: type[Model], task: str, inputs: Inputs, fields: dict[str, Any], limits: Limits
) -> tuple[Source, object]:
    """The source, and the column of the truth as the caller's frame holds it, if there is one."""
    from scoreline.readers.sources import TableReader

    for name in marked(request, ColumnType):
        names = fields.get(name)
        if names is not None and not (isinstance(names, Iterable) and all(isinstance(x, str) for x in names)):
            message = "Beside a table, give the column's name. Or pass each column itself, and no table."
            raise InputError((name,), message)
    parts = [*inputs.rows, *(part for model in inputs.models for part in model.parts)]
    frames: list[Any] = [getattr(part, "frame", None) for part in parts]
    options = plain(fields)
    joined = len(inputs.models) + bool(inputs.rows) > 1 and not options.get("same_order")
    if joined and options.get("id") is None:
        options["id"] = shared_index_name(frames)
    source = TableReader(task, validate_spec(request, task, options, inputs, limits), limits).read(inputs)
    truth = source.origins.get(("y_true",))
    return source, truth and column_named(frames[0], truth.names[0])


def _with_shared_output(request: type[Model], fields: dict[str, Any]) -> dict[str, Any]:
    """As in a spec, an output beside the truth serves each model that has none of its own."""
    outputs = request.output_columns() if model_fields_of(request) and issubclass(request, Truth) else set()
    shared = {name: fields[name] for name in outputs if fields.get(name) is not None}
    if not shared:
        return fields

    def served(model: object) -> object:
        if isinstance(model, list | tuple):
            return [served(each) for each in model]
        if isinstance(model, Mapping) and all(model.get(name) is None for name in outputs):
            return {**model, **shared}
        return model

    rest = {name: value for name, value in fields.items() if name not in outputs}
    for name in model_fields_of(request):
        field = request.model_fields[name]
        if rest.get(name) is None and field.is_required() and not is_list(field):
            rest[name] = {}
        rest[name] = served(rest.get(name))
    return rest


def _model_tables(
    roles: dict[str, str | None], fields: dict[str, Any], files: InputFiles
) -> list[ModelInput]:
    """Takes out of the keywords each model that is a table of its own."""
    models = []
    for role, field in roles.items():
        value = fields.get(keyword := field or role)
        tables = value if isinstance(value, list | tuple) and keyword != role else [value]
        if not tables or not all(map(is_table, tables)):
            continue
        del fields[keyword]
        for number, table in enumerate(tables, 1):
            if isinstance(table, str) and may_be_a_column(table):
                way = f'{{"y_score": {quote(table)}}}' if field else "it as `y_score`"
                message = f"There is no file {quote(table)}. For a column, give {way}."
                raise InputError((keyword,), message, "file_invalid")
            parts = parts_of_table(table, files, f"{role} {number}" if len(tables) > 1 else role)
            models.append(ModelInput(role, os.fspath(table) if is_path(table) else None, parts))
    return models


def _in_python(error: InputError, named: bool, model_fields: Container[str]) -> InputError:
    terms = _TERMS | ({f"`{field}`": f"`{name}`" for field, name in SPEC_NAMES.items()} if named else {})
    message = reword(error.msg, terms)
    if error.kind == "object_type":
        message = message.replace("a JSON object with named fields", "a dictionary")
        if error.loc and error.loc[0] in model_fields:
            message += ' A model is one such as {"y_score": p}.'
    if error.loc and error.place is None:
        message = f"{path_of(error.loc)}: {message}"
    return InputError(error.loc, message, error.kind, error.place)


FUNCTIONS = {name: _function(operation) for name, operation in OPERATIONS.items()}
