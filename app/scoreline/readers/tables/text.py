"""Text in any common encoding and line ending, as blocks of whole UTF-8 lines."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np

from scoreline.core.progress import checkpoint
from scoreline.readers.tables.table import CURL_HINT, file_error

BLOCK_BYTES = 2**21
LONGEST_LINE = 2**24
# The encodings to choose from, and how many bytes charset-normalizer judges. It expects prose: given more, it
# takes some tables in valid UTF-8 for Windows-1252. A line end holds a NUL in UTF-16 and UTF-32 alone.
_WITH_NUL = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"], 40
_WITHOUT_NUL = ["utf_8", "cp1252"], 1
_NAME_IT = "Save it as UTF-8, or name its `encoding`."


def _encoding_of(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # A stray NUL, in fewer than half of the lines, is a fault to locate and no sign of an encoding.
    candidates, judged = _WITH_NUL if 2 * data.count(b"\0") > data.count(b"\n") else _WITHOUT_NUL
    match = from_bytes(
        data, 1, judged, threshold=float("inf"), cp_isolation=candidates, preemptive_behaviour=False
    ).best()
    if match is None:
        raise file_error(f"The file is not text in UTF-8, UTF-16, UTF-32 or Windows-1252. {_NAME_IT}")
    return match.encoding


def _lines_in(data: bytes) -> int:
    # Several times faster than `bytes.count`.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _read(stream: IO[bytes]) -> bytes:
    """Ends between two characters, since half of one would rule out its encoding."""
    checkpoint()
    data, ending = stream.read(BLOCK_BYTES // 4 * 4), bytearray()
    while not (ending or data)[-2:].isascii() and len(ending) < BLOCK_BYTES and (more := stream.read(4)):
        ending += more
    return data + ending


def as_utf8(stream: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    """The stream in pieces. Plain ASCII shows no encoding, so the first piece with more than that decides."""
    data, line = _read(stream), 1
    while encoding is None and data.isascii() and b"\0" not in data:
        if not data:
            return
        yield data
        data, line = _read(stream), line + _lines_in(data)
    encoding = encoding or _encoding_of(data)
    decoder = codecs.getincrementaldecoder(encoding)()
    for piece in chain([data], iter(lambda: _read(stream), b""), [b""]):
        try:
            text = decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            line += piece.count(b"\n", 0, getattr(error, "start", 0))
            raise file_error(f"this is not valid {codecs.lookup(encoding).name}. {_NAME_IT}", line) from None
        yield text
        line += _lines_in(text)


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
        self.line += _lines_in(block) + (block[-1:] not in (b"", b"\n"))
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
