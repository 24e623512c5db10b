"""Reading a file without scoring it."""

from scoreline.readers.arrow_types import to_values
from scoreline.readers.inputs import open_bytes
from scoreline.readers.table import Hints
from scoreline.settings import Limits

LIMITS = Limits()


def columns_of(file, expected=("y_true",), limits=LIMITS, lines=False, **hints):
    """The cells of every named column, as Python values."""
    table = open_bytes(file.encode() if isinstance(file, str) else file, Hints(expected, **hints), limits)
    chosen = [index for index, name in enumerate(table.names) if name]
    found, numbers = {index: [] for index in chosen}, []
    for block in table.blocks(chosen) if chosen else ():
        numbers += block.lines
        for index, cells in block.cells.items():
            found[index] += to_values(cells)
    columns = {table.names[index]: cells for index, cells in found.items()}
    return (columns, numbers) if lines else columns
