"""The formats that hold plots: one HTML page that needs no other file, or one SVG or PNG picture."""

import base64
import re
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
    environment.globals.update(classes=_classes, version=__version__)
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


HTML = Format("html", "text/html", (".html", ".htm"), _page)
SVG = Format("svg", "image/svg+xml", (".svg",), partial(_picture, "svg"))
PNG = Format("png", "image/png", (".png",), partial(_picture, "png"))
