"""A document's sentences and plots as one picture that scales."""

from scoreline.render.document import Document
from scoreline.render.formats import Format


def write(document: Document) -> bytes:
    from scoreline.render.drawing.figures import overview

    return overview(document, "svg")


FORMAT = Format("image/svg+xml", (".svg",), write)
