"""A file's columns with a few of their values, for choosing among them."""

from typing import Any

from scoreline.readers.inputs import Input
from scoreline.readers.tables.arrow_types import unmixed
from scoreline.readers.tables.cell_types import as_label
from scoreline.readers.tables.table import Hints, Table
from scoreline.schemas.files import FileColumn, FileColumns
from scoreline.schemas.labels import group_name
from scoreline.schemas.specs import ReadingOptions
from scoreline.settings import Limits

_ROWS, _VALUES = 5000, 12


def list_columns(upload: Input, options: ReadingOptions, limits: Limits) -> FileColumns:
    with upload.open(Hints(["y_true"], options.encoding, options.sheet, rows=options.rows), limits) as table:
        return {"columns": _preview(table, limits)}


def _preview(table: Table, limits: Limits) -> list[FileColumn]:
    limits.check("max_classes", len(table.names) // 4, (), "The file has too many columns to list.")
    first = {name: index for index, name in reversed(list(enumerate(table.names))) if name}
    chosen = sorted(first.values())
    block = next(table.blocks(chosen), None) if chosen else None
    rows = max(_VALUES, min(_ROWS, 200_000 // max(len(chosen), 1)))
    return [
        {
            # A key in JSON Lines may hold half a surrogate pair, which UTF-8 cannot.
            "name": table.names[index].encode(errors="backslashreplace").decode(),
            "values": _values(unmixed(block.cells[index][:rows]), limits) if block else [],
        }
        for index in chosen
    ]


def _values(cells: Any, limits: Limits) -> list[str]:
    names: dict[str, None] = {}
    for cell in cells:
        try:
            value = as_label(cell.as_py() if hasattr(cell, "as_py") else cell)
            name = group_name(value)
        except (ValueError, OverflowError):
            continue
        if name is None:
            continue
        if len(name) > limits.max_label_length or len(names) == _VALUES:
            break
        names[name] = None
    return list(names)
