"""A JSON array as the reader hands it over: in pieces, most of them already in NumPy arrays."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, rank_rows
from scoreline.errors import InputError, quote


@dataclass(frozen=True)
class Coded:
    """A run of elements: its distinct JSON values, and which of them each element is."""

    values: list[Any]
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)


# An array piece holds floats: a number, or an equally long row of numbers, per element.
Piece = Array | Coded | list[Any]


def _exactly_whole(values: Array) -> bool:
    return bool(np.abs(values).max() < 2**53 and (values == np.floor(values)).all())


@dataclass(frozen=True)
class RawArray:
    length: int
    # Each run as a fast reader gave it, if one did, and as valid JSON text. The text is parsed only when it
    # is needed, because Python objects take up to 30 times the memory.
    parts: list[tuple[Array | Coded | None, memoryview]]

    def pieces(self, floats: bool) -> Iterator[Piece]:
        """The elements in order. Without `floats`, whole numbers come exact and as integers."""
        for fast, text in self.parts:
            if isinstance(fast, Coded) or (floats and fast is not None):
                yield fast
            elif fast is not None and fast.ndim == 1 and _exactly_whole(fast):
                codes, examples = rank_rows([fast.astype(np.int64)], len(fast))
                yield Coded(fast[examples].astype(np.int64).tolist(), codes)
            else:
                yield json.loads(f"[{str(text, 'utf-8')}]")

    def to_list(self) -> list[Any]:
        return [element for piece in self.pieces(floats=False) for element in as_list(piece)]


class Pieces(list[Piece]):
    """A column that is already in pieces."""


def pieces_of(value: Any, floats: bool) -> Iterator[tuple[int, Piece]]:
    """Each piece of a column, with the row it starts at."""
    if not isinstance(value, RawArray | list | np.ndarray | Coded):
        raise InputError((), f"Give a list with an element per row, not {quote(value)}.", "list_type")
    pieces: list[Any] = value if isinstance(value, Pieces) else [value]
    start = 0
    for piece in value.pieces(floats) if isinstance(value, RawArray) else pieces:
        if len(piece):
            yield start, piece
        start += len(piece)


def as_list(piece: Piece) -> list[Any]:
    if isinstance(piece, Coded):
        return [piece.values[code] for code in piece.codes.tolist()]
    return piece if isinstance(piece, list) else list(piece.tolist())
