"""A request that holds its own columns, from JSON or from Python, as a source."""

from collections.abc import Callable
from contextlib import suppress

from scoreline.data.columns import Column, Columns, in_column, read_values
from scoreline.data.label_columns import refuse_repeats, split_labels
from scoreline.data.labels import Labels
from scoreline.data.missing import Missing, missing_in
from scoreline.data.source import Source
from scoreline.errors import InputError, Loc
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.fields import is_dict, marked
from scoreline.schemas.raw import Coded, as_list
from scoreline.schemas.requests import Truth
from scoreline.schemas.specs import model_fields_of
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
