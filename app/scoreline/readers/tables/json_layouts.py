"""Tells how a JSON file lays out its table. The names of the layouts are those of pandas' `orient`."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from scoreline.readers.json_text import DECODER
from scoreline.readers.tables.json_columns import (
    CHARACTERS_PER_BLOCK,
    INDEX,
    Container,
    JsonColumnsTable,
    read_members,
)
from scoreline.readers.tables.json_rows import NAMING_ROWS, JsonRowsTable, NumberedRows, rows_in_lines
from scoreline.readers.tables.json_stream import JsonStream, Stretch
from scoreline.readers.tables.table import Hints, Table, file_error, fold, numbered_names
from scoreline.readers.tables.text import TextLines
from scoreline.settings import Limits

# A header or a title in delimited text may start with a bracket too, as in "[draft] results".
_JSON = re.compile(rb"\s*+(?:\{|\[\s*+(?:[\[{]|\]\s*+$))")
_JSON_UNDER_COMMENTS = re.compile(
    rb'(?:\s*+(?://|#|/\*|```)[^\n]*+\n)++\s*+(?:\[\s*+\{\s*+"|(?:\{"[^\n]*\}|[\[{])\r?\n)'
)
_FIRST_MEMBER = re.compile(r'\s*+\{\s*+("(?:[^"\\]|\\.)*+")\s*+:\s*+(.)')
_LINE_END = re.compile(r"[\r\n]")


def holds_json(head: bytes) -> bool:
    return bool(_JSON.match(head) or _JSON_UNDER_COMMENTS.match(head))


def open_json(head: bytes, rest: Iterator[bytes], hints: Hints, limits: Limits) -> Table:
    pieces, start = chain([head], rest), head.decode().lstrip()
    if not start.startswith("[") and _is_json_lines(start, hints):
        return JsonRowsTable(rows_in_lines(TextLines(pieces), limits), "line", hints)
    stream = JsonStream(pieces)
    if start.startswith("["):
        batches = _batches(_to_the_end(stream))
        if start[1:].lstrip().startswith("["):
            batches = _values_as_rows(batches)
    elif _is_keyed_by_row(start, hints):
        batches = _batches(_to_the_end(stream))
    else:
        members = read_members(stream, limits)
        if (found := _pandas_rows(members)) is None:
            return JsonColumnsTable(members, hints)
        batches = found
    return JsonRowsTable(_numbered(batches), "row", hints)


def _is_json_lines(start: str, hints: Hints) -> bool:
    first, *rest = _LINE_END.split(start, 1)
    following = "".join(rest).strip().removesuffix("\x1a")
    try:
        row, end = DECODER.raw_decode(first)
    except (ValueError, RecursionError):
        # The line is faulty, very long, or the start of a document.
        member = _FIRST_MEMBER.match(first)
        if member is None:
            return not first.startswith("{") or following.startswith("{")
        return member[2] not in "[{" or (following.startswith("{") and first.rstrip().endswith("}"))
    if following or first[end:].strip() or not isinstance(row, dict):
        return True
    # One line alone is a row or a whole table. The columns asked for tell which.
    cells = [cell for name, cell in row.items() if fold(name) in hints.wanted] or list(row.values())
    if not all(isinstance(cell, list | dict) for cell in cells):
        return True
    flat_lists = all(isinstance(cell, list) and {list, dict}.isdisjoint(map(type, cell)) for cell in cells)
    return hints.truth_in_lists and flat_lists and "columns" not in row


def _is_keyed_by_row(start: str, hints: Hints) -> bool:
    """`index` has {row: {column: cell}}, where `columns` has {column: {row: cell}}."""
    member = _FIRST_MEMBER.match(start)
    if member is None or member[2] != "{":
        return False
    try:
        name, inner = DECODER.decode(member[1]), DECODER.raw_decode(start, member.start(2))[0]
    except (ValueError, RecursionError):
        return False
    # Rows are usually numbered. Columns may be too, but not all of them.
    words = {fold(key) for key in inner if not key.isdecimal()}
    return bool(words & hints.wanted or (words and name.isdecimal() and fold(name) not in hints.wanted))


def _to_the_end(stream: JsonStream) -> Iterator[Stretch]:
    yield from stream.stretches()
    stream.finish()


def _batches(stretches: Iterable[Stretch]) -> Iterator[list[Any]]:
    rows: list[Any] = []
    size = 0
    for stretch in stretches:
        if isinstance(stretch.values, dict):
            rows += [
                row | {INDEX: row.get(INDEX, name)} if isinstance(row, dict) else row
                for name, row in stretch.values.items()
            ]
        else:
            rows += stretch.values
        size += len(stretch.text)
        if size >= CHARACTERS_PER_BLOCK and (len(rows) >= NAMING_ROWS or size >= 8 * CHARACTERS_PER_BLOCK):
            yield rows
            rows, size = [], 0
    yield rows


def _numbered(batches: Iterator[list[Any]]) -> Iterator[NumberedRows]:
    first = 1
    for rows in batches:
        yield rows, range(first, first + len(rows))
        first += len(rows)


def _pandas_rows(members: dict[str, Container | None]) -> Iterator[list[Any]] | None:
    """The rows of `table` and of `split`; None for any other object."""
    data, columns, index = members.get("data"), members.get("columns"), members.get(INDEX)
    if data is None or data.keyed:
        return None
    batches = _batches(map(Stretch, data.stretches, data.parts()))
    if members.keys() == {"schema", "data"}:
        return batches
    if columns is None or not members.keys() <= {"columns", "data", INDEX}:
        return None
    rows = _named(batches, [str(name) for name in columns.values()])
    return rows if index is None or index.length != data.length else _with_index(rows, index.values())


def _with_index(batches: Iterator[list[Any]], index: Iterator[Any]) -> Iterator[list[Any]]:
    for rows in batches:
        for row, name in zip(rows, islice(index, len(rows)), strict=True):
            row.setdefault(INDEX, name)
        yield rows


def _values_as_rows(batches: Iterator[list[Any]]) -> Iterator[list[Any]]:
    """`values` is an array of arrays. If the first holds only text, it is the header."""
    rows = next(batches)
    if all(isinstance(cell, str) for cell in rows[0]):
        return _named(chain([rows[1:]], batches), rows[0])
    return _named(chain([rows], batches), numbered_names(len(rows[0])))


def _named(batches: Iterator[list[Any]], names: list[str]) -> Iterator[list[Any]]:
    if len(set(names)) < len(names):
        raise file_error("Two columns have the same name. Rename one.")
    for rows, numbers in _numbered(batches):
        for row, number in zip(rows, numbers, strict=True):
            if not isinstance(row, list) or len(row) != len(names):
                raise file_error(
                    f"expected a list of {len(names)} cells, one for each column.", number, "row"
                )
        yield [dict(zip(names, row, strict=True)) for row in rows]
