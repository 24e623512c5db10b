"""Text in any common encoding and line ending, as blocks of whole UTF-8 lines."""

import codecs
import io
from typing import IO

from scoreline.readers.tables.table import CURL_HINT, file_error

BLOCK_BYTES = 2**21
_LONGEST_LINE = 2**24
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class TextLines:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        # The number of the next line to be handed out.
        self.line = 1
        # Unknown until a byte outside ASCII shows it.
        self._encoding: str | None = None
        self._wide: codecs.IncrementalDecoder | None = None
        self._rest, self._ended = b"", False
        self._ready = io.BytesIO()
        self._start = self._read_mark(stream.read(4))

    def _read_mark(self, start: bytes) -> bytes:
        mark = next((mark for mark in _MARKS if start.startswith(mark)), b"")
        self._encoding = _MARKS.get(mark)
        if not mark and len(start) == 4 and start.count(0) == 2:
            self._encoding = "utf-16-le" if start[0] else "utf-16-be"
        if self._encoding not in (None, "utf-8"):
            self._wide = codecs.getincrementaldecoder(self._encoding or "")()
            self._encoding = "utf-8"
        return start[len(mark) :]

    def peek(self) -> bytes:
        """The next block, without using it up."""
        if not (block := self._ready.read()):
            block = self._next_block()
        self._ready = io.BytesIO(block)
        return block

    def block(self) -> bytes:
        """Whole lines; empty at the end of the file."""
        block = self._ready.read() or self._next_block()
        self.line += block.count(b"\n") + (block[-1:] not in (b"", b"\n"))
        return block

    def readline(self) -> str:
        if not (line := self._ready.readline()):
            self.peek()
            line = self._ready.readline()
        self.line += bool(line)
        return line.decode()

    def _next_block(self) -> bytes:
        data = self._rest
        while not self._ended:
            data += self._read()
            # A final \r may be half of \r\n.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            if end and not self._ended:
                data, self._rest = data[:end], data[end:]
                break
            if len(data) > _LONGEST_LINE and not end:
                raise file_error(f"this line is over {_LONGEST_LINE} bytes long. {CURL_HINT}", self.line)
        else:
            self._rest = b""
            # Old DOS tools close a file with Ctrl-Z.
            data = data.removesuffix(b"\x1a")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return self._to_utf8(data)

    def _read(self) -> bytes:
        fresh = self._stream.read(BLOCK_BYTES)
        data, self._start, self._ended = self._start + fresh, b"", len(fresh) < BLOCK_BYTES
        try:
            return data if self._wide is None else self._wide.decode(data, self._ended).encode()
        except UnicodeError:
            raise file_error("The file starts as UTF-16 or UTF-32, but is cut short or damaged.") from None

    def _to_utf8(self, data: bytes) -> bytes:
        if (nul := data.find(b"\0")) >= 0:
            message = "this is not text. Give CSV, TSV, JSON Lines or Parquet."
            raise file_error(message, self.line + data.count(b"\n", 0, nul))
        if data.isascii():
            return data
        # Accented letters in Windows-1252 almost never form valid UTF-8, so the two can be told apart.
        readable = data.decode(errors="ignore")
        seen = "cp1252" if readable.isascii() else "utf-8"
        self._encoding = self._encoding or seen
        try:
            if self._encoding == "utf-8":
                data.decode()
                # Files joined with `cat` each bring their byte-order mark.
                return data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
            if seen == "cp1252":
                return data.decode("cp1252").encode()
            line = self.line + next(i for i, text in enumerate(readable.split("\n")) if not text.isascii())
        except UnicodeDecodeError as error:
            line = self.line + data.count(b"\n", 0, error.start)
        raise file_error("the file is neither all UTF-8 nor all Windows-1252. Save it as UTF-8.", line)
