"""Compressed data, recognised by its first bytes and unpacked by pyarrow."""

import io
import re
from typing import IO, Any

from scoreline.errors import InputError
from scoreline.settings import Limits

# Enough bytes to recognise any format.
MAGIC_BYTES = 10
GZIP_MAGIC = b"\x1f\x8b"
# The groups have pyarrow's names. A zstd file may start with a frame that readers skip, as pzstd writes.
_CODECS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<lz4>\x04\x22M\x18)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[P-_]\*M\x18)"
)
# Workbooks, Parquet files, Arrow files and Arrow streams compress their own contents.
_PACKED_TABLES = (b"PK\x03\x04", b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")


def codec_of(start: bytes) -> str | None:
    found = _CODECS.match(start)
    return found.lastgroup if found else None


def may_expand(data: bytes) -> bool:
    """Whether these bytes may hold far more than their length suggests."""
    return codec_of(data) is not None or data.startswith(_PACKED_TABLES)


class _Unpacked(io.RawIOBase):
    """Reports a fault in the compressed data as bad input."""

    def __init__(self, source: IO[bytes], codec: str) -> None:
        # Imported here, so that a plain JSON request does not wait for it.
        import pyarrow as pa

        self._stream, self._codec = pa.input_stream(source, compression=codec), codec

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except OSError:
            message = f"This is not valid {self._codec}: it is cut short, damaged, or not compressed at all."
            raise InputError(
                (), message, "gzip_invalid" if self._codec == "gzip" else "file_invalid"
            ) from None


def unpacking(source: IO[bytes], codec: str) -> io.BufferedReader:
    """A stream of the unpacked bytes, for data that may be larger than memory."""
    return io.BufferedReader(_Unpacked(source, codec))


def decompress(data: bytes, limits: Limits, codec: str | None = None) -> bytes:
    """Unpacks no further than the limit. Without a `codec`, data that is not compressed stays as it is."""
    if (codec := codec or codec_of(data)) is None:
        return data
    stream, unpacked = unpacking(io.BytesIO(data), codec), io.BytesIO()
    while block := stream.read(2**20):
        unpacked.write(block)
        limits.check("max_decompressed_bytes", unpacked.tell(), (), "Score it in pieces.")
    return unpacked.getvalue()


def gunzip(data: bytes, limits: Limits) -> bytes:
    """For a body that is declared to be gzip."""
    return decompress(data, limits, "gzip")
