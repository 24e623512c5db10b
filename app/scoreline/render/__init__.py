"""An answer as JSON, or a report as text, a page or a picture."""

from typing import Any

import orjson

MEDIA_TYPES = {
    "json": "application/json",
    "text": "text/plain",
    "html": "text/html",
    "svg": "image/svg+xml",
    "png": "image/png",
}


def render(answer: Any, written_as: str) -> bytes:
    if written_as == "json":
        return orjson.dumps(answer)
    # Imported here, so that JSON callers never load matplotlib or Jinja.
    if written_as == "text":
        from scoreline.render.text import render_text

        return render_text(answer).encode()
    if written_as == "html":
        from scoreline.render.html import render_html

        return render_html(answer).encode()
    from scoreline.render.figures import render_overview

    return render_overview(answer, written_as)
