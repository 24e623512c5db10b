"""Tells a file's format from its first bytes."""

import gzip
import io
from typing import IO, cast

from scoreline.readers.compression import GZIP_MAGIC, gunzip
from scoreline.readers.tables.table import Table, file_error
from scoreline.readers.tables.text import TextLines
from scoreline.settings import Limits

_PARQUET_MAGIC = b"PAR1"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF": "a PDF",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"ARROW1": "an Arrow or Feather file",
    GZIP_MAGIC: "gzipped twice",
}


def open_bytes(data: bytes, expected: list[str], limits: Limits) -> Table:
    if data.startswith(GZIP_MAGIC):
        data = gunzip(data, limits)
    return _open(data[:8], io.BytesIO(data), expected, limits)


def open_stream(stream: io.BufferedReader, expected: list[str], limits: Limits) -> Table:
    """For a local file or a pipe, which may be far larger than memory."""
    source: io.BufferedReader | gzip.GzipFile = stream
    if stream.peek(2).startswith(GZIP_MAGIC):
        source = gzip.GzipFile(fileobj=stream)
    start = source.peek(8)[:8]
    if start.startswith(_PARQUET_MAGIC) and (source is not stream or not stream.seekable()):
        # Parquet is read from its end, so it must be all there.
        return _open(start, io.BytesIO(source.read()), expected, limits)
    return _open(start, cast(IO[bytes], source), expected, limits)


def _open(start: bytes, stream: IO[bytes], expected: list[str], limits: Limits) -> Table:
    """`expected` names columns that the header should have, which tells it from a title."""
    # After the magic, Parquet goes on with a control byte; a header that starts with PAR1 does not.
    if start.startswith(_PARQUET_MAGIC) and start[4:5] < b" " and start[4:5] not in (b"\t", b"\r", b"\n"):
        from scoreline.readers.tables.parquet import ParquetTable

        return ParquetTable(stream, limits)
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise file_error(
                f"This file is {kind}. Save it as CSV, TSV, JSON Lines or Parquet, plain or gzipped."
            )
    text = TextLines(stream)
    opening = text.peek().lstrip()
    if not opening:
        raise file_error("The file is empty.")
    if opening.startswith((b"[{", b"[\n")):
        raise file_error(
            "This is a JSON array. Write one object per line, with no brackets or commas between."
        )
    if opening.startswith(b"{"):
        from scoreline.readers.tables.json_lines import JsonLinesTable

        return JsonLinesTable(text)
    from scoreline.readers.tables.delimited import DelimitedTable

    return DelimitedTable(text, expected)
