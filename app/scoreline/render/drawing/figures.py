"""One plot as a picture, or a whole document."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from scoreline.core.progress import checkpoint, reserved
from scoreline.render.document import Document
from scoreline.render.drawing import panels
from scoreline.render.drawing.layout import NAME_SIZE, PADDING, WIDTH, is_wide, layout_of
from scoreline.render.drawing.lettering import LETTER, Lettering
from scoreline.render.plots import Plot

Kind = Literal["svg", "png"]
# Its text, its size in points, and its colour.
_Line = tuple[str, float, str]

_STYLE = {
    # A label such as "$5 to $10" is text, not a formula.
    "text.parse_math": False,
    # Real text in SVG, so that it can be searched and any script shows.
    "svg.fonttype": "none",
    # Fixed ids: the same answer gives the same bytes.
    "svg.hashsalt": "scoreline",
    # Hinted text is wider than it measures.
    "text.hinting": "no_hinting",
    "font.size": 9.5,
    "xtick.labelsize": NAME_SIZE,
    "ytick.labelsize": NAME_SIZE,
    "legend.fontsize": NAME_SIZE,
    "legend.frameon": False,
    "legend.labelspacing": 0.3,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#ececec",
}
_DPI = 110
# Inches from line to line, for each point of size.
_LEADING = 1.5 / 72
# An overview with more would take seconds to draw, and be too tall to read.
_MOST_PLOTS = 12
# An upper bound for the tallest overview, with the copies that resampling a heatmap makes.
_MEMORY = 100 * 2**20
# matplotlib's settings and fonts are global.
_LOCK = threading.Lock()


class _StoppableText(Text):
    """Saving a figure is one call, and hundreds of lines take seconds to draw."""

    def draw(self, renderer: RendererBase) -> None:
        checkpoint()
        super().draw(renderer)


@contextmanager
def _drawing() -> Iterator[None]:
    """The caller's settings neither change the picture nor are changed by it."""
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # These warnings quote the user's characters, which would end up in the log.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
        yield


def _save(figure: Figure, kind: Kind) -> bytes:
    out = io.BytesIO()
    metadata = {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
    figure.savefig(out, format=kind, dpi=_DPI, metadata=metadata)
    return out.getvalue()


def single(plot: Plot) -> bytes:
    """As SVG."""
    checkpoint()
    with reserved(_MEMORY if is_wide(plot) else 0), _drawing():
        layout = layout_of(plot, Lettering(own_font=False))
        figure = Figure((layout.width, layout.height))
        panels.draw(plot, layout, figure)
        return _save(figure, "svg")


def overview(document: Document, kind: Kind) -> bytes:
    """The sentences, and under them the plots, two abreast."""
    lettering, plots = Lettering(own_font=kind == "png"), document.pictures
    notes = [*document.notes]
    if len(plots) > _MOST_PLOTS:
        notes.append(f"These are {_MOST_PLOTS} of {len(plots)} plots. The HTML format has them all.")
    with reserved(_MEMORY), _drawing():
        opening = [
            *_lines(lettering, [document.title], 10, "plain"),
            *_lines(lettering, [document.headline], 13, None if document.tone == "plain" else document.tone),
            *_lines(lettering, document.sentences, 11),
            *_lines(lettering, [f"Warning: {warning}" for warning in document.warnings], 9.5, "unsure"),
        ]
        closing = _lines(lettering, [" ".join(notes)], 8.5, "plain")
        placed, left, top = [], 0.0, _height(opening)
        bottom = top
        for plot in plots[:_MOST_PLOTS]:
            layout = layout_of(plot, lettering)
            if left + layout.width > 2 * WIDTH:
                left, top = 0, bottom
            placed.append((plot, layout, left, top))
            left, bottom = left + layout.width, max(bottom, top + layout.height)
        figure = Figure((2 * WIDTH, bottom + _height(closing)))
        _write(figure, opening, 0)
        _write(figure, closing, bottom)
        for plot, layout, left, top in placed:
            checkpoint()
            panels.draw(plot, layout, figure, left, top)
        return _save(figure, kind)


def _lines(lettering: Lettering, texts: Sequence[str], size: float, tone: str | None = None) -> list[_Line]:
    width = int(2 * (WIDTH - PADDING) * 72 / (LETTER * size))
    colour = "black" if tone is None else panels.MEANINGS[tone]
    return [(line, size, colour) for text in texts for line in lettering.lines(text, width)]


def _height(lines: Sequence[_Line]) -> float:
    return 2 * PADDING + _LEADING * sum(size for _, size, _ in lines)


def _write(figure: Figure, lines: Sequence[_Line], top: float) -> None:
    width, height = figure.get_size_inches()
    for text, size, colour in lines:
        place = PADDING / width, 1 - (top + PADDING) / height
        figure.add_artist(_StoppableText(*place, text, va="top", size=size, color=colour))
        top += _LEADING * size
