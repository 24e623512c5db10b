"""Draws one plot, or a whole document, as an SVG or PNG picture."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from scoreline.render.document import Document
from scoreline.render.drawing.layout import (
    ALLOWED,
    LETTER,
    NAME_SIZE,
    PADDING,
    TITLE_SIZE,
    WIDTH,
    Layout,
    Lettering,
    layout_of,
)
from scoreline.render.plots import PALETTE_SIZE, Colour, Curves, Guide, Heatmap, Intervals, Plot

Kind = Literal["svg", "png"]
# A line of text, its size in points, and its colour.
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
# matplotlib's settings and fonts are global.
_LOCK = threading.Lock()
# Okabe and Ito's colours, which stay apart under every common colour blindness. Dashes differ too.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.")
MEANINGS = {"good": "#1a7f37", "bad": "#c0362c", "unsure": "#9a6700", "plain": "#57606a", "faint": "#b6bcc2"}
_MARKERS: dict[Colour, str] = {"bad": "X", "unsure": "D"}
_PALE_GREEN = "#dcf1e1"
# Scores and limits may be any float, but an axis whose length is near the largest one overflows.
_FAR = 1e300
# No picture is wider than this.
_MOST_PIXELS = 1200

Legend = list[tuple[Artist, str]]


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


def single(plot: Plot, kind: Kind = "svg") -> bytes:
    with _drawing():
        layout = layout_of(plot, Lettering(own_font=kind == "png"))
        figure = Figure((layout.width, layout.height))
        _draw(plot, layout, figure)
        return _save(figure, kind)


def overview(document: Document, kind: Kind) -> bytes:
    """The sentences, and under them the plots, two abreast."""
    lettering, plots = Lettering(own_font=kind == "png"), document.pictures
    notes = [*document.notes]
    if len(plots) > _MOST_PLOTS:
        notes.append(f"These are {_MOST_PLOTS} of {len(plots)} plots. The HTML format has them all.")
    with _drawing():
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
            _draw(plot, layout, figure, left, top)
        return _save(figure, kind)


def _lines(lettering: Lettering, texts: Sequence[str], size: float, tone: str | None = None) -> list[_Line]:
    width = int(2 * (WIDTH - PADDING) * 72 / (LETTER * size))
    colour = "black" if tone is None else MEANINGS[tone]
    return [(line, size, colour) for text in texts for line in lettering.lines(text, width)]


def _height(lines: Sequence[_Line]) -> float:
    return 2 * PADDING + _LEADING * sum(size for _, size, _ in lines)


def _write(figure: Figure, lines: Sequence[_Line], top: float) -> None:
    width, height = figure.get_size_inches()
    for text, size, colour in lines:
        place = PADDING / width, 1 - (top + PADDING) / height
        figure.add_artist(Text(*place, text, va="top", size=size, color=colour))
        top += _LEADING * size


def _draw(plot: Plot, layout: Layout, figure: Figure, left: float = 0, top: float = 0) -> None:
    """Draws a plot whose top left corner is `left` and `top` inches from that of the figure."""
    width, height = figure.get_size_inches()

    def place(x: float, y: float) -> tuple[float, float]:
        return (left + x) / width, 1 - (top + y) / height

    figure.text(*place(PADDING, PADDING), layout.title, va="top", size=TITLE_SIZE, weight="bold")
    size = (layout.width - layout.left - layout.right) / width, layout.body / height
    axes = figure.add_axes((*place(layout.left, layout.above + layout.body), *size))
    axes.set_xlabel(layout.x_label)
    if isinstance(plot, Heatmap):
        _heatmap(axes, plot, layout)
        return
    drawn = _curves(axes, plot, layout) if isinstance(plot, Curves) else _intervals(axes, plot, layout)
    drawn += [(_guide(axes, guide), guide.name) for guide in plot.guides]
    # Names are passed outright, since matplotlib leaves out a line whose own label starts with "_".
    if named := {layout.legend[name]: artist for artist, name in drawn if name}:
        corner = place(PADDING, layout.legend_top)
        figure.legend(named.values(), named, loc="upper left", bbox_to_anchor=corner, borderaxespad=0)


def _near(value: float) -> float:
    return min(max(value, -_FAR), _FAR)


def _colour(colour: Colour) -> str:
    return _PALETTE[colour % PALETTE_SIZE] if isinstance(colour, int) else MEANINGS[colour]


def _guide(axes: Axes, guide: Guide) -> Artist:
    if guide.x is not None:
        line = axes.axvline(_near(guide.x))
    elif guide.y is not None:
        line = axes.axhline(_near(guide.y))
    else:
        [line] = axes.plot([0, 1], [0, 1])
    line.set(color=_colour(guide.colour), linestyle=":", linewidth=1.2, zorder=1.9)
    return line


def _heatmap(axes: Axes, plot: Heatmap, layout: Layout) -> None:
    rows, columns = plot.proportions.shape
    # matplotlib copies an image several times, and then shows only one cell for each pixel.
    step = 1 + min(rows, columns) // _MOST_PIXELS
    axes.imshow(
        plot.proportions[::step, ::step],
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
    )
    axes.set_ylabel(plot.y_label)
    axes.spines[:].set_visible(True)
    size = 10 if len(plot.columns) <= 4 and len(plot.rows) <= 6 else 8 if len(plot.columns) <= 20 else 7
    if layout.rows:
        axes.set_yticks(range(len(layout.rows)), layout.rows)
        axes.set_xticks(range(len(layout.columns)), layout.columns)
    if layout.slanted:
        for name in axes.get_xticklabels():
            name.set(rotation=45, ha="right", rotation_mode="anchor")
    for y, row in enumerate(plot.texts):
        for x, lines in enumerate(row):
            if lines:
                ink = "white" if plot.proportions[y, x] > 0.6 else "black"
                axes.text(x, y, "\n".join(lines), ha="center", va="center", size=size, color=ink)


def _curves(axes: Axes, plot: Curves, layout: Layout) -> Legend:
    legend: Legend = []
    for series in plot.series:
        colour = _colour(series.colour)
        [line] = axes.plot(*np.clip(np.reshape(series.points, (-1, 2)), -_FAR, _FAR).T, color=colour)
        if series.style == "dots":
            line.set(linestyle="", marker="o", markersize=7, markeredgecolor="white", zorder=3)
        elif series.style == "joined dots":
            line.set(linewidth=1, marker="o", markersize=4 if len(series.points) <= 60 else 1.5)
        elif isinstance(series.colour, int):
            line.set(linestyle=_DASHES[series.colour % len(_DASHES)])
        else:
            line.set(linewidth=0.7, zorder=1.8)
        if series.style == "steps":
            line.set_drawstyle("steps-pre")
        if series.bars:
            axes.vlines(*np.transpose(series.bars), color=colour, linewidth=1.2, alpha=0.45)
        legend.append((line, series.name))
    for span, limit in ((plot.x_range, axes.set_xlim), (plot.y_range, axes.set_ylim)):
        if span:
            margin = 0.02 * (span[1] - span[0])
            limit(span[0] - margin, span[1] + margin)
    if plot.x_ticks:
        axes.set_xticks([x for x, _ in plot.x_ticks], layout.columns)
    axes.set_ylabel(plot.y_label)
    axes.grid()
    return legend


def _intervals(axes: Axes, plot: Intervals, layout: Layout) -> Legend:
    for y, bar in enumerate(plot.bars):
        colour = _colour(bar.colour)
        if bar.interval:
            axes.plot(bar.interval, [y, y], color=colour, linewidth=2, solid_capstyle="butt")
        axes.plot(bar.value, y, marker=_MARKERS.get(bar.colour, "o"), color=colour, markersize=6)
        for limit in bar.limits:
            if limit is not None:
                axes.plot([_near(limit)] * 2, [y - 0.45, y + 0.45], color="black", linewidth=1)
    axes.set_yticks(range(len(plot.bars)), layout.rows)
    axes.set_ylim(len(plot.bars) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    limited = [(y, bar.limits) for y, bar in enumerate(plot.bars) if bar.limits != (None, None)]
    if not limited:
        return []
    left, right = axes.set_xlim(axes.get_xlim())
    for y, (low, high) in limited:
        allowed = [left if low is None else _near(low), right if high is None else _near(high)]
        axes.fill_between(allowed, y - 0.45, y + 0.45, color=_PALE_GREEN, linewidth=0, zorder=0)
    return [(Patch(color=_PALE_GREEN), ALLOWED)]
