"""Parquet, a batch of rows at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet

from scoreline.errors import InputError
from scoreline.readers.tables.table import CURL_HINT, Block, file_error
from scoreline.settings import Limits

_CELLS_PER_BLOCK = 2**20


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError):
        raise file_error(f"The Parquet file is cut short, damaged or encrypted. {CURL_HINT}") from None


class ParquetTable:
    unit = "row"
    delimiter: str | None = None

    def __init__(self, stream: IO[bytes], limits: Limits) -> None:
        self._source = pa.BufferReader(stream.getvalue()) if isinstance(stream, io.BytesIO) else stream
        self._limits = limits
        with _readable():
            file = pyarrow.parquet.ParquetFile(self._source)
            self.names: list[str] = file.schema_arrow.names
            self._metadata, self._leaves = file.metadata, file.reader.column_paths
            self.group_rows = [
                self._metadata.row_group(i).num_rows for i in range(self._metadata.num_row_groups)
            ]
        # A cluster gives each task some of them.
        self.groups = range(len(self.group_rows))

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        names = [self.names[index] for index in chosen]
        leaves = [leaf for leaf, path in enumerate(self._leaves) if path[0] in names]
        with _readable():
            self._check_size(leaves)
            # As dictionaries, long texts that repeat stay as small as they are in the file.
            file = pyarrow.parquet.ParquetFile(
                self._source,
                metadata=self._metadata,
                read_dictionary=leaves,
                buffer_size=2**20,
                pre_buffer=False,
            )
            first = sum(self.group_rows[: self.groups.start]) + 1
            rows = max(1024, _CELLS_PER_BLOCK // len(names))
            # One group at a time: the reader holds on to memory until it is dropped.
            for group in self.groups:
                for batch in file.iter_batches(rows, [group], names, use_threads=False):
                    batch.validate(full=True)
                    cells = {index: batch.column(self.names[index]) for index in chosen}
                    yield Block(cells, range(first, first + len(batch)))
                    first += len(batch)

    def _check_size(self, leaves: list[int]) -> None:
        """From the footer, before anything is decoded."""
        advice = "Score it with `scoreline score`, or in pieces."
        self._limits.check("max_rows", sum(self.group_rows), (), advice)
        size = values = 0
        for group in map(self._metadata.row_group, self.groups):
            for leaf in leaves:
                chunk, width = group.column(leaf), self._metadata.schema.column(leaf).length
                values += chunk.num_values
                size += max(chunk.total_uncompressed_size, max(8, width) * chunk.num_values)
        self._limits.check("max_parquet_bytes", size, (), advice)
        self._limits.check("max_cells", values, (), advice)
