"""The ways to write an answer. Each `Format` that a file in this folder defines is found without a list.

All of these files are imported at start, so each imports its libraries only when it writes.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Format:
    # As in --format, ?format= and Answer.render.
    name: str
    media_type: str
    endings: tuple[str, ...]
    write: Callable[[Any], bytes]
    # What it writes: an answer's `Document`; only the test cases of that; the answer's `Records`; or records
    # that name their gauges. An operation offers the formats for which it has these.
    reads: Literal["document", "cases", "records", "gauges"] = "document"


def find_formats() -> dict[str, Format]:
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    found = [each for module in modules for each in vars(module).values() if isinstance(each, Format)]
    return {each.name: each for each in sorted(found, key=lambda each: each.name)}
