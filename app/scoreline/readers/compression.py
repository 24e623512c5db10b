"""gzip, unpacked no further than the limit."""

import gzip
import io
import zlib

from scoreline.errors import InputError
from scoreline.settings import Limits

GZIP_MAGIC = b"\x1f\x8b"


def gunzip(data: bytes, limits: Limits) -> bytes:
    # The first pass only counts, so a bomb is refused without the memory being taken.
    size = 0
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            blocks: list[bytes] | None = []
            while block := stream.read(2**20):
                size += len(block)
                limits.check("max_decompressed_bytes", size, (), "Score it in pieces.")
                # Ordinary data packs less than 30 to 1, and is kept to save the second pass.
                if blocks is not None and size <= 30 * len(data):
                    blocks.append(block)
                else:
                    blocks = None
            stream.seek(0)
            return stream.read(size) if blocks is None else b"".join(blocks)
    except (OSError, EOFError, zlib.error):
        message = "The body is not valid gzip: it is cut short, damaged, or not compressed at all."
        raise InputError((), message, "gzip_invalid") from None
