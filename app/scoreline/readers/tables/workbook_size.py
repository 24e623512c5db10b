"""How large a workbook is once decoded. calamine has no limits, and ends the process if memory runs out.

It holds a sheet as a full rectangle, with its own copy of a shared text in every cell. So two cells far
apart, or one long text that is used often, can make a small file enormous.
"""

import io
import re
import zipfile
import zlib
from functools import cache
from typing import IO
from xml.parsers import expat

from scoreline.core.progress import checkpoint, reserve
from scoreline.errors import InputError
from scoreline.readers.tables.table import TOO_LARGE, file_error
from scoreline.settings import Limits

DAMAGED = "The Excel workbook is cut short or damaged."
# The size of a cell in calamine, and that of one on its way into the rectangle.
_CELL_BYTES, _SPARSE_CELL_BYTES = 32, 48
_REFERENCE = re.compile(r"([A-Za-z]{0,3})([0-9]{1,9})")
_SHARED_TEXTS = "xl/sharedstrings.xml"


def checked_workbook(stream: IO[bytes], limits: Limits) -> io.BytesIO:
    """Its XML, unpacked, so that calamine reads just what was measured, whatever the archive claims."""
    unpacked = io.BytesIO()
    try:
        with zipfile.ZipFile(stream) as archive, zipfile.ZipFile(unpacked, "w") as copy:
            parts = {part.filename.lower(): part for part in archive.infolist()}
            if "xl/workbook.xml" not in parts:
                raise file_error("This zip archive is not an Excel workbook (.xlsx). Send the file in it.")
            # Shared texts come first, since cells refer to them.
            names = sorted(filter(_is_read, parts), key=lambda name: name != _SHARED_TEXTS)
            size = sum(parts[name].file_size for name in names)
            limits.check("max_parquet_bytes", 2 * size, (), TOO_LARGE)
            # calamine makes a copy of its own.
            reserve(2 * size)
            survey = _Survey()
            for name in names:
                with archive.open(parts[name]) as source, copy.open(parts[name].filename, "w") as target:
                    survey.read(source, target)
                limits.check("max_parquet_bytes", 2 * size + survey.size, (), TOO_LARGE)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        expat.ExpatError,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
        LookupError,
    ):
        raise file_error(DAMAGED) from None
    reserve(survey.size)
    unpacked.seek(0)
    return unpacked


def _is_read(name: str) -> bool:
    unused = ("xl/pivotcache/", "xl/calcchain", "xl/externallinks/", "xl/drawings/", "xl/theme/")
    return (
        name.startswith(("xl/", "_rels/"))
        and name.endswith((".xml", ".rels"))
        and not name.startswith(unused)
    )


@cache
def _column_number(letters: str) -> int:
    return 26 * _column_number(letters[:-1]) + ord(letters[-1].upper()) - ord("A") + 1 if letters else 0


class _Survey:
    """Adds up the memory that calamine will take for the parts of a workbook."""

    def __init__(self) -> None:
        self.size = 0
        self._text_sizes: list[int] = []
        self._row = self._column = self._height = self._width = 0
        # The characters of the shared text or the cell being read, which may come in pieces.
        self._characters: list[str] = []
        self._open: str | None = None

    def read(self, source: IO[bytes], copy: IO[bytes]) -> None:
        self._row = self._column = self._height = self._width = 0
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = self._characters.append
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        while data := source.read(2**19):
            checkpoint()
            parser.Parse(data)
            copy.write(data)
        self._close()
        self.size += _CELL_BYTES * self._height * self._width

    def _refuse_doctype(self, *details: object) -> None:
        raise ValueError("A workbook defines no entities")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._close()
            self._open = attributes.get("t")
            self._cell(attributes.get("r"))
        elif tag == "v":
            self._characters.clear()
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag == "si":
            self._close()
            self._open = tag
        elif tag == "sst":
            self.size += _CELL_BYTES * abs(int(attributes.get("uniqueCount", 0)))

    def _cell(self, reference: str | None) -> None:
        row, self._column = self._row, self._column + 1
        if reference is not None:
            if (place := _REFERENCE.fullmatch(reference)) is None:
                raise ValueError("Not a cell's reference")
            row, self._column = int(place[2]), _column_number(place[1])
        if row < 1 or self._column < 1:
            raise ValueError("Rows and columns count from 1")
        self._height, self._width = max(self._height, row), max(self._width, self._column)
        self.size += _SPARSE_CELL_BYTES

    def _close(self) -> None:
        if self._open == "si":
            self._text_sizes.append(len("".join(self._characters).encode()))
        elif self._open == "s" and (index := "".join(self._characters).strip()):
            self.size += self._text_sizes[int(index)]
        self._open = None
        self._characters.clear()
