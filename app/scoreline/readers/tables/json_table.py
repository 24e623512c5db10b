"""Rows of JSON as a table. Its columns are their keys, and paths into their cells, such as `out.0.p`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from scoreline.errors import quote
from scoreline.readers.json_reader import JsonReader, most_keys, parse_elements, try_parse
from scoreline.readers.tables.arrow_types import MIXED, from_values, may_be_sparse
from scoreline.readers.tables.table import (
    Block,
    FieldPath,
    Hints,
    OpenTable,
    empty_file,
    file_error,
    fold,
    with_nested,
)
from scoreline.readers.tables.text import TextLines
from scoreline.settings import Limits

# Writers often leave out a null, so the columns are named from this many rows, and not from the first alone.
_NAMING_ROWS = 1000
# Long rows are held for that purpose only up to this many batches.
_NAMING_BATCHES = 8
_DEEPEST_FIELD, _DEEPEST_CELL = 8, 64
# Under this many bytes, making a class for the rows takes longer than it saves.
SHORT_RUN = 2**15
# The fields of a Struct that NumPy can take as they are. Within these bounds, no integer loses a digit.
_NUMBERS: dict[type, Any] = {
    kind: Annotated[kind, msgspec.Meta(gt=-(2**53), lt=2**53)] for kind in (int, float)
}


class RowGroup(NamedTuple):
    # Dictionaries, or the Structs of `parse_rows`. Or else a dictionary of columns, each a list of cells.
    rows: Any
    # Where each row is in the file.
    numbers: Sequence[int]

    def first(self, count: int) -> list[dict[str, Any]]:
        if isinstance(self.rows, dict):
            firsts = islice(zip(*self.rows.values(), strict=True), count)
            return [dict(zip(self.rows, row, strict=True)) for row in firsts]
        rows = self.rows[:count]
        return list(msgspec.to_builtins(rows) if isinstance(rows[0], msgspec.Struct) else rows)

    def cells(self, key: str, *inner: str) -> Any:
        """A column, or a field inside it, as an Arrow array."""
        values: Iterable[Any]
        if isinstance(self.rows, dict):
            values = self.rows[key]
        elif not isinstance(row := self.rows[0], msgspec.Struct):
            values = map(dict.get, self.rows, repeat(key))
        elif key in row.__struct_encode_fields__:
            field = row.__struct_fields__[row.__struct_encode_fields__.index(key)]
            values = map(attrgetter(field), self.rows)
            if row.__annotations__[field] is not Any and not inner:
                return pa.array(np.fromiter(values, type(getattr(row, field)), len(self.rows)))
        else:
            values = repeat(None, len(self.rows))
        cells = _follow(list(values), inner)
        with suppress(RecursionError):
            if (array := from_values(cells)).type != MIXED or not _too_deep(cells):
                return array
        raise file_error(f"The column {quote(key)} has lists nested more than {_DEEPEST_CELL} deep.")


class JsonTable(OpenTable):
    """The keys of the first rows name the columns."""

    def __init__(self, batches: Iterable[RowGroup], unit: str, hints: Hints) -> None:
        self.unit = unit
        batches = (self._checked(batch) for batch in batches if batch.numbers)
        held: list[RowGroup] = []
        rows: list[dict[str, Any]] = []
        while len(rows) < _NAMING_ROWS and len(held) < _NAMING_BATCHES and (batch := next(batches, None)):
            held.append(batch)
            rows += batch.first(_NAMING_ROWS - len(rows))
        if not rows:
            raise empty_file("The file has no rows.")
        self._batches, asked = chain(iter(held), batches), prefixes(hints.wanted)
        cells = ((key, cell) for row in rows for key, cell in row.items() if isinstance(cell, (dict, list)))
        nested = (path for key, cell in cells for path in _paths_in(cell, (key,), asked))
        self._paths = with_nested(list(dict.fromkeys(chain.from_iterable(rows))), nested, hints)
        self.names = list(map(".".join, self._paths))

    def _checked(self, batch: RowGroup) -> RowGroup:
        rows = batch.rows
        is_table = isinstance(rows, dict) or isinstance(rows[0], msgspec.Struct)
        if not is_table and set(map(type, rows)) != {dict}:
            place = next(place for place, row in enumerate(rows) if type(row) is not dict)
            message = f"expected a JSON object, not {quote(rows[place])}."
            raise file_error(message, batch.numbers[place], self.unit)
        return batch

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        for batch in self._batches:
            yield Block({index: batch.cells(*self._paths[index]) for index in chosen}, batch.numbers)


def _too_deep(values: list[Any]) -> bool:
    """Later steps look into a cell's lists by recursion, which would exhaust Python's stack."""
    for _ in range(_DEEPEST_CELL + 1):
        if not (values := [item for value in values if isinstance(value, list) for item in value]):
            return False
    return True


def prefixes(names: Iterable[str]) -> set[str]:
    """The names, with the fields that lead to them: `a` and `a.0` for `a.0.b`."""
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}


def _paths_in(value: Any, path: FieldPath, asked: set[str]) -> Iterator[FieldPath]:
    """The fields inside a cell. A list can be long, so only the items that are asked for count."""
    if isinstance(value, list) and fold(name := ".".join(path)) in asked:
        value = {str(place): item for place, item in enumerate(value) if fold(f"{name}.{place}") in asked}
    if isinstance(value, dict) and (len(path) < _DEEPEST_FIELD or fold(".".join(path)) in asked):
        for key, inner in value.items():
            yield (*path, key)
            yield from _paths_in(inner, (*path, key), asked)


def _follow(values: list[Any], path: Iterable[str]) -> list[Any]:
    """The field at `path` of each value, or None where it has no such field."""
    for key in path:
        if key == "values" and any(isinstance(value, dict) and may_be_sparse(value) for value in values):
            continue
        try:
            values = list(map(dict.get, values, repeat(key)))
        except TypeError:
            values = [field_of(value, key) for value in values]
    return values


def field_of(value: Any, key: str) -> Any:
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return value.get(key) if isinstance(value, dict) else None


def parse_rows(run: bytes) -> list[Any] | None:
    """Rows with commas between them. Most long files have flat rows that all have the same keys.

    Those are parsed into Structs, which takes less than half the time of dictionaries. Every key of a Struct
    is required, so if the text has no more keys than that, none was repeated and none was passed over.
    """
    first = try_parse(run[: run.find(b"}") + 1]) if len(run) >= SHORT_RUN else None
    if isinstance(first, dict) and first and (keys := most_keys(run)) % len(first) == 0:
        names = {f"field_{place}": key for place, key in enumerate(first)}
        # Numbers are quicker to take out if their type is known, but a later row may hold a null or text.
        for kinds in (_NUMBERS, {}):
            fields = [(name, kinds.get(type(first[key]), Any)) for name, key in names.items()]
            with suppress(msgspec.MsgspecError, ValueError, RecursionError):
                row = msgspec.defstruct("Row", fields, rename=names, gc=False)
                rows = msgspec.json.decode(b"[%b]" % run, type=list[row])  # type: ignore[valid-type]
                return rows if len(rows) * len(first) == keys else parse_elements(run)
    return parse_elements(run)


def rows_in_lines(text: TextLines, limits: Limits) -> Iterator[RowGroup]:
    """Of JSON Lines, a block at a time."""
    empty_lines = 0
    while True:
        first = text.line
        if not (block := text.block()):
            return
        numbers = range(first, text.line)
        rows = parse_rows(block.removesuffix(b"\n").replace(b"\n", b","))
        if rows is not None and len(rows) == len(numbers):
            yield RowGroup(rows, numbers)
            continue
        numbered = enumerate([] if block.isspace() else block.split(b"\n"), first)
        lines = ((number, line) for number, line in numbered if line.decode().strip())
        found = {number: JsonReader(line, first_line=number).parse((), len(line)) for number, line in lines}
        empty_lines += len(numbers) - len(found)
        limits.check("max_rows", empty_lines, (), "These are empty lines. Remove them.")
        yield RowGroup(list(found.values()), list(found))
