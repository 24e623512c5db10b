"""A JSON object of columns, each a list, or an object keyed by row as pandas writes it."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from scoreline.core.progress import checkpoint, reserve
from scoreline.errors import quote
from scoreline.readers.json_text import DECODER, parse_fast
from scoreline.readers.tables.json_rows import NAMING_ROWS
from scoreline.readers.tables.json_stream import JsonStream
from scoreline.readers.tables.json_values import cells_at, nested_paths
from scoreline.readers.tables.table import (
    TOO_LARGE,
    Block,
    Hints,
    check_width,
    dotted,
    file_error,
    with_nested,
)
from scoreline.settings import Limits

# Python objects are made for about this many characters of JSON at a time.
CHARACTERS_PER_BLOCK = 2**18
INDEX = "index"


@dataclass(frozen=True)
class Container:
    """A checked array or object, kept as text: as Python objects it could take 30 times the memory."""

    stretches: list[str]
    length: int
    keyed: bool

    def parts(self) -> Iterator[Any]:
        for text in self.stretches:
            checkpoint()
            yield parse_fast(text) or DECODER.decode(text)

    def values(self) -> Iterator[Any]:
        return chain.from_iterable(part.values() if self.keyed else part for part in self.parts())

    def row_names(self) -> Iterator[str]:
        return chain.from_iterable(self.parts())


def read_members(stream: JsonStream, limits: Limits) -> dict[str, Container | None]:
    """The members of the document's object. None stands for one that is no array and no object."""
    members: dict[str, Container | None] = {}
    for name in stream.keys():  # noqa: SIM118
        if name in members:
            raise stream.error(f"{quote(name)} is given twice.")
        check_width(len(members), limits)
        if (opening := stream.peek()) not in ("[", "{"):
            stream.value()
            members[name] = None
            continue
        texts, length = [], 0
        for stretch in stream.stretches():
            reserve(sys.getsizeof(stretch.text))
            texts.append(stretch.text)
            length += len(stretch.values)
            limits.check("max_rows", length, (), TOO_LARGE)
        members[name] = Container(texts, length, keyed=opening == "{")
    stream.finish()
    return members


class JsonColumnsTable:
    unit = "row"
    delimiter: str | None = None

    def __init__(self, members: dict[str, Container | None], hints: Hints) -> None:
        self._columns: dict[str, Container] = {}
        for name, column in members.items():
            # It may be an option, such as a threshold, which must not go unheeded.
            if column is None:
                raise file_error(f"{quote(name)} is not a list. In a file, an object holds only columns.")
            self._columns[name] = column
            first_name, first = next(iter(self._columns.items()))
            if column.length != first.length:
                message = (
                    f"{quote(name)} has {column.length} rows and {quote(first_name)} has {first.length}."
                )
                raise file_error(f"{message} In a file, an object holds only columns, all of one length.")
        nested = (
            path
            for name, column in self._columns.items()
            if any("{" in text[1:] for text in column.stretches[:1])
            for cell in islice(column.values(), NAMING_ROWS)
            for path in nested_paths(cell, (name,))
        )
        keyed = any(column.keyed for column in self._columns.values())
        self._paths = with_nested(list(members), chain([(INDEX,)] if keyed else [], nested), hints)
        self.names = dotted(self._paths)

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        paths = {index: self._paths[index] for index in chosen}
        keyed = [name for name, column in self._columns.items() if column.keyed]
        columns = {name: self._columns.get(name) or self._columns[keyed[0]] for name, *_ in paths.values()}
        sources = {
            name: column.values() if name in self._columns else column.row_names()
            for name, column in columns.items()
        }
        self._check_row_names({name: column for name, column in columns.items() if column.keyed})
        length = next(iter(columns.values())).length
        size = sum(len(text) for column in columns.values() for text in column.stretches)
        step = max(1, length * CHARACTERS_PER_BLOCK * min(len(columns), 16) // max(size, 1))
        for start in range(0, length, step):
            values = {name: list(islice(source, step)) for name, source in sources.items()}
            cells = {index: cells_at(values[name], inner) for index, (name, *inner) in paths.items()}
            yield Block(cells, range(start + 1, min(start + step, length) + 1))

    def _check_row_names(self, columns: dict[str, Container]) -> None:
        names = list(columns)
        for name in names[1:]:
            pairs = zip(columns[names[0]].row_names(), columns[name].row_names(), strict=True)
            for row, (expected, found) in enumerate(pairs, 1):
                if expected != found:
                    message = (
                        f"it is named {quote(expected)} in {quote(names[0])} and {quote(found)} in "
                        f"{quote(name)}. Give every column the same rows, in one order."
                    )
                    raise file_error(message, row, self.unit)
