"""Parquet, and Arrow's own format as a file (Feather) or a stream, a batch of rows at a time."""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from scoreline.errors import InputError, Place
from scoreline.readers.arrow_types import field_at, nested_paths
from scoreline.readers.table import (
    CURL_HINT,
    TOO_LARGE,
    Block,
    FieldPath,
    Hints,
    OpenTable,
    file_error,
    with_nested,
)
from scoreline.settings import Limits

_PARQUET_CELLS_PER_BLOCK = 2**20
_ARROW_CELLS_PER_BLOCK = 2**22
# A block costs about as much to set up as this many rows cost to read.
_FEW_ROWS = 8192
# This is enough for a page's header. With no buffer, all of a column in a row group is read at once.
_BUFFER_BYTES = 2**14
_SEARCH_BYTES = 2**18
# pyarrow cannot read text in these encodings as a dictionary. DuckDB writes them in version 2.
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
# Extension types, such as those of pandas, are rebuilt by Python code that trusts the file.
_FAULTS = pa.ArrowException, OSError, ValueError, OverflowError, LookupError, AttributeError, TypeError


@contextmanager
def _readable(kind: str) -> Iterator[None]:
    """Turns what pyarrow raises on a faulty file into an error for the user."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (*_FAULTS, AssertionError) as error:
        if "checksum" in str(error):
            raise file_error(f"The {kind} file is damaged: a page does not match its checksum.") from None
        raise file_error(f"The {kind} file is cut short, damaged or encrypted. {CURL_HINT}") from None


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


def _not_too_small(batches: Iterable[Any]) -> Iterator[Any]:
    """Joins small batches, as a program that logs a few rows at a time writes them."""
    held: list[Any] = []
    rows = 0
    for batch in chain(batches, [None]):
        if batch is not None:
            held.append(batch)
            rows += len(batch)
        # Joining batches would copy each one's dictionary, however few of its values the rows use.
        if batch is None or rows >= _FEW_ROWS or batch.get_total_buffer_size() > 2**16:
            # Their dictionaries together may outgrow the type of the indices.
            with suppress(pa.ArrowException):
                held = [pa.concat_batches(held)] if len(held) > 1 else held
            yield from held
            held, rows = [], 0


class _BatchedTable(OpenTable):
    """A file of record batches. Its names are the columns of its schema and the fields inside them."""

    _kind: str

    def __init__(self, stream: IO[bytes], hints: Hints, limits: Limits) -> None:
        # Bytes that are in memory are used where they lie.
        self._source: Any = pa.BufferReader(stream.getvalue()) if isinstance(stream, io.BytesIO) else stream
        self._limits, self._size = limits, self._source.seek(0, io.SEEK_END)
        with _readable(self._kind):
            self._schema = schema = self._read_schema()
            nested = (path for field in schema for path in nested_paths(field.type, (field.name,), hints))
            self._paths = with_nested(schema.names, nested, hints)
        self.names = list(map(".".join, self._paths))

    def _read_schema(self) -> Any:
        raise NotImplementedError

    def _blocks(self, batches: Iterable[Any], chosen: list[int], first: int = 1) -> Iterator[Block]:
        """The batches need only have the chosen columns."""
        size = 0
        with _readable(self._kind):
            for batch in _not_too_small(filter(len, batches)):
                lines, cells = range(first, first := first + len(batch)), {}
                self._limits.check("max_rows", first - 1, (), TOO_LARGE)
                for index in chosen:
                    name, *path = self._paths[index]
                    place = batch.schema.get_all_field_indices(name)[0]
                    try:
                        cells[index] = field_at(batch[place], tuple(path), self._limits, batch.field(place))
                    except InputError as error:
                        row = lines[int(error.loc[0])] if error.loc else None
                        raise error.at((), Place(None, row, self.names[index], "row")) from None
                    # Batches share their dictionaries, so only the indices count. A row's null bit is free.
                    size += getattr(cells[index], "indices", cells[index]).nbytes - len(lines) // 8
                    self._limits.check("max_parquet_bytes", size, (), TOO_LARGE)
                yield Block(cells, lines)


class ArrowTable(_BatchedTable):
    _kind = "Arrow"

    def _read_schema(self) -> Any:
        self._source.seek(0)
        self._is_file = self._source.read(8).startswith(b"ARROW1")
        if self._is_file and not self._ends_at_footer() and _has_seam(self._source, b"ARROW1", self._size):
            raise _several_files("Arrow")
        return self._reader().schema

    def _ends_at_footer(self) -> bool:
        """Whether the stream after the magic runs up to the footer, which spares a search for other files."""
        # polars writes no valid stream there, so its files are always searched.
        if self._source.read(4) != b"\xff\xff\xff\xff":
            return False
        self._source.seek(8)
        with suppress(pa.ArrowInvalid, OSError):
            deque(pa.ipc.MessageReader.open_stream(self._source), maxlen=0)
        end = self._source.tell()
        self._source.seek(self._size - 10)
        return bool(end + int.from_bytes(self._source.read(4), "little") == self._size - 10)

    def _reader(self, fields: list[int] | None = None) -> Any:
        self._source.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(self._source, options=options)

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        return self._blocks(self._batches({self._paths[index][0] for index in chosen}), chosen)

    def _batches(self, names: set[str]) -> Iterator[Any]:
        reader = self._reader([place for place, name in enumerate(self._schema.names) if name in names])
        step = max(1024, _ARROW_CELLS_PER_BLOCK // len(names))
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
            batch.validate(full=True)
            for start in range(0, len(batch), step):
                yield batch.slice(start, step)
        if not self._is_file and self._source.read(8).strip():
            raise _several_files("Arrow")


class ParquetTable(_BatchedTable):
    _kind = "Parquet"

    def _open(self, **options: Any) -> Any:
        # Imported here, so that Arrow files do not wait for it.
        import pyarrow.parquet

        # In nanoseconds, the default, INT96 times before 1677 and after 2262 would overflow.
        return pyarrow.parquet.ParquetFile(self._source, coerce_int96_timestamp_unit="us", **options)

    def _read_schema(self) -> Any:
        file = self._open()
        # Parquet stores each field of a nested column as a column of its own, called a leaf.
        self._metadata, self._leaves = file.metadata, dict[FieldPath, list[int]]()
        for leaf, path in enumerate(file.reader.column_paths):
            for depth in range(len(path)):
                self._leaves.setdefault(tuple(path[: depth + 1]), []).append(leaf)
        self.groups = range(self._metadata.num_row_groups)
        self.group_rows = [self._metadata.row_group(group).num_rows for group in self.groups]
        # If files were joined, the footer is the last one's. The others fill the bytes that it leaves over.
        known = sum(chunk.total_compressed_size for chunk in self._chunks(range(self._metadata.num_columns)))
        if _has_seam(self._source, b"PAR1", self._size - self._metadata.serialized_size - known):
            raise _several_files("Parquet")
        return file.schema_arrow

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        leaves = {index: self._leaves_of(self._paths[index]) for index in chosen}
        first = sum(self.group_rows[: self.groups.start]) + 1
        for block in self._blocks(self._batches(sorted(set().union(*leaves.values()))), chosen, first):
            for index, cells in block.cells.items():
                # Spark and Hive store INT96 times in UTC, but pyarrow reads them without a zone.
                stored = (self._metadata.schema.column(leaf).physical_type for leaf in leaves[index])
                if pa.types.is_timestamp(cells.type) and "INT96" in stored:
                    block.cells[index] = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
            yield block

    def _leaves_of(self, path: FieldPath) -> list[int]:
        """All of a map, a list or a vector is read, since its parts cannot be read alone."""
        if len(path) > 1 and (path[-1] == "values" or path not in self._leaves):
            return self._leaves_of(path[:-1])
        return self._leaves.get(path, [])

    def _chunks(self, leaves: Iterable[int]) -> Iterator[Any]:
        return (self._metadata.row_group(group).column(leaf) for leaf in leaves for group in self.groups)

    def _reads_as_dictionary(self, leaf: int) -> bool:
        # Arrow cannot look up a map's keys in one.
        is_key = self._metadata.schema.column(leaf).path.endswith("key_value.key")
        return not is_key and all(_DELTAS.isdisjoint(chunk.encodings) for chunk in self._chunks([leaf]))

    def _batches(self, leaves: list[int]) -> Iterator[Any]:
        # A file that declares too much is refused before it is decoded. A value takes 8 bytes or more.
        chunks = list(self._chunks(leaves))
        size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        self._limits.check("max_rows", sum(self.group_rows), (), TOO_LARGE)
        self._limits.check("max_parquet_bytes", size, (), TOO_LARGE)
        self._limits.check("max_cells", sum(chunk.num_values for chunk in chunks), (), TOO_LARGE)
        file = self._open(
            metadata=self._metadata,
            # As dictionaries, long texts that repeat stay as small as they are in the file.
            read_dictionary=list(filter(self._reads_as_dictionary, leaves)),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        # The reader holds on to memory until it is dropped, so each row group gets a new one.
        for group in self.groups:
            values = sum(self._metadata.row_group(group).column(leaf).num_values for leaf in leaves)
            rows = max(1024, _PARQUET_CELLS_PER_BLOCK * self.group_rows[group] // max(values, 1))
            for batch in file.reader.iter_batches(rows, [group], leaves, use_threads=False):
                batch.validate(full=True)
                yield batch
