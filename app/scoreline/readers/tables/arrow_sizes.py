"""How large Arrow IPC data is once decoded. pyarrow does not tell before it has taken the memory.

The layout is that of Message.fbs and File.fbs in the Arrow format, which are FlatBuffers.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint

# The places of fields in their tables.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_LENGTH, _NODES, _BUFFERS, _COMPRESSION = range(4)
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
# A file ends with the footer's length and ARROW1.
_ENDING = 10


@dataclass(frozen=True)
class Sizes:
    rows: int
    values: int
    # Bytes that are compressed in the file.
    unpacked: int


@dataclass(frozen=True)
class _FlatTable:
    data: bytes
    at: int

    def _number(self, at: int, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.data[at : at + size], "little", signed=signed)

    def place(self, field: int) -> int | None:
        """A table starts with the distance to a list of its fields' offsets, after two sizes."""
        offsets = self.at - self._number(self.at, 4, signed=True)
        entry = 4 + 2 * field
        offset = self._number(offsets + entry, 2) if entry < self._number(offsets, 2) else 0
        return self.at + offset if offset else None

    def long(self, field: int) -> int:
        place = self.place(field)
        return 0 if place is None else self._number(place, 8)

    def table(self, field: int) -> "_FlatTable":
        if (place := self.place(field)) is None:
            raise ValueError("A required table is absent")
        return _FlatTable(self.data, place + self._number(place, 4))

    def structs(self, field: int, longs: int) -> Array:
        if self.place(field) is None:
            return np.empty((0, longs), np.uint64)
        start = self.table(field).at
        return np.frombuffer(self.data, "<u8", self._number(start, 4) * longs, start + 4).reshape(-1, longs)


def _root(data: bytes) -> _FlatTable:
    return _FlatTable(data, int.from_bytes(data[:4], "little"))


def file_messages(source: Any) -> Iterator[Any]:
    """The messages that a file's footer points to."""
    source.seek(-_ENDING, io.SEEK_END)
    length = int.from_bytes(source.read(4), "little")
    source.seek(-_ENDING - length, io.SEEK_END)
    footer = _root(source.read(length))
    for field in _FOOTER_DICTIONARIES, _FOOTER_BATCHES:
        for offset in footer.structs(field, 3)[:, 0].tolist():
            source.seek(offset)
            try:
                yield pa.ipc.read_message(source)
            except EOFError:
                raise ValueError("The footer points to no message") from None


def decoded_sizes(message: Any) -> Sizes:
    checkpoint()
    if message.type not in ("record batch", "dictionary"):
        return Sizes(0, 0, 0)
    batch = _root(message.metadata.to_pybytes()).table(_MESSAGE_HEADER)
    rows = batch.long(_LENGTH)
    if message.type == "dictionary":
        batch, rows = batch.table(_DICTIONARY_DATA), 0
    unpacked = 0
    # Before version 5 of the metadata, compression was named elsewhere.
    if batch.place(_COMPRESSION) is not None or b"ARROW:experimental_compression" in batch.data:
        body = memoryview(message.body or b"")
        # A compressed buffer starts with its full length, or with -1 if it was left as it is.
        for offset, length in batch.structs(_BUFFERS, 2).tolist():
            unpacked += max(0, int.from_bytes(body[offset : offset + min(length, 8)], "little", signed=True))
    return Sizes(rows, sum(batch.structs(_NODES, 2)[:, 0].tolist()), unpacked)
