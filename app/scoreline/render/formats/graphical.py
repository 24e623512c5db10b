"""The formats that hold plots: a self-contained HTML page, one picture, or a file for each plot."""

import base64
import io
import re
import zipfile
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

from scoreline import __version__
from scoreline.errors import printable
from scoreline.render.document import Cell, Document, Table
from scoreline.render.formats import Format
from scoreline.render.plots import Plot

if TYPE_CHECKING:
    from jinja2 import Template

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


def _page(document: Document) -> bytes:
    from scoreline.render.drawing.figures import single
    from scoreline.render.drawing.layout import is_wide

    def address(plot: Plot) -> str:
        # As an image, a plot keeps its styles and ids to itself.
        return f"data:image/svg+xml;base64,{base64.b64encode(single(plot)).decode()}"

    return _template().render(document=document, address=address, is_wide=is_wide).encode()


def _picture(kind: Literal["svg", "png"], document: Document) -> bytes:
    from scoreline.render.drawing.figures import overview

    return overview(document, kind)


def _archive(document: Document) -> bytes:
    from scoreline.render.drawing.figures import single

    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for number, plot in enumerate(document.pictures, 1):
            for kind in ("png", "svg"):
                # A ZipInfo has a fixed date, so the same answer gives the same bytes.
                archive.writestr(
                    zipfile.ZipInfo(f"{number:02}-{_file_name(plot)}.{kind}"), single(plot, kind)
                )
    return out.getvalue()


ZIP = Format("zip", "application/zip", (".zip",), _archive)
HTML = Format("html", "text/html", (".html", ".htm"), _page)
SVG = Format("svg", "image/svg+xml", (".svg",), partial(_picture, "svg"))
PNG = Format("png", "image/png", (".png",), partial(_picture, "png"))
