"""Recognises a file's compression and format by its first bytes, and opens it as a table.

Each reader is imported on first use, so that a plain JSON request does not wait for pyarrow.
"""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any, cast

from scoreline.errors import InputError
from scoreline.readers.tables.table import Hints, OpenTable, empty_file, file_error
from scoreline.readers.tables.text import BLOCK_BYTES, TextLines, as_utf8
from scoreline.settings import Limits

# Enough bytes to recognise any format.
MAGIC_BYTES = 10
# The groups have pyarrow's names. A zstd file may start with a frame that readers skip, as pzstd writes.
_CODECS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<lz4>\x04\x22M\x18)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[P-_]\*M\x18)"
)
_ZIP_MAGIC = b"PK\x03\x04"
# A file, and a stream.
_ARROW_MAGIC = (b"ARROW1\0\0", b"\xff\xff\xff\xff")
# After the magic, Parquet goes on with a control byte; a header that starts with PAR1 does not.
_PARQUET = re.compile(rb"PAR1(?![\t\r\n -\xff])")
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind (.xls), or one with a password",
    b"%PDF": "a PDF",
    b"\xfd7zXZ": "compressed with xz",
    b"FEA1\0": "in Feather's first version",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
}


def codec_of(start: bytes) -> str | None:
    found = _CODECS.match(start)
    return found.lastgroup if found else None


class _Unpacked(io.RawIOBase):
    """Reports a fault in the compressed data as bad input."""

    def __init__(self, source: IO[bytes], codec: str) -> None:
        import pyarrow as pa

        self._stream, self._codec = pa.input_stream(source, compression=codec), codec

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except OSError:
            message = f"This is not valid {self._codec}: it is cut short, damaged, or not compressed at all."
            kind = "gzip_invalid" if self._codec == "gzip" else "file_invalid"
            raise InputError((), message, kind) from None


def decompress(data: bytes, limits: Limits, codec: str | None = None) -> bytes:
    """Unpacks no further than the limit. Without a `codec`, data that is not compressed stays as it is."""
    if (codec := codec or codec_of(data)) is None:
        return data
    stream, unpacked = io.BufferedReader(_Unpacked(io.BytesIO(data), codec)), io.BytesIO()
    while block := stream.read(2**20):
        unpacked.write(block)
        limits.check("max_decompressed_bytes", unpacked.tell(), (), "Score it in pieces.")
    return unpacked.getvalue()


def gunzip(data: bytes, limits: Limits) -> bytes:
    """For a body that is declared to be gzip."""
    return decompress(data, limits, "gzip")


def open_bytes(data: bytes, hints: Hints, limits: Limits) -> OpenTable:
    data = decompress(data, limits)
    return _open(data[:MAGIC_BYTES], io.BytesIO(data), hints, limits)


def open_stream(stream: io.BufferedReader, hints: Hints, limits: Limits) -> OpenTable:
    """For a local file or a pipe, which may be far larger than memory."""
    codec = codec_of(stream.peek(MAGIC_BYTES))
    source = io.BufferedReader(_Unpacked(stream, codec)) if codec else stream
    start = source.peek(MAGIC_BYTES)[:MAGIC_BYTES]
    if _is_binary_table(start) and (source is not stream or not stream.seekable()):
        # These are not read from front to back, so they must be all there.
        return _open(start, io.BytesIO(source.read()), hints, limits)
    return _open(start, cast(IO[bytes], source), hints, limits)


def _is_binary_table(start: bytes) -> bool:
    """Workbooks, Parquet and Arrow. They compress their own contents."""
    return bool(_PARQUET.match(start)) or start.startswith((_ZIP_MAGIC, *_ARROW_MAGIC))


def _open(start: bytes, stream: IO[bytes], hints: Hints, limits: Limits) -> OpenTable:
    if start.startswith(_ZIP_MAGIC):
        from scoreline.readers.tables.workbook import WorkbookTable

        return WorkbookTable(stream, hints, limits)
    if _PARQUET.match(start):
        from scoreline.readers.tables.arrow import ParquetTable

        return ParquetTable(stream, hints, limits)
    if start.startswith(_ARROW_MAGIC):
        from scoreline.readers.tables.arrow import ArrowTable

        return ArrowTable(stream, hints, limits)
    if codec_of(start):
        raise file_error("This file is compressed twice. Unpack it once.")
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise file_error(f"This file is {kind}. Save it as CSV, JSON, Parquet, Arrow or .xlsx.")
    return _open_text(as_utf8(stream, hints), hints, limits)


def _open_text(pieces: Iterator[bytes], hints: Hints, limits: Limits) -> OpenTable:
    from scoreline.readers.tables.delimited import DelimitedTable
    from scoreline.readers.tables.json_layouts import holds_json, open_json

    head = b""
    while len(head) < BLOCK_BYTES and (piece := next(pieces, None)) is not None:
        head += piece
    head = head.removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        raise empty_file("The file is empty.")
    if holds_json(head):
        return open_json(head, pieces, hints, limits)
    return DelimitedTable(TextLines(chain([head], pieces)), hints, limits)
