"""The ways to write a document. Each `Format` that a file in this folder defines is found without a list.

All of these files are imported at start, so each imports its libraries only when it writes.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from scoreline.render.document import Document


@dataclass(frozen=True)
class Format:
    # As in --format, ?format= and Answer.render.
    name: str
    media_type: str
    endings: tuple[str, ...]
    write: Callable[[Document], bytes]
    # It writes only a document's cases, so it suits only an operation that has some.
    needs_cases: bool = False


def find_formats() -> dict[str, Format]:
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    found = [each for module in modules for each in vars(module).values() if isinstance(each, Format)]
    return {each.name: each for each in sorted(found, key=lambda each: each.name)}
