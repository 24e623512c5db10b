"""A document's sentences and plots as one image, for where SVG does not show."""

from scoreline.render.document import Document
from scoreline.render.formats import Format


def write(document: Document) -> bytes:
    from scoreline.render.drawing.figures import overview

    return overview(document, "png")


FORMAT = Format("image/png", (".png",), write)
