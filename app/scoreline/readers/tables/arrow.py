"""Parquet, and Arrow's own format as a file (Feather) or a stream, a batch of rows at a time."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa

from scoreline.errors import InputError
from scoreline.readers.tables.arrow_types import ArrowColumns
from scoreline.readers.tables.table import CURL_HINT, TOO_LARGE, Block, FieldPath, Hints, file_error
from scoreline.settings import Limits

_PARQUET_CELLS_PER_BLOCK = 2**20
_ARROW_CELLS_PER_BLOCK = 2**22
# This is enough for a page's header. With no buffer, all of a column in a row group is read at once.
_BUFFER_BYTES = 2**14
_SEARCH_BYTES = 2**18
# pyarrow cannot read text in these encodings as a dictionary. DuckDB writes them in version 2.
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
# Extension types, such as those of pandas, are rebuilt by Python code that trusts the file.
_FAULTS = (
    pa.ArrowException,
    OSError,
    ValueError,
    OverflowError,
    LookupError,
    AttributeError,
    AssertionError,
    TypeError,
)


@contextmanager
def _readable(kind: str) -> Iterator[None]:
    """Turns what pyarrow raises on a faulty file into an error for the user."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except _FAULTS as error:
        if "checksum" in str(error):
            raise file_error(f"The {kind} file is damaged: a page does not match its checksum.") from None
        raise file_error(f"The {kind} file is cut short, damaged or encrypted. {CURL_HINT}") from None


def _arrow_source(stream: IO[bytes]) -> Any:
    """Bytes that are in memory are used where they lie."""
    return pa.BufferReader(stream.getvalue()) if isinstance(stream, io.BytesIO) else stream


def _several_files(kind: str) -> InputError:
    """pyarrow reads only one of several files that were joined, as with `cat`, and says nothing."""
    return file_error(
        f"Another file follows the end of this {kind} file. Give the command each file or their folder, "
        "or save all the rows as one file."
    )


def _has_seam(source: Any, magic: bytes, within: int) -> bool:
    """Whether one file ends and the next begins within so many bytes. Each has its magic at both ends."""
    for start in range(0, within, _SEARCH_BYTES):
        source.seek(start)
        data = source.read(min(_SEARCH_BYTES, within - start) + 4 + 2 * len(magic))
        at = data.find(2 * magic, 4)
        # The footer's length stands before the magic. Text in a cell would give an impossible one.
        if at >= 0 and 32 < int.from_bytes(data[at - 4 : at], "little") < min(start + at, 2**29):
            return True
    return False


class ArrowTable:
    unit = "row"
    delimiter: str | None = None

    def __init__(self, stream: IO[bytes], hints: Hints, limits: Limits) -> None:
        self._source, self._limits = _arrow_source(stream), limits
        self._is_file = self._source.read(6) == b"ARROW1"
        with _readable("Arrow"):
            if self._is_file and self._has_other_files():
                raise _several_files("Arrow")
            self._schema = self._reader().schema
            self._columns = ArrowColumns(self._schema, hints, limits)
        self.names = self._columns.names

    def _has_other_files(self) -> bool:
        """A file is its magic, a stream, a footer, the footer's length and the magic again."""
        size = self._source.seek(0, io.SEEK_END)
        self._source.seek(size - 10)
        footer = size - 10 - int.from_bytes(self._source.read(4), "little")
        self._source.seek(8)
        if self._source.read(4) != b"\xff\xff\xff\xff":
            # polars writes no valid stream there, so its files have to be searched.
            return _has_seam(self._source, b"ARROW1", size)
        self._source.seek(8)
        with suppress(pa.ArrowInvalid, OSError):
            deque(pa.ipc.MessageReader.open_stream(self._source), maxlen=0)
        return self._source.tell() != footer and _has_seam(self._source, b"ARROW1", size)

    def _reader(self, fields: list[int] | None = None) -> Any:
        self._source.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(self._source, options=options)

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        used = {self._columns.paths[index][0] for index in chosen}
        fields = [place for place, name in enumerate(self._schema.names) if name in used]
        with _readable("Arrow"):
            yield from self._columns.blocks(self._batches(fields), chosen)

    def _batches(self, fields: list[int]) -> Iterator[Any]:
        reader, step = self._reader(fields), max(1024, _ARROW_CELLS_PER_BLOCK // len(fields))
        rows = size = 0
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
            rows += len(batch)
            self._limits.check("max_rows", rows, (), TOO_LARGE)
            batch.validate(full=True)
            # Batches share their dictionaries, so only the indices count.
            size += sum(getattr(cells, "indices", cells).get_total_buffer_size() for cells in batch.columns)
            self._limits.check("max_parquet_bytes", size, (), TOO_LARGE)
            for start in range(0, len(batch), step):
                yield batch.slice(start, step)
        if not self._is_file and self._source.read(8).strip():
            raise _several_files("Arrow")


class ParquetTable:
    unit = "row"
    delimiter: str | None = None

    def __init__(self, stream: IO[bytes], hints: Hints, limits: Limits) -> None:
        self._source, self._limits = _arrow_source(stream), limits
        with _readable("Parquet"):
            file = self._open()
            self._columns = ArrowColumns(file.schema_arrow, hints, limits)
            # Parquet stores each field of a nested column as a column of its own, called a leaf.
            self._metadata, self._leaves = file.metadata, dict[FieldPath, list[int]]()
            for leaf, path in enumerate(file.reader.column_paths):
                for depth in range(len(path)):
                    self._leaves.setdefault(tuple(path[: depth + 1]), []).append(leaf)
            groups = list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))
            self._refuse_other_files(groups)
        self.names = self._columns.names
        self.group_rows = [group.num_rows for group in groups]
        # The row groups to read. A cluster gives each task some of them.
        self.groups = range(len(groups))

    def _open(self, **options: Any) -> Any:
        # Imported here, so that Arrow files do not wait for it.
        import pyarrow.parquet

        # In nanoseconds, the default, INT96 times before 1677 and after 2262 would overflow.
        return pyarrow.parquet.ParquetFile(self._source, coerce_int96_timestamp_unit="us", **options)

    def _refuse_other_files(self, groups: list[Any]) -> None:
        """The footer is the last file's. Earlier files fill the bytes that it does not account for."""
        chunks = (group.column(leaf) for group in groups for leaf in range(group.num_columns))
        known = self._metadata.serialized_size + sum(chunk.total_compressed_size for chunk in chunks)
        if _has_seam(self._source, b"PAR1", self._source.seek(0, io.SEEK_END) - known):
            raise _several_files("Parquet")

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        leaves = {index: self._leaves_of(self._columns.paths[index]) for index in chosen}
        read = sorted(set().union(*leaves.values()))
        with _readable("Parquet"):
            self._check_footer(read)
            old_times = {leaf for leaf in read if self._metadata.schema.column(leaf).physical_type == "INT96"}
            first = sum(self.group_rows[: self.groups.start]) + 1
            for block in self._columns.blocks(self._batches(read), chosen, first):
                for index, cells in block.cells.items():
                    # Spark and Hive store INT96 times in UTC, but pyarrow reads them without a zone.
                    if pa.types.is_timestamp(cells.type) and not old_times.isdisjoint(leaves[index]):
                        block.cells[index] = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
                yield block

    def _leaves_of(self, path: FieldPath) -> list[int]:
        """A map's key or a list's item is no part of the schema, so all of the map or list is read."""
        return self._leaves.get(path) or (self._leaves_of(path[:-1]) if path else [])

    def _chunks(self, leaf: int) -> Iterator[Any]:
        return (self._metadata.row_group(group).column(leaf) for group in self.groups)

    def _reads_as_dictionary(self, leaf: int) -> bool:
        # Arrow cannot look up a map's keys in one.
        is_key = self._metadata.schema.column(leaf).path.endswith("key_value.key")
        return not is_key and all(_DELTAS.isdisjoint(chunk.encodings) for chunk in self._chunks(leaf))

    def _batches(self, leaves: list[int]) -> Iterator[Any]:
        # As dictionaries, long texts that repeat stay as small as they are in the file.
        coded = list(filter(self._reads_as_dictionary, leaves))
        file = self._open(
            metadata=self._metadata,
            read_dictionary=coded,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        decoded = 0
        # The reader holds on to memory until it is dropped, so each row group gets a new one.
        for group in self.groups:
            values = sum(self._metadata.row_group(group).column(leaf).num_values for leaf in leaves)
            rows = max(1024, _PARQUET_CELLS_PER_BLOCK * self.group_rows[group] // max(values, 1))
            for batch in file.reader.iter_batches(rows, [group], leaves, use_threads=False):
                batch.validate(full=True)
                if coded != leaves:
                    decoded += batch.nbytes
                    self._limits.check("max_parquet_bytes", decoded, (), TOO_LARGE)
                yield batch

    def _check_footer(self, leaves: list[int]) -> None:
        """Refuses a file that declares too much, before it is decoded. A value takes 8 bytes or more."""
        chunks = [chunk for leaf in leaves for chunk in self._chunks(leaf)]
        size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        self._limits.check("max_rows", sum(self.group_rows), (), TOO_LARGE)
        self._limits.check("max_parquet_bytes", size, (), TOO_LARGE)
        self._limits.check("max_cells", sum(chunk.num_values for chunk in chunks), (), TOO_LARGE)
