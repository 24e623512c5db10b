"""Finds the table in a JSON file. Its columns are the rows' keys, and paths into cells, such as `out.0.p`.

JSON Lines and a list of rows are read as a stream. An object is parsed whole, because only its contents can
tell whether it holds columns, one of pandas' layouts, or a list of rows among other things.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from operator import attrgetter, itemgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from scoreline.errors import InputError, listing, quote
from scoreline.readers.arrow_types import MIXED, from_values, may_be_sparse
from scoreline.readers.json_reader import JsonReader, most_keys, parse_elements, try_parse
from scoreline.readers.table import (
    BLOCK_BYTES,
    CURL_HINT,
    LONGEST_LINE,
    TOO_LARGE,
    Block,
    FieldPath,
    Hints,
    OpenTable,
    check_width,
    empty_file,
    file_error,
    fold,
    numbered_names,
    whole_lines,
    with_nested,
)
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
# A header or a title in delimited text may start with a bracket too, as in "[draft] results".
_JSON = re.compile(rb"\s*+(?:\{|\[\s*+(?:[\[{]|\]\s*+$))")
_JSON_UNDER_COMMENTS = re.compile(
    rb'(?:\s*+(?://|#|/\*|```)[^\n]*+\n)++\s*+(?:\[\s*+\{\s*+"|(?:\{"[^\n]*\}|[\[{])\r?\n)'
)
# The last byte of a line and the first of the next, in JSON Lines, even faulty ones, but not in one document.
_ROW_AFTER_ROW = re.compile(rb"\}[^,\]}]|[^\[,]\{")
_ONLY_COLUMNS = (
    "In a file, an object holds only columns, all of one length. Or name its list of rows with `rows`."
)
# Where pandas saves the names of rows, they become this column.
_INDEX = "index"
# To tell the layout, an object is searched this deep, and only through so many of its members.
_DEEPEST_LIST, _WIDEST = 8, 2000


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


def _rows_in_lines(pieces: Iterable[bytes], limits: Limits) -> Iterator[RowGroup]:
    """Of JSON Lines, a block at a time."""
    empty_lines = 0
    for block, numbers in whole_lines(pieces):
        rows = parse_rows(block.removesuffix(b"\n").replace(b"\n", b","))
        if rows is not None and len(rows) == len(numbers):
            yield RowGroup(rows, numbers)
            continue
        numbered = enumerate([] if block.isspace() else block.split(b"\n"), numbers.start)
        lines = ((number, line) for number, line in numbered if line.decode().strip())
        found = {number: JsonReader(line, first_line=number).parse((), len(line)) for number, line in lines}
        empty_lines += len(numbers) - len(found)
        limits.check("max_rows", empty_lines, (), "These are empty lines. Remove them.")
        yield RowGroup(list(found.values()), list(found))


def holds_json(head: bytes) -> bool:
    return bool(_JSON.match(head) or _JSON_UNDER_COMMENTS.match(head))


def open_json(head: bytes, rest: Iterator[bytes], hints: Hints, limits: Limits) -> JsonTable:
    opening = head.lstrip()[:1]
    if opening == b"[":
        table = JsonTable(_list_batches(_runs(JsonReader(head, more=rest, window=BLOCK_BYTES))), "row", hints)
    else:
        pieces, line_break = _first_line_break(chain([head], rest))
        if opening == b"{" and not _ROW_AFTER_ROW.match(line_break):
            document = _parse(b"".join(pieces).removesuffix(b"\x1a"))
            if hints.rows is None and not line_break and _is_one_row(document, hints):
                return JsonTable([RowGroup([document], [1])], "line", hints)
            return JsonTable(_object_batches(document, hints, limits), "row", hints)
        table = JsonTable(_rows_in_lines(pieces, limits), "line", hints)
    # `rows` may be meant for another file of the request, but ignoring it would mislead if it names a field.
    if hints.rows in table.names:
        raise InputError(("rows",), f"{quote(hints.rows)} is a column of this file's rows. Leave `rows` out.")
    return table


def _first_line_break(pieces: Iterator[bytes]) -> tuple[Iterator[bytes], bytes]:
    """All the pieces again, and the bytes on either side of the first line break, if there is one."""
    seen: list[bytes] = []
    broken = False
    for piece in pieces:
        seen.append(piece)
        broken = broken or b"\n" in piece or b"\r" in piece
        if broken and not piece.isspace():
            first, _, rest = b"".join(seen).strip(b" \t\r\n\x1a").replace(b"\r", b"\n").partition(b"\n")
            if rest:
                return chain(iter(seen), pieces), first.rstrip()[-1:] + rest.lstrip()[:1]
            broken = piece[-1:].isspace()
    return iter(seen), b""


def _runs(reader: JsonReader) -> Iterator[list[Any]]:
    """The elements of a file that is one list."""
    reader.peek()
    done = 0
    while reader.has_more((), b"]", done):
        if (run := reader.run((), done, parse_rows, LONGEST_LINE)) is None:
            raise reader.invalid((), f"this row is over {LONGEST_LINE} bytes long, or it lacks a quote")
        done += len(run)
        yield run
    # Old DOS tools close a file with Ctrl-Z.
    if reader.peek() not in (b"", b"\x1a"):
        message = "more text follows the end of the JSON. Give one list, or one object per line."
        raise reader.error((), message)


def _parse(text: bytes) -> Any:
    try:
        return try_parse(text) or JsonReader(text).parse((), len(text))
    except InputError as error:
        hint = f" Give one object per line. {CURL_HINT}" if error.msg.endswith("extra data.") else ""
        raise InputError((), error.msg + hint, error.kind, error.place) from None


def _is_one_row(document: dict[str, Any], hints: Hints) -> bool:
    """One line alone may be JSON Lines or a whole table. The cells that are asked for tell which."""
    cells = _asked_for(document, hints) or list(document.values())
    if _inner_rows(document, hints) is not None:
        return False
    if not all(isinstance(cell, list | dict) for cell in cells):
        return True
    flat = (isinstance(cell, list) and {list, dict}.isdisjoint(map(type, cell)) for cell in cells)
    return hints.truth_in_lists and all(flat) and "columns" not in document


def _asked_for(holder: dict[str, Any], hints: Hints) -> list[Any]:
    asked = prefixes(hints.wanted)
    return [value for key, value in islice(holder.items(), _WIDEST) if fold(key) in asked]


def _object_batches(document: dict[str, Any], hints: Hints, limits: Limits) -> Iterator[RowGroup]:
    """The names of the layouts are those of pandas' `orient`."""
    value = document if hints.rows is None else _at_path(document, hints.rows)
    if isinstance(value, list):
        return _list_batches(iter([value]))
    if not isinstance(value, dict):
        paths = listing(dict(_lists_in(document)), 25)
        message = f"There is no list of rows at {quote(hints.rows)}. The file has: {paths}."
        raise InputError(("rows",), message)
    if (rows := _inner_rows(value, hints)) is not None:
        return _list_batches(iter([rows]))
    if _is_keyed_by_row(value, hints):
        for key, row in value.items():
            if isinstance(row, dict):
                row.setdefault(_INDEX, key)
        return _numbered([list(value.values())])
    is_split = value.keys() - {_INDEX} == {"columns", "data"}
    if is_split and all(isinstance(each, list) for each in value.values()):
        columns = _transposed(value["data"], list(map(str, value["columns"])), 1)
        if len(value.get(_INDEX, ())) == len(value["data"]) and _INDEX in value:
            columns.setdefault(_INDEX, value[_INDEX])
        value = columns
    check_width(len(value), limits)
    return iter([_of_columns(value, limits)])


def _at_path(value: Any, path: str) -> Any:
    """None if there is no such path. A key may itself hold dots."""
    for key in sorted(prefixes([path]), key=len, reverse=True):
        if (inner := field_of(value, key)) is not None:
            return inner if key == path else _at_path(inner, path[len(key) + 1 :])
    return None


def _lists_in(holder: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, list[Any]]]:
    """Every list of objects that is not inside another list, with its path."""
    for key, value in islice(holder.items(), _WIDEST):
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield ".".join((*path, key)), value
        elif isinstance(value, dict) and len(path) < _DEEPEST_LIST:
            yield from _lists_in(value, (*path, key))


def _inner_rows(holder: dict[str, Any], hints: Hints) -> list[Any] | None:
    """The list of rows inside an object; None if the object is itself the table.

    Logs hold many lists of objects, such as steps and scores, so those with a column that is asked for count.
    """
    if holder.keys() == {"schema", "data"} and isinstance(holder["data"], list):
        return holder["data"]
    if not (lists := dict(_lists_in(holder, (hints.rows,) if hints.rows else ()))):
        return None
    matches = {path: len(_asked_for(rows[0], hints)) for path, rows in lists.items()}
    # A column or a cell may hold a list of objects too. The object wins a tie if it could be a table.
    if _is_keyed_by_row(holder, hints):
        own = len(_asked_for(next(iter(holder.values())), hints)) + 1
    else:
        own = len(_asked_for(holder, hints))
        lengths = {len(value) if isinstance(value, list | dict) else -1 for value in holder.values()}
        plain = any(isinstance(value, list) and key not in lists for key, value in holder.items())
        own += len(lengths) == 1 and (own > 0 or plain)
    if max(matches.values()) < own:
        return None
    paths = [path for path in lists if matches[path]] or list(lists)
    if len(paths) > 1:
        message = f"The file has several lists of rows: {listing(paths, 25)}. Name one with `rows`."
        raise InputError(("rows",), message, "missing")
    return lists[paths[0]]


def _is_keyed_by_row(holder: dict[str, Any], hints: Hints) -> bool:
    """The layout `index` has {row: {column: cell}}, where `columns` has {column: {row: cell}}."""
    if set(map(type, islice(holder.values(), _WIDEST))) != {dict}:
        return False
    # Rows are usually numbered. Columns may be too, but not all of them.
    name, inner = next(iter(holder.items()))
    words = {fold(key) for key in islice(inner, _WIDEST) if not key.isdecimal()}
    return bool(words & hints.wanted or (words and name.isdecimal() and fold(name) not in hints.wanted))


def _numbered(runs: Iterable[list[Any]]) -> Iterator[RowGroup]:
    first = 1
    for rows in runs:
        yield RowGroup(rows, range(first, first + len(rows)))
        first += len(rows)


def _list_batches(runs: Iterator[list[Any]]) -> Iterator[RowGroup]:
    """Of a list of objects, or of lists. If the first list holds only text, it is the header."""
    first = next(runs, [])
    if not first or not isinstance(first[0], list):
        return _numbered(chain([first], runs))
    has_header = all(isinstance(cell, str) for cell in first[0])
    names = first[0] if has_header else numbered_names(len(first[0]))
    batches = _numbered(chain([first[has_header:]], runs))
    return (RowGroup(_transposed(rows, names, numbers[0]), numbers) for rows, numbers in batches if rows)


def _transposed(rows: list[Any], names: list[str], first: int) -> dict[str, list[Any]]:
    if len(set(names)) < len(names):
        raise file_error("Two columns have the same name. Rename one.")
    for number, row in enumerate(rows, first):
        if not isinstance(row, list) or len(row) != len(names):
            raise file_error(f"expected a list of {len(names)} cells, one for each column.", number, "row")
    return {name: list(map(itemgetter(place), rows)) for place, name in enumerate(names)}


def _of_columns(columns: dict[str, Any], limits: Limits) -> RowGroup:
    """Each column is a list, or an object that is keyed by the names of the rows."""
    first = next(iter(columns), "")
    for name, column in columns.items():
        # It may be an option, such as a threshold, which must not go unheeded.
        if not isinstance(column, list | dict):
            raise file_error(f"{quote(name)} is not a list. {_ONLY_COLUMNS}")
        if len(column) != len(columns[first]):
            message = f"{quote(name)} has {len(column)} rows and {quote(first)} has {len(columns[first])}."
            raise file_error(f"{message} {_ONLY_COLUMNS}")
    length = len(columns.get(first, ()))
    limits.check("max_rows", length, (), TOO_LARGE)
    cells = {name: list(each.values()) if isinstance(each, dict) else each for name, each in columns.items()}
    if keyed := {name: column for name, column in columns.items() if isinstance(column, dict)}:
        cells.setdefault(_INDEX, _row_names(keyed))
    return RowGroup(cells, range(1, length + 1))


def _row_names(columns: dict[str, dict[str, Any]]) -> list[str]:
    first = next(iter(columns))
    expected = list(columns[first])
    for name, column in columns.items():
        if (found := list(column)) != expected:
            row = next(row for row, each in enumerate(found) if each != expected[row])
            message = (
                f"it is named {quote(expected[row])} in {quote(first)} and {quote(found[row])} in "
                f"{quote(name)}. Give every column the same rows, in one order."
            )
            raise file_error(message, row + 1, "row")
    return expected
