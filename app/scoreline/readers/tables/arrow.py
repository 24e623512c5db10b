"""Arrow IPC, as a file (Feather) or as a stream. Uncompressed columns are used where they lie."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from scoreline.core.progress import reserved
from scoreline.errors import InputError
from scoreline.readers.tables.arrow_sizes import decoded_sizes, file_messages
from scoreline.readers.tables.arrow_types import ArrowColumns
from scoreline.readers.tables.table import CURL_HINT, TOO_LARGE, Block, Hints, file_error
from scoreline.settings import Limits

_CELLS_PER_BLOCK = 2**22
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
def readable(kind: str) -> Iterator[None]:
    """Words what pyarrow raises on a faulty file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except _FAULTS as error:
        if "checksum" in str(error):
            raise file_error(f"The {kind} file is damaged: a page does not match its checksum.") from None
        raise file_error(f"The {kind} file is cut short, damaged or encrypted. {CURL_HINT}") from None


def arrow_source(stream: IO[bytes]) -> Any:
    return pa.BufferReader(stream.getvalue()) if isinstance(stream, io.BytesIO) else stream


class ArrowTable:
    unit = "row"
    delimiter: str | None = None

    def __init__(self, stream: IO[bytes], hints: Hints, limits: Limits) -> None:
        self._source, self._limits = arrow_source(stream), limits
        self._is_file = self._source.read(6) == b"ARROW1"
        with readable("Arrow"):
            self._schema = self._reader().schema
            self._columns = ArrowColumns(self._schema, hints, limits)
        self.names = self._columns.names

    def _reader(self, fields: list[int] | None = None) -> Any:
        self._source.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(self._source, options=options)

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        used = {self._columns.paths[index][0] for index in chosen}
        fields = [place for place, name in enumerate(self._schema.names) if name in used]
        with readable("Arrow"), reserved(self._check_size()):
            yield from self._columns.blocks(self._batches(fields), chosen)

    def _batches(self, fields: list[int]) -> Iterator[Any]:
        reader, step = self._reader(fields), max(1024, _CELLS_PER_BLOCK // len(fields))
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
            batch.validate(full=True)
            for start in range(0, len(batch), step):
                yield batch.slice(start, step)

    def _check_size(self) -> int:
        """From the messages' headers, before anything is decoded. Returns the bytes that decoding takes."""
        self._source.seek(0)
        messages = (
            file_messages(self._source) if self._is_file else pa.ipc.MessageReader.open_stream(self._source)
        )
        rows = values = unpacked = 0
        for size in map(decoded_sizes, messages):
            rows, values, unpacked = rows + size.rows, values + size.values, unpacked + size.unpacked
            self._limits.check("max_rows", rows, (), TOO_LARGE)
            self._limits.check("max_parquet_bytes", max(unpacked, values), (), TOO_LARGE)
        return unpacked
