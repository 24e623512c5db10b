"""The tables that a caller names: uploads, local files and folders. Each is opened only when it is read.

A file's first bytes tell its compression and its format. Each format's reader is imported on first use, so
that a plain JSON request does not wait for pyarrow.
"""

import codecs
import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any, Protocol, TextIO
from urllib.parse import unquote

from scoreline.errors import InputError, Place
from scoreline.readers.table import (
    Block,
    Hints,
    OpenTable,
    as_utf8,
    empty_file,
    file_error,
    fold,
)
from scoreline.settings import Limits

STANDARD_INPUT = "-"
# Each kind of table that keeps its history: the folder of its log, the files that must be in that folder if
# its name is a common one, and a way to export the table.
_VERSIONED_TABLES = (
    ("a Delta Lake", "_delta_log", None, 'polars.read_delta(TABLE).write_parquet("rows.parquet")'),
    ("an Iceberg", "metadata", "[v0-9][0-9]*.metadata.json*", 'spark.table(TABLE).write.parquet("rows")'),
    ("a Hudi", ".hoodie", None, 'spark.read.format("hudi").load(TABLE).write.parquet("rows")'),
)
# Enough bytes to recognise any format.
_MAGIC_BYTES = 10
# The groups have pyarrow's names. A zstd file may start with a frame that readers skip, as pzstd writes.
_CODECS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<lz4>\x04\x22M\x18)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[P-_]\*M\x18)"
)
_ZIP_MAGIC = b"PK\x03\x04"
# A file, and a stream.
_ARROW_MAGIC = (b"ARROW1\0\0", b"\xff\xff\xff\xff")
# After the magic, Parquet goes on with a control byte; a header that starts with PAR1 does not.
_PARQUET = re.compile(rb"PAR1(?![\t\r\n -\xff])")
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind (.xls), or one with a password",
    b"%PDF": "a PDF",
    b"\xfd7zXZ": "compressed with xz",
    b"FEA1\0": "in Feather's first version",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
}


class Input(Protocol):
    @property
    def name(self) -> str | None:
        """What errors and documents call it."""

    @property
    def verbatim(self) -> bool:
        """Whether its text is taken as it is, as in JSON, and not read as a file's cells are."""

    def open(self, hints: Hints, limits: Limits) -> AbstractContextManager[OpenTable]: ...


@dataclass(frozen=True)
class ModelInput:
    """One model's output, in a table of its own that may come in parts."""

    # What the interfaces call it: "model", "candidate" or "incumbent".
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

    def open(self, hints: Hints, limits: Limits) -> AbstractContextManager[OpenTable]:
        return nullcontext(open_bytes(self.content, hints, limits))


@dataclass(frozen=True)
class LocalFile:
    path: str
    # The part of a Parquet file that one worker of a cluster reads.
    row_groups: range | None = None
    verbatim = False

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @contextmanager
    def open(self, hints: Hints, limits: Limits) -> Iterator[OpenTable]:
        with unreadable_as_error(self.name):
            _refuse_versioned_table(Path(self.path))
            piped = self.path == STANDARD_INPUT
            stream: Any = nullcontext(sys.stdin.buffer) if piped else Path(self.path).open("rb")  # noqa: SIM115
            with stream as opened:
                table = open_stream(opened, hints, limits)
                table.groups = self.row_groups or table.groups
                in_folders = _values_in_folders(self.path, hints.wanted - set(map(fold, table.names)))
                yield _Partition(table, in_folders) if in_folders and table.names else table


def _values_in_folders(path: str, lacking: set[str]) -> dict[str, str | None]:
    """Spark, Hive, pandas and DuckDB save columns in the names of folders, as in site=north."""
    pairs = (folder.split("=", 1) for folder in PurePath(path).parent.parts if "=" in folder)
    try:
        # The values stay text, since inferring their type would turn the id 007 into 7.
        found = {
            unquote(name): unquote(value.encode(), errors="strict")
            for name, value in pairs
            if fold(unquote(name)) in lacking
        }
    except UnicodeError:
        raise file_error("a folder's name holds a value that is not UTF-8 text. Rename it.") from None
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in found.items()}


class _Partition(OpenTable):
    """A table with more columns, each of which has one value throughout."""

    def __init__(self, table: OpenTable, values: dict[str, str | None]) -> None:
        self._table, self._values = table, dict(enumerate(values.values(), len(table.names)))
        self.names, self.unit, self.delimiter = [*table.names, *values], table.unit, table.delimiter

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        import pyarrow as pa

        # Some column must be read, to count the rows.
        for block in self._table.blocks([index for index in chosen if index not in self._values] or [0]):
            for index, value in self._values.items():
                block.cells[index] = pa.repeat(pa.scalar(value, pa.string()), len(block.lines))
            yield block


@contextmanager
def unreadable_as_error(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError((), f"{error.strerror or error}.", "file_invalid", Place(name)) from None


def _refuse_versioned_table(file: Path) -> None:
    """These tables keep deleted and superseded rows in their data files. Only their log tells them apart."""
    real, beside = Path(os.path.realpath(file)), file.parent.resolve()
    if not {file.suffix, real.suffix} & {".parquet", ".orc", ".avro"}:
        return
    # A link may lead into a table, or a table's own files may be links to a store.
    for folder in dict.fromkeys([*real.parents, beside, *beside.parents]):
        for kind, log, marks, export in _VERSIONED_TABLES:
            with suppress(OSError):
                if (folder / log).is_dir() and (not marks or any((folder / log).glob(marks))):
                    message = (
                        f"this is {kind} table, whose files also hold deleted and superseded rows. Export "
                        f"its current rows to a file elsewhere, and score that. For example: {export}"
                    )
                    raise InputError((), message, "file_invalid", Place(str(folder)))


class InputFiles:
    """Finds the local files of one job and remembers them, so that no output can harm them.

    Every file that the command or the library reads is named through this class.
    """

    def __init__(self) -> None:
        # Each file's real path, with the name that messages give it.
        self._files: dict[Path, str] = {}
        # The identity of the file that standard input is redirected from, if it is read.
        self._piped: dict[object, str] = {}
        # Each folder's real path, with its name.
        self._folders: dict[Path, str] = {}

    def at(self, path: str) -> list[LocalFile]:
        """The file at this path, or the part files of a folder and of the folders inside it."""
        with unreadable_as_error(path):
            if path == STANDARD_INPUT or not Path(path).is_dir():
                return [self.file(path)]
            files = list(self._walk(Path(path), Path(path).resolve(), set()))
        if not files:
            raise InputError((), "this folder has no part files.", "file_invalid", Place(path))
        return files

    def file(self, path: str) -> LocalFile:
        """One file that will be read."""
        file = LocalFile(path)
        if path == STANDARD_INPUT:
            self._piped[_identity(sys.stdin)] = file.name
        else:
            self._files[Path(os.path.realpath(path))] = file.name
        return file

    def _walk(self, folder: Path, top: Path, seen: set[Path]) -> Iterator[LocalFile]:
        if (real := folder.resolve()) in seen:
            return
        seen.add(real)
        self._folders[real] = str(folder)
        for entry in sorted(folder.iterdir()):
            if _is_part(entry.name) and not _links_to_a_part(entry, top):
                yield from self._walk(entry, top, seen) if entry.is_dir() else [self.file(str(entry))]

    def check_outputs(self, paths: Iterable[Path], printed: bool = False) -> None:
        """Refuses an output that would replace an input or another output, or be read by the next run.

        `printed` says that standard output is written too, which a shell may have redirected to a file.
        """
        read = {_identity(path): name for path, name in self._files.items()} | self._piped
        outputs: list[tuple[str, Path | TextIO]] = [("standard output", sys.stdout)] if printed else []
        written: dict[object, str] = {}
        for name, target in outputs + [(str(path), path) for path in paths]:
            if (identity := _identity(target)) is None:
                continue
            if identity in read:
                problem = f"this would overwrite an input ({read[identity]}). Write to another file."
            elif identity in written:
                problem = f"this is the same file as the output {written[identity]}. Give each its own."
            elif isinstance(target, Path) and (folder := self._folder_reading(target)):
                problem = (
                    f"this is in the input folder {folder}, so a later run would read it as an input. "
                    "Write it elsewhere, or begin its name with _."
                )
            else:
                written[identity] = name
                continue
            raise InputError((), problem, "output_invalid", Place(name))

    def _folder_reading(self, path: Path) -> str | None:
        real = Path(os.path.realpath(path))
        return self._folders.get(real.parent) if _is_part(real.name) else None


def _is_part(name: str) -> bool:
    """Spark, Hive and Dask begin the names of files that hold no rows with _ or a dot."""
    return not name.startswith(("_", "."))


def _links_to_a_part(entry: Path, top: Path) -> bool:
    """Whether this is a link, such as latest.json, to something that is read under its own name."""
    if not entry.is_symlink() or not entry.exists():
        return False
    target = entry.resolve()
    return target.is_relative_to(top) and all(map(_is_part, target.relative_to(top).parts))


def _identity(file: Path | TextIO) -> object:
    """A value that all ways to one file share. A pipe or a device stores nothing, and gets None."""
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except OSError:
        # The file does not exist yet, or the stream is not backed by one.
        return os.path.normcase(os.path.realpath(file)) if isinstance(file, Path) else None
    if not stat.S_ISREG(status.st_mode):
        return None
    # Some network drives on Windows give every file the number 0.
    return (status.st_dev, status.st_ino or os.path.realpath(str(file)))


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


def _codec_of(start: bytes) -> str | None:
    found = _CODECS.match(start)
    return found.lastgroup if found else None


class _Unpacked(io.RawIOBase):
    """Reports a fault in the compressed data as bad input."""

    def __init__(self, source: IO[bytes], codec: str) -> None:
        import pyarrow as pa

        self._stream, self._codec = pa.input_stream(source, compression=codec), codec

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except OSError:
            message = f"This is not valid {self._codec}: it is cut short, damaged, or not compressed at all."
            kind = "gzip_invalid" if self._codec == "gzip" else "file_invalid"
            raise InputError((), message, kind) from None


def decompress(data: bytes, limits: Limits, codec: str | None = None) -> bytes:
    """Unpacks no further than the limit. Without a `codec`, data that is not compressed stays as it is."""
    if (codec := codec or _codec_of(data)) is None:
        return data
    stream, unpacked = io.BufferedReader(_Unpacked(io.BytesIO(data), codec)), io.BytesIO()
    while block := stream.read(2**20):
        unpacked.write(block)
        limits.check("max_decompressed_bytes", unpacked.tell(), (), "Score it in pieces.")
    return unpacked.getvalue()


def gunzip(data: bytes, limits: Limits) -> bytes:
    """For a body that is declared to be gzip."""
    return decompress(data, limits, "gzip")


def open_bytes(data: bytes, hints: Hints, limits: Limits) -> OpenTable:
    data = decompress(data, limits)
    return _open(data[:_MAGIC_BYTES], io.BytesIO(data), hints, limits)


def open_stream(stream: io.BufferedReader, hints: Hints, limits: Limits) -> OpenTable:
    """For a local file or a pipe, which may be far larger than memory."""
    if codec := _codec_of(stream.peek(_MAGIC_BYTES)):
        stream = io.BufferedReader(_Unpacked(stream, codec))
    return _open(stream.peek(_MAGIC_BYTES)[:_MAGIC_BYTES], stream, hints, limits)


def _open(start: bytes, stream: IO[bytes], hints: Hints, limits: Limits) -> OpenTable:
    if _codec_of(start):
        raise file_error("This file is compressed twice. Unpack it once.")
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise file_error(f"This file is {kind}. Save it as CSV, JSON, Parquet, Arrow or .xlsx.")
    if not _PARQUET.match(start) and not start.startswith((_ZIP_MAGIC, *_ARROW_MAGIC)):
        return _open_text(as_utf8(stream, hints), hints, limits)
    # The other formats are not read from front to back, so they must be all there.
    stream = stream if stream.seekable() else io.BytesIO(stream.read())
    if start.startswith(_ZIP_MAGIC):
        from scoreline.readers.workbook import WorkbookTable

        return WorkbookTable(stream, hints, limits)
    from scoreline.readers.arrow_files import ArrowTable, ParquetTable

    return (ParquetTable if _PARQUET.match(start) else ArrowTable)(stream, hints, limits)


def _open_text(pieces: Iterator[bytes], hints: Hints, limits: Limits) -> OpenTable:
    from scoreline.readers.delimited import DelimitedTable
    from scoreline.readers.json_files import holds_json, open_json

    head = next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        if any(map(bytes.strip, pieces)):
            raise file_error("The file starts with megabytes of white space. Remove it.")
        raise empty_file("The file is empty.")
    if holds_json(head):
        return open_json(head, pieces, hints, limits)
    return DelimitedTable(chain([head], pieces), hints, limits)
