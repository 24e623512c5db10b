"""The tables that a caller names: uploads, local files and folders. Each is opened only when it is read."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Protocol, TextIO

from scoreline.errors import InputError, Place
from scoreline.readers.formats import open_bytes, open_stream
from scoreline.readers.tables.table import Hints, OpenTable
from scoreline.settings import Limits

STANDARD_INPUT = "-"
# Each kind of table that keeps its history: the folder of its log, the files that must be in that folder if
# its name is a common one, and a way to export the table.
_VERSIONED_TABLES = (
    ("a Delta Lake", "_delta_log", None, 'polars.read_delta(TABLE).write_parquet("rows.parquet")'),
    ("an Iceberg", "metadata", "[v0-9][0-9]*.metadata.json*", 'spark.table(TABLE).write.parquet("rows")'),
    ("a Hudi", ".hoodie", None, 'spark.read.format("hudi").load(TABLE).write.parquet("rows")'),
)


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
        from scoreline.readers.tables.arrow import ParquetTable, with_partitions

        with unreadable_as_error(self.name):
            _refuse_versioned_table(Path(self.path))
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
