"""JSON Lines: an object per row. The keys of the first thousand name the columns."""

import json
from collections.abc import Iterator
from typing import Any

from scoreline.errors import quote
from scoreline.readers.tables.table import CURL_HINT, Block, file_error
from scoreline.readers.tables.text import TextLines


class _RepeatedKeyError(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen: dict[str, int] = {}
        raise _RepeatedKeyError(next(key for i, (key, _) in enumerate(pairs) if seen.setdefault(key, i) != i))
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _rows(block: bytes, first: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(block.decode().split("\n"), first):
        if not line.strip():
            continue
        try:
            row = _DECODER.decode(line)
        except json.JSONDecodeError as error:
            hint = CURL_HINT if error.msg == "Extra data" else "Each line must be one whole JSON object."
            raise file_error(
                f"invalid JSON at character {error.colno} ({error.msg}). {hint}", number
            ) from None
        except _RepeatedKeyError as error:
            raise file_error(f"{quote(error.args[0])} is given twice.", number) from None
        except (ValueError, RecursionError):
            raise file_error("a number is too long, or lists are nested too deeply.", number) from None
        if not isinstance(row, dict):
            raise file_error(f"expected a JSON object, not {quote(row)}.", number)
        yield number, row


class JsonLinesTable:
    unit = "line"
    delimiter: str | None = None

    def __init__(self, text: TextLines) -> None:
        self._text = text
        # Writers often leave out a null, so a column may not show in the very first row.
        opening = b"\n".join(text.peek().split(b"\n", 1000)[:1000])
        self.names = list(dict.fromkeys(name for _, row in _rows(opening, text.line) for name in row))

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        while True:
            first = self._text.line
            if not (data := self._text.block()):
                return
            rows = dict(_rows(data, first))
            yield Block(
                {index: [row.get(self.names[index]) for row in rows.values()] for index in chosen}, list(rows)
            )
