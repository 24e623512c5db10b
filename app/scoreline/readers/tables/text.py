"""Turns a file's bytes into blocks of whole UTF-8 lines, whatever its encoding and its line endings."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from typing import IO

from scoreline.readers.json_reader import count
from scoreline.readers.tables.table import CURL_HINT, Hints, file_error

BLOCK_BYTES = 2**21
LONGEST_LINE = 2**24
# A table has too few words to tell one code page from another. Left to choose among them all, detectors
# misread half of the Windows-1252 tables in the tests, so any other code page must be named.
_UNICODE = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"
_ENCODINGS = *_UNICODE, "cp1252"
_NAME_IT = "Save it as UTF-8, or name its `encoding`."


def _encoding_of(data: bytes, hints: Hints) -> str:
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf"):
        message = (
            f"A file is not in Unicode, and was read as {encoding} (cp1252). "
            "If it was saved in another encoding, its letters are misread: name that in `encoding`."
        )
        hints.warnings.append({"code": "encoding_assumed", "message": message})
    return encoding


def as_utf8(stream: IO[bytes], hints: Hints) -> Iterator[bytes]:
    """The stream in pieces, as UTF-8.

    A stream cannot be read twice, and ASCII is the same in UTF-8 and Windows-1252. So the encoding is
    chosen on the first piece that holds anything else.
    """
    pieces, line = iter(lambda: stream.read(BLOCK_BYTES), b""), 1
    for first in pieces:
        if hints.encoding or not first.isascii() or b"\0" in first:
            break
        yield first
        line += count(first, b"\n")
    else:
        return
    # The next piece completes a character that the first one may end in.
    first += next(pieces, b"")
    encoding = hints.encoding or _encoding_of(first, hints)
    decoder = codecs.getincrementaldecoder(encoding)()
    for piece in chain([first], pieces, [b""]):
        try:
            text = decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            line += piece.count(b"\n", 0, getattr(error, "start", 0))
            raise file_error(f"this is not valid {codecs.lookup(encoding).name}. {_NAME_IT}", line) from None
        yield text
        line += count(text, b"\n")


class TextLines:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        # The number of the next line to be handed out.
        self.line = 1
        self._rest = b""
        self._ready = io.BytesIO()

    def peek(self) -> bytes:
        """The next block, without using it up."""
        if not (block := self._ready.read()):
            block = self._next_block()
        self._ready = io.BytesIO(block)
        return block

    def block(self) -> bytes:
        """Whole lines; empty at the end of the file."""
        block = self._ready.read() or self._next_block()
        self.line += count(block, b"\n") + (block[-1:] not in (b"", b"\n"))
        return block

    def readline(self) -> str:
        if not (line := self._ready.readline()):
            self.peek()
            line = self._ready.readline()
        self.line += bool(line)
        return line.decode()

    def _next_block(self) -> bytes:
        data = self._rest
        for piece in self._pieces:
            data += piece
            # A final \r may be half of \r\n.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            if end and len(data) >= BLOCK_BYTES // 2:
                data, self._rest = data[:end], data[end:]
                break
            if len(data) > LONGEST_LINE:
                raise file_error(f"this line is over {LONGEST_LINE} bytes long. {CURL_HINT}", self.line)
        else:
            self._rest = b""
            # Old DOS tools close a file with Ctrl-Z.
            data = data.removesuffix(b"\x1a")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (nul := data.find(b"\0")) >= 0:
            raise file_error(f"this is not text. {_NAME_IT}", self.line + data.count(b"\n", 0, nul))
        if data.isascii():
            return data
        # Files joined with `cat` each bring their byte-order mark.
        return data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
