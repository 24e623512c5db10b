"""The standard library's CSV reader, with room for long cells."""

import importlib.util
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING

from scoreline.readers.tables.text import LONGEST_LINE

if TYPE_CHECKING:
    from _csv import Reader


def _own_csv() -> ModuleType:
    """The limit on a cell's length belongs to the module. A second instance leaves the caller's as it is."""
    spec = importlib.util.find_spec("_csv")
    if spec is None or spec.loader is None:
        raise ImportError("This Python has no _csv module")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_LINE)
    return module


_csv = _own_csv()
CsvError: type[Exception] = _csv.Error


def records(lines: Iterable[str], delimiter: str, strict: bool = False) -> "Reader":
    reader: Reader = _csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return reader
