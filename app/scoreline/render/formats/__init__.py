"""A file for each way to write a document. Its `FORMAT` is found by the file's name.

All of them are imported at start, so each imports its libraries only when it writes.
"""

from collections.abc import Callable
from dataclasses import dataclass

from scoreline.render.document import Document


@dataclass(frozen=True)
class Format:
    media_type: str
    endings: tuple[str, ...]
    write: Callable[[Document], bytes]
    # It writes only a document's cases, so it suits only an operation that has some.
    needs_cases: bool = False
