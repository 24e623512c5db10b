"""A request that holds its own columns, from JSON or from Python, as a source."""

import codecs
import sys
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scoreline.data.columns import Column, Columns, Labels
from scoreline.data.dataset import Source
from scoreline.data.missing import Missing, missing_in
from scoreline.data.values import in_column, read_values, refuse_repeats, split_labels
from scoreline.errors import InputError, Loc, Place, in_source, quote
from scoreline.progress import tracked
from scoreline.readers.inputs import (
    STANDARD_INPUT,
    Inputs,
    LocalFile,
    decompress,
    model_names,
    unreadable_as_error,
)
from scoreline.readers.json_reader import read_json
from scoreline.schemas.base import Model, is_dict, is_list, marked, validate
from scoreline.schemas.columns import Coded, ColumnType, as_list
from scoreline.schemas.requests import Truth
from scoreline.schemas.specs import model_fields_of, model_roles, spec_of
from scoreline.schemas.times import TIME
from scoreline.settings import Limits

ReadColumn = Callable[[ColumnType, object, Missing, Limits], Column]
_ReadAt = Callable[[ColumnType, object, Loc], Column]
_ANY_TEXT = ColumnType("answers", {})


def read_json_column(column: ColumnType, value: object, missing: Missing, limits: Limits) -> Column:
    return read_values(column.kind, value, missing, limits)


def read_request(task: str, request: Model, limits: Limits, read: ReadColumn = read_json_column) -> Source:
    columns = Columns()

    def read_at(column: ColumnType, value: object, where: Loc) -> Column:
        if column.kind == "times":
            # Imported here, so that other requests do not wait for pyarrow.
            from scoreline.readers.frames import read_times

            assert isinstance(request, Truth)
            return read_times(value, request, limits)
        if column.kind == "label_sets" and (separator := getattr(request, "label_separator", None)):
            # A column that holds lists, and not one text in each row, has nothing to split.
            with suppress(InputError):
                texts = read(_ANY_TEXT, value, Missing(), limits)
                assert isinstance(texts, Labels)
                value = as_list(Coded([split_labels(text, separator) for text in texts.names], texts.codes))
        found = read(column, value, missing_in(where, request), limits)
        runs = isinstance(request, Truth) and request.clusters_are_runs and request.cluster_id is not None
        return refuse_repeats(found) if where == ("id",) and isinstance(found, Labels) and not runs else found

    return Source(task, _move_columns(request, (), columns, read_at), columns)


def _move_columns(holder: Model, loc: Loc, columns: Columns, read: _ReadAt) -> Model:
    """Reads its columns, and returns it without them, so that their raw form can be freed."""
    rest: dict[str, object] = {}
    for name, column in marked(type(holder), ColumnType).items():
        if (value := getattr(holder, name)) is None:
            continue
        rest[name] = None
        if isinstance(value, dict) and is_dict(type(holder).model_fields[name]):
            found: dict[Loc, object] = {(*loc, name, key): part for key, part in value.items()}
        else:
            found = {(*loc, name): value}
        for where, part in found.items():
            with in_column(where):
                columns[where] = read(column, part, where)
    for name in model_fields_of(type(holder)):
        if isinstance(value := getattr(holder, name), list):
            rest[name] = [
                _move_columns(model, (name, index), columns, read) for index, model in enumerate(value)
            ]
        elif value is not None:
            rest[name] = _move_columns(value, (name,), columns, read)
    return holder.model_copy(update=rest)


def parse_spec(content: bytes, limits: Limits) -> dict[str, Any]:
    """JSON or TOML. No TOML document starts with a brace."""
    if content.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        fields: dict[str, Any] = read_json(content, limits)
        return fields
    limits.check("max_json_values", len(content), (), "A spec names columns, and holds no rows.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = "It is not in UTF-8" if isinstance(error, UnicodeError) else str(error)[:200]
        message = f"The spec is neither a JSON object nor valid TOML. {cause}."
        raise InputError((), message, "spec_invalid") from None


def validate_spec(
    request: type[Model], task: str, fields: Mapping[str, Any], inputs: Inputs, limits: Limits
) -> Model:
    """The spec, with a model for each input that holds one."""
    data = {name: value for name, value in fields.items() if value is not None}
    # A spec in a file may say which task it is for.
    if (stated := data.pop("task", task)) != task:
        raise InputError(("task",), f"The spec is for the task {quote(stated)}, and this is {task}.")
    names = model_names([model.name for model in inputs.models])
    for role, field in model_roles(request).items():
        own = [name for model, name in zip(inputs.models, names, strict=True) if model.role == role]
        if field is not None and is_list(request.model_fields[field]):
            if own:
                data[field] = _listed_models(field, data.get(field), own)
            continue
        if len(own) > 1:
            raise InputError((role,), f"There are {len(own)} of these, and this takes one.", "duplicate")
        if field is not None and (own or request.model_fields[field].is_required()):
            data[field] = _named(data.get(field, {}), own[0] if own else None)
    parts = [*inputs.rows, *(part for model in inputs.models for part in model.parts)]
    spec = validate(spec_of(request), data, limits, as_in_files=not all(part.verbatim for part in parts))
    if len(inputs.models) + bool(inputs.rows) > 1 and data.get("id") is None and not dict(spec)["same_order"]:
        message = (
            "Name the column of row ids with `id`, so that the files can be joined. "
            "If their rows are in the same order, say so with `same_order`."
        )
        raise InputError(("id",), message, "missing")
    return _with_checked_groups(spec)


def _with_checked_groups(spec: Model) -> Model:
    """A column that a check slices by is a group, without being named twice."""
    fields = dict(spec)
    named = fields.get("group_by") or []
    # The periods of `time` are a group already, and no column of the table.
    known = [None, *named, *([TIME] if fields.get(TIME) else [])]
    columns = (getattr(check, "by", None) for check in fields.get("checks", ()))
    added = dict.fromkeys(by for by in columns if by not in known)
    return spec.model_copy(update={"group_by": [*named, *added]}) if added else spec


def _listed_models(field: str, stated: object, names: list[str | None]) -> object:
    stated = [{}] * len(names) if stated is None else stated
    if not isinstance(stated, list):
        return stated
    if len(stated) != len(names):
        message = (
            f"The spec has {len(stated)} models, and {len(names)} come in files. Give each a file, or none."
        )
        raise InputError((field,), message, "length_mismatch")
    return [_named(model, name) for model, name in zip(stated, names, strict=True)]


def _named(model: object, name: str | None) -> object:
    return {"name": name, **model} if isinstance(model, dict) else model


_NO_SUMMARY = "this is not a summary. Make one with `summarize`. To monitor rows, give `time`."


@dataclass(frozen=True)
class Summaries:
    # Not yet validated.
    values: list[object]
    # The file that each is from, if any.
    files: list[str | None]

    @property
    def task(self) -> str | None:
        """That of the first. Validation finds any other fault."""
        stated = self.values[0].get("task") if self.values and isinstance(self.values[0], dict) else None
        return stated if isinstance(stated, str) else None


def gather_summaries(items: Iterable[LocalFile | object], limits: Limits) -> Summaries:
    summaries = Summaries([], [])
    for item in tracked(items, "summaries"):
        file = item if isinstance(item, LocalFile) else None
        value = _read(file, limits) if file else item
        # An earlier merge's answer holds its summary beside its report.
        value = value.get("summary", value) if isinstance(value, dict) else value
        if isinstance(value, dict) and "format_version" not in value:
            loc, place = ("summaries", len(summaries.values)), Place(file.name) if file else None
            raise InputError(loc, _NO_SUMMARY, "summary_invalid", place)
        summaries.values.append(value)
        summaries.files.append(file.name if file else None)
    return summaries


def _read(file: LocalFile, limits: Limits) -> object:
    with in_source(file.name), unreadable_as_error(file.name):
        content = sys.stdin.buffer.read() if file.path == STANDARD_INPUT else Path(file.path).read_bytes()
        content = decompress(content, limits)
        if b"{" not in content[:64]:
            raise InputError((), _NO_SUMMARY, "summary_invalid")
        return read_json(content, limits)
