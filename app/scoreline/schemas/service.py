"""Answers that belong to no operation: errors, probes, the catalog and a file's columns."""

from scoreline.schemas.reports import Described


class ErrorDetail(Described):
    loc: list[str | int]
    """The way to the cause, such as ["body", "y_score", 3]."""
    msg: str
    """What is wrong, and how to fix it."""
    type: str
    """A code for the kind of error."""


class Error(Described):
    detail: list[ErrorDetail]
    """The first few problems found."""


class Health(Described):
    status: str
    """`ok`, or `draining` from /readyz once the server has been told to stop."""
    version: str
    """The release of Scoreline."""


class UndefinedReason(Described):
    code: str
    """As it appears in a report's `undefined`."""
    meaning: str
    """When it applies."""


class CatalogEntry(Described):
    name: str
    """The metric's key in a report."""
    title: str
    """Its name for a reader."""
    description: str
    """What it tells."""
    formula: str
    """How it is computed."""
    tasks: list[str]
    """The tasks whose reports have it. Binary metrics also appear for each class."""
    needs: str
    """`matrix` (any request), `ranking` (scores) or `probabilities`."""
    direction: str
    """Which way is better: `higher`, `lower` or `neutral`."""
    min: float
    """Its lowest value."""
    max: float | None
    """Its highest value; null if there is none."""
    interval: str | None
    """The method of its interval in a default report; `bootstrap` if only that gives it one; else null."""
    undefined: list[UndefinedReason]
    """Why it can be null."""


class Catalog(Described):
    metrics: list[CatalogEntry]
    """Every metric."""


class FileColumn(Described):
    name: str
    """As in the header."""
    values: list[str]
    """Some distinct values from the start of the file, named as labels are."""


class FileColumns(Described):
    columns: list[FileColumn]
    """The named columns, in the file's order."""
