"""Columns that Spark, Hive, pandas and DuckDB save in folders' names, as in site=north/part-0.parquet."""

from collections.abc import Iterator
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa

from scoreline.readers.tables.table import Block, Hints, Table, fold

_NULL = "__HIVE_DEFAULT_PARTITION__"


def with_partitions(table: Table, path: str, hints: Hints) -> Table:
    """Adds the columns that are asked for and that the file itself lacks."""
    lacking = hints.wanted - set(map(fold, table.names))
    folders = (folder.partition("=") for folder in PurePath(path).parent.parts)
    values = {
        unquote(name): None if value == _NULL else unquote(value)
        for name, equals, value in folders
        if equals and fold(unquote(name)) in lacking
    }
    return _Partition(table, values) if values and table.names else table


class _Partition:
    def __init__(self, table: Table, values: dict[str, str | None]) -> None:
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
