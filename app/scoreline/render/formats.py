"""The ways to write an answer, which are listed at the end of this file.

This file is imported at start, so each format imports its libraries only when it writes.
"""

import base64
import csv
import io
import math
import os
import re
import sys
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from scoreline import __version__
from scoreline.errors import printable
from scoreline.render.document import Case, Cell, Document, Plot, Records, Table
from scoreline.render.text import as_markdown, as_text

if TYPE_CHECKING:
    from jinja2 import Template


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


# A word so long that it must break, wherever that is, or it would push columns off the page.
_LONG_WORD = re.compile(r"\S{15}")


def _classes(table: Table, column: int, cell: Cell | str) -> str:
    names = ["words" if column in table.words else "number"]
    if isinstance(cell, Cell) and cell.tone != "plain":
        names.append(cell.tone)
    if _LONG_WORD.search(str(cell)):
        names.append("long")
    return " ".join(names)


def _file_name(plot: Plot) -> str:
    """A title may hold a user's text, of which only letters and digits are safe in the name of a file."""
    return "-".join(re.findall(r"[^\W_]+", plot.title.lower()))[:50]


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("scoreline.render"),
        autoescape=True,
        # Markup, which is what a macro returns, has been through this already.
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(classes=_classes, file_name=_file_name, version=__version__)
    return environment.get_template("report.html")


def _import_matplotlib() -> None:
    """Jupyter names a backend that matplotlib refuses on import where matplotlib-inline is absent.

    Pictures here need no backend, so the name is hidden during the import and then passed on.
    """
    if "matplotlib" not in sys.modules and (backend := os.environ.get("MPLBACKEND")):
        del os.environ["MPLBACKEND"]
        try:
            import matplotlib
        finally:
            os.environ["MPLBACKEND"] = backend
        with suppress(ValueError):
            matplotlib.rcParams["backend"] = backend


def _page(document: Document) -> bytes:
    _import_matplotlib()
    from scoreline.render.drawing import is_wide, single

    def address(plot: Plot) -> str:
        # As an image, a plot keeps its styles and ids to itself.
        return f"data:image/svg+xml;base64,{base64.b64encode(single(plot)).decode()}"

    return _template().render(document=document, address=address, is_wide=is_wide).encode()


def _picture(kind: Literal["svg", "png"], document: Document) -> bytes:
    _import_matplotlib()
    from scoreline.render.drawing import overview

    return overview(document, kind)


def _archive(document: Document) -> bytes:
    _import_matplotlib()
    from scoreline.render.drawing import single

    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for number, plot in enumerate(document.pictures, 1):
            for kind in ("png", "svg"):
                # A ZipInfo has a fixed date, so the same answer gives the same bytes.
                archive.writestr(
                    zipfile.ZipInfo(f"{number:02}-{_file_name(plot)}.{kind}"), single(plot, kind)
                )
    return out.getvalue()


# A spreadsheet runs a cell that starts with one of these signs, unless the cell is a plain number.
_FORMULA = re.compile(r"(?![+-]?[0-9]+(?:\.[0-9]+)?\Z)\s*[=+@\uff1d\uff0b\uff0d\uff20-]|[\t\r]")


def _csv(records: Records) -> bytes:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = io.StringIO()
    csv.writer(text).writerows([*map(as_text, row)] for row in (records.head, *records.rows))
    return text.getvalue().encode(errors="backslashreplace")


def _prometheus(records: Records) -> bytes:
    """Each column of numbers is a gauge, and the other columns are its labels."""
    from prometheus_client import generate_latest
    from prometheus_client.core import GaugeMetricFamily

    records = records.present or records
    gauges = {
        name: GaugeMetricFamily(f"{records.prefix}_{name}", about) for name, about in records.gauges.items()
    }
    for row in records.dictionaries():
        labels = {name: str(cell) for name, cell in row.items() if name not in gauges and cell}
        # Prometheus takes an empty label for an absent one, so the slice of missing values needs its own.
        if row.get("by") and row["value"] is None:
            labels["missing"] = "true"
        for name, gauge in gauges.items():
            gauge.add_sample(gauge.name, labels, math.nan if row[name] is None else row[name])
    return generate_latest(SimpleNamespace(collect=gauges.values))


def _junit(document: Document) -> bytes:
    suites: dict[str, list[Case]] = {}
    for case in document.cases:
        suites.setdefault(case.suite, []).append(case)
    root = Element("testsuites", _totals(document.title, document.cases))
    for name, cases in suites.items():
        suite = SubElement(root, "testsuite", _totals(name, cases))
        for case in cases:
            test = SubElement(suite, "testcase", classname=printable(name), name=printable(case.name))
            message = printable(case.message)
            if case.verdict == "pass":
                SubElement(test, "system-out").text = message
            else:
                # An inconclusive check is a failure too: build servers show a skipped test as green.
                SubElement(test, "failure", type=case.verdict, message=message).text = message
        if document.warnings:
            SubElement(suite, "system-err").text = "\n".join(map(printable, document.warnings))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'.encode()


def _totals(name: str, cases: Sequence[Case]) -> dict[str, str]:
    failures = sum(case.verdict != "pass" for case in cases)
    counts = {"tests": len(cases), "failures": failures, "errors": 0, "skipped": 0}
    return {"name": printable(name)} | {key: str(count) for key, count in counts.items()}


_ALL: list[Format] = [
    Format("csv", "text/csv", (".csv",), _csv, reads="records"),
    Format("html", "text/html", (".html", ".htm"), _page),
    Format("junit", "application/xml", (".xml",), _junit, reads="cases"),
    Format("markdown", "text/markdown", (".md", ".markdown"), as_markdown),
    Format("png", "image/png", (".png",), partial(_picture, "png")),
    Format("prometheus", "text/plain; version=0.0.4; charset=utf-8", (".prom",), _prometheus, reads="gauges"),
    Format("svg", "image/svg+xml", (".svg",), partial(_picture, "svg")),
    Format("text", "text/plain", (".txt",), as_text),
    Format("zip", "application/zip", (".zip",), _archive),
]
FORMATS = {each.name: each for each in _ALL}
