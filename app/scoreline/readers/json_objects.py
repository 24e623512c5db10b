"""Where a run of small JSON objects ends, found without parsing it, so that one call can parse them all."""

from typing import NamedTuple

import numpy as np

# Upper bounds for Python's objects: a number or a short text with its place, and a list or a dictionary.
_VALUE_BYTES, _CONTAINER_BYTES = 40, 100
_QUOTE, _COMMA, _COLON, _OPEN, _CLOSE = b'",:{}'
# Square brackets differ from braces in this bit alone.
_BRACE_BIT = 0x20


class Run(NamedTuple):
    length: int
    # Levels of nesting, with the objects themselves as the first.
    depth: int
    fields: int
    # Numbers and texts in lists.
    cells: int
    memory: int


def find_run(window: bytes) -> Run | None:
    """Of the whole elements at its start. Only parsing proves that they are valid."""
    if b"\\" in window:
        window = window.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    data = np.frombuffer(window, np.uint8)
    folded, quotes = data | _BRACE_BIT, np.flatnonzero(data == _QUOTE)
    brackets = np.flatnonzero((folded == _OPEN) | (folded == _CLOSE))
    brackets = brackets.compress(quotes.searchsorted(brackets) % 2 == 0)
    depths = np.where(folded.take(brackets) == _OPEN, 1, -1).cumsum()
    in_the_list = np.logical_and.accumulate(depths >= 0)
    if not len(ends := np.flatnonzero(in_the_list & (depths == 0))):
        return None
    last = int(ends[-1])
    length = int(brackets[last]) + 1
    data = data[:length]
    fields = int(np.count_nonzero(quotes.searchsorted(np.flatnonzero(data == _COLON)) % 2 == 0))
    values = int(np.count_nonzero(data == _COMMA)) + 1
    memory = length + _VALUE_BYTES * values + _CONTAINER_BYTES * (last + 1) // 2
    return Run(length, int(depths[:last].max()), fields, max(values - fields, 0), memory)
