"""Opens a file as a table. Its first bytes tell the format, and each reader is imported on first use."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO, cast
from urllib.parse import unquote

import pyarrow as pa

from scoreline.readers.compression import MAGIC_BYTES, codec_of, decompress, unpacking
from scoreline.readers.tables.json_layouts import holds_json, open_json
from scoreline.readers.tables.table import Block, Hints, OpenTable, empty_file, file_error, fold
from scoreline.readers.tables.text import BLOCK_BYTES, TextLines, as_utf8
from scoreline.settings import Limits

_ZIP_MAGIC = b"PK\x03\x04"
# A file, and a stream.
_ARROW_MAGIC = (b"ARROW1\0\0", b"\xff\xff\xff\xff")
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind (.xls), or one with a password",
    b"%PDF": "a PDF",
    b"\xfd7zXZ": "compressed with xz",
    b"FEA1\0": "in Feather's first version",
    b"\x93NUMPY": "a NumPy array",
}


def open_bytes(data: bytes, hints: Hints, limits: Limits) -> OpenTable:
    data = decompress(data, limits)
    return _open(data[:MAGIC_BYTES], io.BytesIO(data), hints, limits)


def open_stream(stream: io.BufferedReader, hints: Hints, limits: Limits) -> OpenTable:
    """For a local file or a pipe, which may be far larger than memory."""
    codec = codec_of(stream.peek(MAGIC_BYTES))
    source = unpacking(stream, codec) if codec else stream
    start = source.peek(MAGIC_BYTES)[:MAGIC_BYTES]
    binary = _is_parquet(start) or start.startswith((_ZIP_MAGIC, *_ARROW_MAGIC))
    if binary and (source is not stream or not stream.seekable()):
        # These are not read from front to back, so they must be all there.
        return _open(start, io.BytesIO(source.read()), hints, limits)
    return _open(start, cast(IO[bytes], source), hints, limits)


def _is_parquet(start: bytes) -> bool:
    # After the magic, Parquet goes on with a control byte; a header that starts with PAR1 does not.
    return start.startswith(b"PAR1") and start[4:5] < b" " and start[4:5] not in (b"\t", b"\r", b"\n")


def _open(start: bytes, stream: IO[bytes], hints: Hints, limits: Limits) -> OpenTable:
    if start.startswith(_ZIP_MAGIC):
        from scoreline.readers.tables.workbook import WorkbookTable

        return WorkbookTable(stream, hints, limits)
    if _is_parquet(start):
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

    head = b""
    while len(head) < BLOCK_BYTES and (piece := next(pieces, None)) is not None:
        head += piece
    head = head.removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        raise empty_file("The file is empty.")
    if holds_json(head):
        return open_json(head, pieces, hints, limits)
    return DelimitedTable(TextLines(chain([head], pieces)), hints, limits)


def with_partitions(table: OpenTable, path: str, hints: Hints) -> OpenTable:
    """Adds the columns that Spark, Hive, pandas and DuckDB save in folders' names, as in site=north.

    Only those count that are asked for and that the file itself lacks.
    """
    lacking = hints.wanted - set(map(fold, table.names))
    named = {unquote(folder.partition("=")[0]) for folder in PurePath(path).parent.parts if "=" in folder}
    # The values are read as text, since inferring their type would turn the id 007 into 7.
    schema = pa.schema([(name, pa.string()) for name in sorted(named) if fold(name) in lacking])
    if not schema or not table.names:
        return table
    # Imported here, because it is slow to load and most files have no partitions.
    from pyarrow import dataset

    try:
        keys = dataset.HivePartitioning(schema).parse(PurePath(path).as_posix())
    except (pa.ArrowInvalid, UnicodeError):
        raise file_error("a folder's name holds a value that is not UTF-8 text. Rename it.") from None
    return _Partition(table, dataset.get_partition_keys(keys))


class _Partition(OpenTable):
    def __init__(self, table: OpenTable, values: dict[str, str | None]) -> None:
        self._table = table
        self._values = dict(enumerate(values.values(), len(table.names)))
        self.names = [*table.names, *values]
        self.unit, self.delimiter = table.unit, table.delimiter

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        # Some column must be read, to count the rows.
        stored = [index for index in chosen if index not in self._values] or [0]
        for block in self._table.blocks(stored):
            added = {
                index: pa.repeat(pa.scalar(value, pa.string()), len(block.lines))
                for index, value in self._values.items()
            }
            yield Block(block.cells | added, block.lines)
