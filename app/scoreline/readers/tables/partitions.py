"""Columns that Spark, Hive, pandas and DuckDB save in folders' names, as in site=north/part-0.parquet."""

from collections.abc import Iterator
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa

from scoreline.readers.tables.table import Block, Hints, Table, file_error, fold


def with_partitions(table: Table, path: str, hints: Hints) -> Table:
    """Adds the columns that are asked for and that the file itself lacks."""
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
