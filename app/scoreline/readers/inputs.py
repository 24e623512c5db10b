"""The tables that a caller names: uploads, local files and folders. Each is opened only when it is read."""

import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Protocol

from scoreline.errors import InputError, Place
from scoreline.readers.tables.table import Hints, Table
from scoreline.settings import Limits

STANDARD_INPUT = "-"


class Input(Protocol):
    @property
    def name(self) -> str | None:
        """What errors and documents call it."""

    @property
    def verbatim(self) -> bool:
        """Whether its text is taken as it is, as in JSON, and not read as a file's cells are."""

    def open(self, hints: Hints, limits: Limits) -> AbstractContextManager[Table]: ...


@dataclass(frozen=True)
class ModelInput:
    """One model's output, in a table of its own that may come in parts."""

    # What the doors call it: "model", "candidate" or "incumbent".
    role: str
    name: str | None
    parts: Sequence[Input]


@dataclass(frozen=True)
class Inputs:
    rows: Sequence[Input]
    models: Sequence[ModelInput] = ()


@dataclass(frozen=True)
class Upload:
    name: str | None
    content: bytes
    verbatim = False

    def open(self, hints: Hints, limits: Limits) -> AbstractContextManager[Table]:
        from scoreline.readers.tables.formats import open_bytes

        return nullcontext(open_bytes(self.content, hints, limits))


@dataclass(frozen=True)
class LocalFile:
    path: str
    # Of a Parquet file, when a cluster shares it out.
    row_groups: range | None = None
    verbatim = False

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @contextmanager
    def open(self, hints: Hints, limits: Limits) -> Iterator[Table]:
        from scoreline.readers.tables.formats import open_stream
        from scoreline.readers.tables.parquet import ParquetTable
        from scoreline.readers.tables.partitions import with_partitions

        with unreadable_as_error(self.name):
            piped = self.path == STANDARD_INPUT
            stream: Any = nullcontext(sys.stdin.buffer) if piped else Path(self.path).open("rb")  # noqa: SIM115
            with stream as opened:
                table = open_stream(opened, hints, limits)
                if self.row_groups is not None and isinstance(table, ParquetTable):
                    table.groups = self.row_groups
                yield with_partitions(table, self.path, hints)


@contextmanager
def unreadable_as_error(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "the gzip data is cut short or damaged"
        raise InputError((), f"{cause}.", "file_invalid", Place(name)) from None


def files_at(path: str) -> list[LocalFile]:
    """The file, or a folder's part files. Spark, Hive and Dask begin other files' names with _ or a dot."""
    folder = Path(path)
    if path == STANDARD_INPUT or not folder.is_dir():
        return [LocalFile(path)]
    with unreadable_as_error(path):
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith(("_", ".")))
    if not entries:
        raise InputError((), "this folder has no part files.", "file_invalid", Place(path))
    return [file for entry in entries for file in files_at(str(entry))]


def model_names(file_names: Sequence[str | None]) -> list[str | None]:
    """Models are named after their files: without folder and ending, if that tells them apart."""

    def stem(name: str) -> str:
        return PurePath(name.removesuffix(".gz")).stem or name

    names = [name for name in file_names if name]
    if len(set(map(stem, names))) == len(names):
        return [stem(name) if name else None for name in file_names]
    if len(set(names)) == len(names):
        return [name or None for name in file_names]
    return [f"{stem(name)} ({number})" if name else None for number, name in enumerate(file_names, 1)]
