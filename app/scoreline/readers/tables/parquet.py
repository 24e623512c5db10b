"""Parquet, a batch of rows at a time."""

import io
from collections.abc import Iterator
from typing import IO, Any

import pyarrow.parquet

from scoreline.core.progress import reserve, reserved
from scoreline.readers.tables.arrow import arrow_source, readable
from scoreline.readers.tables.arrow_types import ArrowColumns
from scoreline.readers.tables.table import TOO_LARGE, Block, FieldPath, Hints
from scoreline.settings import Limits

_CELLS_PER_BLOCK = 2**20
_BYTES_PER_BLOCK = 2**28
# Enough for a page's header. With none, all of a column in a group is read at once.
_BUFFER_BYTES = 2**14
# The footer describes each column of each row group, and grows this much when it is parsed.
_BYTES_PER_FOOTER_BYTE = 30
# pyarrow cannot read text in these encodings as a dictionary. DuckDB writes them in version 2.
_SHARED_PREFIXES = "DELTA_BYTE_ARRAY"
_DELTAS = {_SHARED_PREFIXES, "DELTA_LENGTH_BYTE_ARRAY"}


def _footer_size(source: Any) -> int:
    """A file ends with that and PAR1. One that is cut short ends with anything."""
    size = source.seek(0, io.SEEK_END)
    source.seek(max(size - 8, 0))
    length = int.from_bytes(source.read(4), "little")
    return length if length < size else 0


class ParquetTable:
    unit = "row"
    delimiter: str | None = None

    def __init__(self, stream: IO[bytes], hints: Hints, limits: Limits) -> None:
        self._source, self._limits = arrow_source(stream), limits
        with readable("Parquet"):
            reserve(_BYTES_PER_FOOTER_BYTE * _footer_size(self._source))
            file = pyarrow.parquet.ParquetFile(self._source)
            self._columns = ArrowColumns(file.schema_arrow, hints, limits)
            self._metadata, self._leaves = file.metadata, dict[FieldPath, list[int]]()
            for leaf, path in enumerate(file.reader.column_paths):
                for depth in range(len(path)):
                    self._leaves.setdefault(tuple(path[: depth + 1]), []).append(leaf)
            self.group_rows = [
                self._metadata.row_group(i).num_rows for i in range(self._metadata.num_row_groups)
            ]
        self.names = self._columns.names
        # A cluster gives each task some of them.
        self.groups = range(len(self.group_rows))

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        paths = {self._columns.paths[index] for index in chosen}
        leaves = sorted({leaf for path in paths for leaf in self._leaves_of(path)})
        with readable("Parquet"), reserved(self._check_size(leaves)):
            first = sum(self.group_rows[: self.groups.start]) + 1
            yield from self._columns.blocks(self._batches(leaves), chosen, first)

    def _leaves_of(self, path: FieldPath) -> list[int]:
        """A key of a map is no part of the schema, so all of the map is read."""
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
        file = pyarrow.parquet.ParquetFile(
            self._source,
            metadata=self._metadata,
            read_dictionary=coded,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        decoded = 0
        # One group at a time: the reader holds on to memory until it is dropped.
        for group in self.groups:
            rows = self._rows_per_batch(self._metadata.row_group(group), leaves, coded)
            for batch in file.reader.iter_batches(rows, [group], leaves, use_threads=False):
                batch.validate(full=True)
                if coded != leaves:
                    decoded += batch.nbytes
                    self._limits.check("max_parquet_bytes", decoded, (), TOO_LARGE)
                yield batch

    def _rows_per_batch(self, group: Any, leaves: list[int], coded: list[int]) -> int:
        values = sum(group.column(leaf).num_values for leaf in leaves)
        rows: int = max(1024, _CELLS_PER_BLOCK * group.num_rows // max(values, 1))
        for chunk in map(group.column, set(leaves) - set(coded)):
            # Each row may repeat one long text, which the footer counts only once.
            if _SHARED_PREFIXES in chunk.encodings or chunk.has_dictionary_page:
                rows = min(rows, max(1, _BYTES_PER_BLOCK // max(chunk.total_uncompressed_size, 1)))
        return rows

    def _check_size(self, leaves: list[int]) -> int:
        """From the footer, before anything is decoded. Returns the bytes that the reader may hold."""
        self._limits.check("max_rows", sum(self.group_rows), (), TOO_LARGE)
        size = values = held = 0
        for leaf in leaves:
            width, largest = self._metadata.schema.column(leaf).length, 0
            for chunk in self._chunks(leaf):
                values += chunk.num_values
                largest = max(largest, chunk.total_compressed_size + chunk.total_uncompressed_size)
                size += max(chunk.total_uncompressed_size, max(8, width) * chunk.num_values)
            # Each column holds a page, packed and unpacked, and one page may be all that it has in a group.
            held += largest
        self._limits.check("max_parquet_bytes", size, (), TOO_LARGE)
        self._limits.check("max_cells", values, (), TOO_LARGE)
        return held
