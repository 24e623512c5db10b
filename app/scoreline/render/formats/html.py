"""A document as one page that needs no other file."""

import base64
from functools import cache
from typing import TYPE_CHECKING

from scoreline import __version__
from scoreline.errors import printable
from scoreline.render.document import Document
from scoreline.render.formats import Format
from scoreline.render.plots import Plot

if TYPE_CHECKING:
    from jinja2 import Template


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
    return environment.get_template("report.html")


def write(document: Document) -> bytes:
    from scoreline.render.drawing.figures import single
    from scoreline.render.drawing.layout import is_wide

    def address(plot: Plot) -> str:
        # As an image, a plot keeps its styles and ids to itself.
        return f"data:image/svg+xml;base64,{base64.b64encode(single(plot)).decode()}"

    page = _template().render(document=document, address=address, is_wide=is_wide, version=__version__)
    return page.encode()


FORMAT = Format("text/html", (".html", ".htm"), write)
