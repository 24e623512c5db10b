"""The answer that lists a file's columns."""

from scoreline.schemas.reports import Described


class FileColumn(Described):
    name: str
    """As in the header."""
    values: list[str]
    """Some distinct values from the start of the file, named as labels are."""


class FileColumns(Described):
    columns: list[FileColumn]
    """The named columns, in the file's order."""
