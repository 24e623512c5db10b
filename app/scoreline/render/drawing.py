"""Draws one plot, or a whole document, as an SVG or PNG picture. Only this file uses matplotlib.

The parts of a plot are placed here, in inches. matplotlib's own layout draws each figure twice, and its
solver's last digits, which reach an SVG's ids, differ from run to run.
"""

import io
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from wcwidth import wrap

from scoreline.errors import printable
from scoreline.render.document import PALETTE_SIZE, Colour, Curves, Document, Guide, Heatmap, Intervals, Plot

_GAP = "\N{HORIZONTAL ELLIPSIS}"
# Characters kept of a name's start, and before the place where it differs from others.
_CONTEXT = 8
# The width of an average letter is at most this proportion of the font's size.
LETTER = 0.6
WIDTH = 4.8
PADDING = 0.08
# Sizes of type, in points.
TITLE_SIZE, NAME_SIZE = 10.5, 8.5
# Characters across a panel: in its title, its legend, its axis's label and the names at its side.
_TITLE, _LEGEND, _LABEL, _SIDE = 45, 58, 38, 26
# The height of a line of small type, and the room for an axis's label.
_LINE, _AXIS_LABEL = 0.15, 0.3
# A heatmap of over 8 columns is as wide as two panels, and one of over 60 shows no names.
_ROOMY_CELLS, _NAMED_CELLS = 8, 60
_SINE_45 = 0.71
ALLOWED = "To pass, the whole interval must lie here"


@dataclass(frozen=True)
class Lettering:
    # An image is drawn in matplotlib's own font. An SVG leaves that to its viewer, who has every script.
    own_font: bool

    def lines(self, text: str, width: int, most: int | None = None) -> list[str]:
        """Past `most` lines the middle is left out, since long names often differ only at their end."""
        text = printable(text)
        if self.own_font and not text.isascii():
            # A character that the font lacks would be an empty box, the same for all of them.
            font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
            text = "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in text)
        # `width` is in average letters. Capitals need more room.
        room, lines = width * LETTER / 72, wrap(text, width)
        while width > 2 and (widest := max((inches_across(line, 1) for line in lines), default=0)) > room:
            width = min(width - 1, round(width * room / widest))
            lines = wrap(text, width)
        kept = min(len(text), width * (most or 1))
        while most is not None and len(lines) > most:
            kept -= 1
            tail = kept // 3
            lines = wrap(f"{text[: kept - tail]}{_GAP}{text[len(text) - tail :]}", width)
        return lines

    def fit(self, text: str, width: int, most: int | None = None) -> str:
        return "\n".join(self.lines(text, width, most))

    def names(self, names: Sequence[str], width: int, most: int) -> list[str]:
        """Shortens names. Those that would look alike show where they differ, or else get numbers."""
        alike: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            alike.setdefault(self.fit(name, width, most), []).append(name)
        short = {}
        for text, group in alike.items():
            start = len(os.path.commonprefix(group)) - _CONTEXT  # noqa: RUF071 (these are not paths)
            for name in group:
                if len(group) == 1:
                    short[name] = text
                else:
                    part = f"{name[:_CONTEXT]}{_GAP}{name[start:]}" if start > _CONTEXT else name
                    short[name] = self._start(part, width, most)
        if len(set(short.values())) == len(short):
            return [short[name] for name in names]
        return [self.fit(f"#{place} {name}", width, most) for place, name in enumerate(names, 1)]

    def _start(self, text: str, width: int, most: int) -> str:
        lines = self.lines(text, width - 1)
        return "\n".join(lines[:most]) + (_GAP if len(lines) > most else "")


def inches_across(line: str, size: float) -> float:
    font = font_manager.FontProperties(size=size)
    points, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
    return points / 72


@dataclass(frozen=True)
class Layout:
    width: float
    title: str
    x_label: str
    # Each name of the plot, and how it is written in the legend.
    legend: dict[str, str]
    # The margins beside the axes, their height, and the room under them for ticks.
    left: float
    right: float
    body: float
    below: float
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    slanted: bool = False

    @property
    def above(self) -> float:
        return 2 * PADDING + 0.18 * _count(self.title)

    @property
    def legend_top(self) -> float:
        return self.above + self.body + self.below + _LINE * _count(self.x_label) + 0.1

    @property
    def height(self) -> float:
        return self.legend_top + sum(_LINE * _count(name) + 0.02 for name in self.legend.values()) + 0.15


def is_wide(plot: Plot) -> bool:
    return isinstance(plot, Heatmap) and len(plot.columns) > _ROOMY_CELLS


def layout_of(plot: Plot, lettering: Lettering) -> Layout:
    title, x_label = lettering.fit(plot.title, _TITLE, 3), lettering.fit(plot.x_label, _LABEL, 3)
    if isinstance(plot, Heatmap):
        return _heatmap_layout(plot, lettering, title, x_label)
    legend = _legend(plot, lettering)
    if isinstance(plot, Curves):
        # Dates are wider than numbers, and may take two lines.
        right, below = (0.4, 0.36) if plot.x_ticks else (0.2, 0.24)
        ticks = [lettering.fit(name, 11, 2) for _, name in plot.x_ticks]
        return Layout(WIDTH, title, x_label, legend, 0.75, right, 2.8, below, columns=ticks)
    rows = lettering.names([bar.name for bar in plot.bars], _SIDE, 3 if len(plot.bars) <= 6 else 2)
    body = 0.2 + len(rows) * (0.1 + _LINE * max(map(_count, rows)))
    return Layout(WIDTH, title, x_label, legend, max(_widest(rows) + 0.2, 0.5), 0.3, body, 0.24, rows)


def _legend(plot: Curves | Intervals, lettering: Lettering) -> dict[str, str]:
    if isinstance(plot, Curves):
        names = [series.name for series in plot.series]
    else:
        names = [ALLOWED for bar in plot.bars if bar.limits != (None, None)]
    names = list(dict.fromkeys(filter(None, [*names, *(guide.name for guide in plot.guides)])))
    return dict(zip(names, lettering.names(names, _LEGEND, 2), strict=True))


def _heatmap_layout(plot: Heatmap, lettering: Lettering, title: str, x_label: str) -> Layout:
    width = 2 * WIDTH if is_wide(plot) else WIDTH
    if len(plot.columns) > _NAMED_CELLS:
        return Layout(width, title, x_label, {}, 0.8, 0.2, 7.5, 0.24)
    few = len(plot.columns) <= 2
    rows = lettering.names(plot.rows, *((16, 4) if few else (_SIDE, 1)))
    columns = lettering.names(plot.columns, *((16, 4) if few else (_SIDE, 1)))
    left = _widest(rows) + _AXIS_LABEL + 0.15
    slanted = not few and (_widest(columns) + 0.08) * len(columns) > width - left - 0.2
    below = 0.15 + (_SINE_45 * _widest(columns) if slanted else _LINE * max(map(_count, columns)))
    body = min(max(0.3 * len(rows), 3.6), 7.5) if is_wide(plot) else 2.8
    return Layout(width, title, x_label, {}, left, 0.2, body, below, rows, columns, slanted)


def _count(text: str) -> int:
    return text.count("\n") + 1


def _widest(names: Sequence[str]) -> float:
    return max(inches_across(line, NAME_SIZE) for name in names for line in name.split("\n"))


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
