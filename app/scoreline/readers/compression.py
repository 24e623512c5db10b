"""gzip, unpacked no further than the limit."""

import gzip
import io
import zlib

from scoreline.core.progress import checkpoint, reserve, reserved
from scoreline.errors import InputError
from scoreline.settings import Limits

GZIP_MAGIC = b"\x1f\x8b"


class _Watched(io.BytesIO):
    """Millions of empty members take long and yield nothing, so the checkpoint is on the packed side."""

    def read(self, size: int | None = -1, /) -> bytes:
        checkpoint()
        return super().read(size)


def gunzip(data: bytes, limits: Limits) -> bytes:
    blocks, size = [], 0
    try:
        with gzip.GzipFile(fileobj=_Watched(data)) as stream:
            while block := stream.read(2**20):
                reserve(len(block))
                blocks.append(block)
                size += len(block)
                limits.check("max_decompressed_bytes", size, (), "Score it in pieces.")
    except (OSError, EOFError, zlib.error):
        message = "The body is not valid gzip: it is cut short, damaged, or not compressed at all."
        raise InputError((), message, "gzip_invalid") from None
    # A buffer that grew in place would be copied too, but at a moment that no grant foresees.
    with reserved(size):
        return b"".join(blocks)
