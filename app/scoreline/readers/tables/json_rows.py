"""JSON with an object per row: JSON Lines, or the elements of one document."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from scoreline.errors import quote
from scoreline.readers.json_text import DECODER, RepeatedKeyError, parse_fast
from scoreline.readers.tables.json_values import cells_at, nested_paths
from scoreline.readers.tables.table import CURL_HINT, Block, Hints, dotted, file_error, with_nested
from scoreline.readers.tables.text import TextLines
from scoreline.settings import Limits

# Writers often leave out a null, so a column may not show in the very first row.
NAMING_ROWS = 1000

# Rows, and where each is in the file.
NumberedRows = tuple[list[Any], Sequence[int]]


class JsonRowsTable:
    """The keys of the first rows name the columns."""

    delimiter: str | None = None

    def __init__(self, batches: Iterator[NumberedRows], unit: str, hints: Hints) -> None:
        self.unit = unit
        batches = map(self._objects_only, batches)
        first = next((batch for batch in batches if batch[0]), ([], []))
        self._batches = chain([first], batches)
        rows = first[0][:NAMING_ROWS]
        nested = (path for row in rows for key, cell in row.items() for path in nested_paths(cell, (key,)))
        self._paths = with_nested(list(dict.fromkeys(chain.from_iterable(rows))), nested, hints)
        self.names = dotted(self._paths)
        if not rows:
            raise file_error("The file has no rows.")

    def _objects_only(self, batch: NumberedRows) -> NumberedRows:
        if set(map(type, batch[0])) - {dict}:
            row, number = next(pair for pair in zip(*batch, strict=True) if not isinstance(pair[0], dict))
            raise file_error(f"expected a JSON object, not {quote(row)}.", number, self.unit)
        return batch

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        for rows, numbers in self._batches:
            yield Block({index: cells_at(rows, self._paths[index]) for index in chosen}, numbers)


def rows_in_lines(text: TextLines, limits: Limits) -> Iterator[NumberedRows]:
    empty_lines = 0
    while True:
        first = text.line
        if not (block := text.block().decode()):
            return
        if (rows := parse_fast(block.removesuffix("\n"), by_line=True)) is not None:
            yield rows, range(first, text.line)
            continue
        lines = block.split("\n") if not block.isspace() else []
        found = {number: _parse(line, number) for number, line in enumerate(lines, first) if line.strip()}
        empty_lines += text.line - first - len(found)
        limits.check("max_rows", empty_lines, (), "These are empty lines. Remove them.")
        yield list(found.values()), list(found)


def _parse(line: str, number: int) -> Any:
    try:
        return DECODER.decode(line)
    except json.JSONDecodeError as error:
        hint = CURL_HINT if error.msg == "Extra data" else "Each line must be one whole JSON object."
        raise file_error(f"invalid JSON at character {error.colno} ({error.msg}). {hint}", number) from None
    except RepeatedKeyError as error:
        raise file_error(f"{quote(error.args[0])} is given twice.", number) from None
    except (ValueError, RecursionError):
        raise file_error("a number is too long, or lists are nested too deeply.", number) from None
