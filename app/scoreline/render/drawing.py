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
from typing import Literal, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox
from wcwidth import wrap

from scoreline.errors import printable
from scoreline.render.document import PALETTE_SIZE, Colour, Curves, Document, Guide, Heatmap, Intervals, Plot

Kind = Literal["svg", "png"]

# In inches: a plot's width, the space around text, a line of small type, and the room for an axis's label.
_WIDTH, _PADDING, _LINE, _AXIS_LABEL = 4.8, 0.08, 0.15, 0.3
# Sizes of type, in points.
_TITLE_SIZE, _NAME_SIZE = 10.5, 8.5
# The width of an average letter is at most this proportion of the font's size.
_LETTER = 0.6
# Characters across a plot: in its title, its legend, its axis's label and the names at its side.
_TITLE, _LEGEND, _LABEL, _SIDE = 45, 58, 38, 26
# Characters kept of a name's start, and before the place where it differs from others.
_CONTEXT = 8
_GAP = "\N{HORIZONTAL ELLIPSIS}"
# A heatmap of over 8 columns is as wide as two plots, and one of over 60 shows no names.
_ROOMY_CELLS, _NAMED_CELLS = 8, 60
_SINE_45 = 0.71
# An overview with more would take seconds to draw, and be too tall to read.
_MOST_PLOTS = 12
# No picture is wider than this.
_MOST_PIXELS = 1200
# Scores and limits may be any float, but an axis whose length is near the largest one overflows.
_FAR = 1e300
# Okabe and Ito's colours, which stay apart under every common colour blindness. Dashes differ too.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.")
_MEANINGS = {"good": "#1a7f37", "bad": "#c0362c", "unsure": "#9a6700", "plain": "#57606a", "faint": "#b6bcc2"}
_MARKERS: dict[Colour, str] = {"bad": "X", "unsure": "D"}
_PALE_GREEN = "#dcf1e1"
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
    "xtick.labelsize": _NAME_SIZE,
    "ytick.labelsize": _NAME_SIZE,
    "legend.fontsize": _NAME_SIZE,
    "legend.frameon": False,
    "legend.labelspacing": 0.3,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#ececec",
}
# matplotlib's settings and fonts are global.
_LOCK = threading.Lock()


def single(plot: Plot, kind: Kind = "svg") -> bytes:
    with _new_sheet(kind) as sheet:
        return sheet.save(_width_of(plot), _draw(sheet, plot, 0, 0))


def overview(document: Document, kind: Kind) -> bytes:
    """The sentences, and under them the plots, two abreast."""
    plots, notes = document.pictures, [*document.notes]
    if len(plots) > _MOST_PLOTS:
        notes.append(f"These are {_MOST_PLOTS} of {len(plots)} plots. The HTML format has them all.")
    with _new_sheet(kind) as sheet:
        top = sheet.write(". ".join(filter(None, [document.title, document.subtitle])), _PADDING, 10, "plain")
        top = sheet.write(document.headline, top, 13, None if document.tone == "plain" else document.tone)
        for sentence in document.sentences:
            top = sheet.write(sentence, top, 11)
        for warning in document.warnings:
            top = sheet.write(f"Warning: {warning}", top, 9.5, "unsure")
        top = bottom = top + _PADDING
        left = 0.0
        for plot in plots[:_MOST_PLOTS]:
            if left + _width_of(plot) > 2 * _WIDTH:
                left, top = 0, bottom
            bottom = max(bottom, _draw(sheet, plot, left, top))
            left += _width_of(plot)
        bottom = sheet.write(" ".join(notes), bottom + _PADDING, 8.5, "plain")
        return sheet.save(2 * _WIDTH, bottom + _PADDING)


def is_wide(plot: Plot) -> bool:
    return isinstance(plot, Heatmap) and len(plot.columns) > _ROOMY_CELLS


def _width_of(plot: Plot) -> float:
    return 2 * _WIDTH if is_wide(plot) else _WIDTH


class _Sheet:
    """A picture that grows downwards as it is drawn, and fits users' text into the room that it is given.

    The figure is one inch square, so its coordinates are inches. A place `top` inches down has a y of -top.
    That is outside the figure, and `save` crops to it.
    """

    def __init__(self, kind: Kind) -> None:
        self.kind, self.figure = kind, Figure((1, 1))

    def save(self, width: float, height: float) -> bytes:
        out, crop = io.BytesIO(), Bbox([[0, -height], [width, 0]])
        metadata = {"Date": None, "Creator": None} if self.kind == "svg" else {"Software": None}
        self.figure.savefig(out, format=self.kind, dpi=110, metadata=metadata, bbox_inches=crop)
        return out.getvalue()

    def write(self, text: str, top: float, size: float, tone: str | None = None) -> float:
        """Writes a paragraph across an overview, and returns where it ends."""
        for line in self.lines(text, int(2 * (_WIDTH - _PADDING) * 72 / (_LETTER * size))):
            self.figure.text(
                _PADDING, -top, line, va="top", size=size, color=_MEANINGS.get(tone or "", "black")
            )
            top += 1.5 * size / 72
        return top

    def lines(self, text: str, width: int, most: int | None = None) -> list[str]:
        """Past `most` lines the middle is left out, since long names often differ only at their end."""
        text = printable(text)
        if self.kind == "png" and not text.isascii():
            # A character that matplotlib's font lacks would be an empty box. An SVG uses its viewer's fonts.
            font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
            text = "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in text)
        # `width` is in average letters. Capitals need more room.
        room, lines = width * _LETTER / 72, wrap(text, width)
        while width > 2 and (widest := max((_inches_across(line, 1) for line in lines), default=0)) > room:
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


@contextmanager
def _new_sheet(kind: Kind) -> Iterator[_Sheet]:
    """The caller's settings neither change the picture nor are changed by it."""
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # These warnings quote the user's characters, which would end up in the log.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
        yield _Sheet(kind)


def _inches_across(line: str, size: float) -> float:
    font = font_manager.FontProperties(size=size)
    points, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
    return points / 72


def _widest(names: Sequence[str]) -> float:
    return max(_inches_across(line, _NAME_SIZE) for name in names for line in name.split("\n"))


def _count(text: str) -> int:
    return text.count("\n") + 1


class _Room(NamedTuple):
    """What a plot's axes need, in inches: a margin on each side, their height, and room for ticks below."""

    left: float
    right: float
    height: float
    below: float = 0.24


def _draw(sheet: _Sheet, plot: Plot, left: float, top: float) -> float:
    """Draws a plot with its top left corner at this place, and returns where it ends."""
    title, x_label = sheet.fit(plot.title, _TITLE, 3), sheet.fit(plot.x_label, _LABEL, 3)
    sheet.figure.text(left + _PADDING, -top - _PADDING, title, va="top", size=_TITLE_SIZE, weight="bold")
    axes = sheet.figure.add_axes((0, 0, 1, 1), xlabel=x_label)
    # The legend is gathered here, since matplotlib's own leaves out a line whose label starts with "_".
    legend: dict[str, Artist] = {}
    if isinstance(plot, Heatmap):
        room = _heatmap(sheet, axes, plot)
    else:
        room = (
            _curves(sheet, axes, plot, legend)
            if isinstance(plot, Curves)
            else _bars(sheet, axes, plot, legend)
        )
        legend |= {guide.name: _guide(axes, guide) for guide in plot.guides}
    bottom = top + 2 * _PADDING + 0.18 * _count(title) + room.height
    axes.set_position((left + room.left, -bottom, _width_of(plot) - room.left - room.right, room.height))
    bottom += room.below + _LINE * _count(x_label) + 0.1
    legend.pop("", None)
    if names := sheet.names(list(legend), _LEGEND, 2):
        corner = left + _PADDING, -bottom
        sheet.figure.legend(legend.values(), names, loc="upper left", bbox_to_anchor=corner, borderaxespad=0)
    return bottom + sum(_LINE * _count(name) + 0.02 for name in names) + 0.15


def _near(value: float) -> float:
    return min(max(value, -_FAR), _FAR)


def _colour(colour: Colour) -> str:
    return _PALETTE[colour % PALETTE_SIZE] if isinstance(colour, int) else _MEANINGS[colour]


def _guide(axes: Axes, guide: Guide) -> Artist:
    if guide.x is not None:
        line = axes.axvline(_near(guide.x))
    elif guide.y is not None:
        line = axes.axhline(_near(guide.y))
    else:
        [line] = axes.plot([0, 1], [0, 1])
    line.set(color=_colour(guide.colour), linestyle=":", linewidth=1.2, zorder=1.9)
    return line


def _heatmap(sheet: _Sheet, axes: Axes, plot: Heatmap) -> _Room:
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
    size = 10 if columns <= 4 and rows <= 6 else 8 if columns <= 20 else 7
    for y, row in enumerate(plot.texts):
        for x, lines in enumerate(row):
            if lines:
                ink = "white" if plot.proportions[y, x] > 0.6 else "black"
                axes.text(x, y, "\n".join(lines), ha="center", va="center", size=size, color=ink)
    if columns > _NAMED_CELLS:
        return _Room(0.8, 0.2, 7.5)
    space = (16, 4) if columns <= 2 else (_SIDE, 1)
    beside, under = sheet.names(plot.rows, *space), sheet.names(plot.columns, *space)
    axes.set_yticks(range(rows), beside)
    axes.set_xticks(range(columns), under)
    left, below = _widest(beside) + _AXIS_LABEL + 0.15, _LINE * max(map(_count, under))
    if columns > 2 and (_widest(under) + 0.08) * columns > _width_of(plot) - left - 0.2:
        below = _SINE_45 * _widest(under)
        for name in axes.get_xticklabels():
            name.set(rotation=45, ha="right", rotation_mode="anchor")
    return _Room(left, 0.2, min(max(0.3 * rows, 3.6), 7.5) if is_wide(plot) else 2.8, below + 0.15)


def _curves(sheet: _Sheet, axes: Axes, plot: Curves, legend: dict[str, Artist]) -> _Room:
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
        legend[series.name] = line
    for span, limit in ((plot.x_range, axes.set_xlim), (plot.y_range, axes.set_ylim)):
        if span:
            margin = 0.02 * (span[1] - span[0])
            limit(span[0] - margin, span[1] + margin)
    axes.set_ylabel(plot.y_label)
    axes.grid()
    if not plot.x_ticks:
        return _Room(0.75, 0.2, 2.8)
    # Dates are wider than numbers, and may take two lines.
    axes.set_xticks([x for x, _ in plot.x_ticks], [sheet.fit(name, 11, 2) for _, name in plot.x_ticks])
    return _Room(0.75, 0.4, 2.8, 0.36)


def _bars(sheet: _Sheet, axes: Axes, plot: Intervals, legend: dict[str, Artist]) -> _Room:
    for y, bar in enumerate(plot.bars):
        colour = _colour(bar.colour)
        if bar.interval:
            axes.plot(bar.interval, [y, y], color=colour, linewidth=2, solid_capstyle="butt")
        axes.plot(bar.value, y, marker=_MARKERS.get(bar.colour, "o"), color=colour, markersize=6)
        for limit in bar.limits:
            if limit is not None:
                axes.plot([_near(limit)] * 2, [y - 0.45, y + 0.45], color="black", linewidth=1)
    names = sheet.names([bar.name for bar in plot.bars], _SIDE, 3 if len(plot.bars) <= 6 else 2)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    if limited := [(y, bar.limits) for y, bar in enumerate(plot.bars) if bar.limits != (None, None)]:
        left, right = axes.set_xlim(axes.get_xlim())
        for y, (low, high) in limited:
            allowed = [left if low is None else _near(low), right if high is None else _near(high)]
            axes.fill_between(allowed, y - 0.45, y + 0.45, color=_PALE_GREEN, linewidth=0, zorder=0)
        legend["To pass, the whole interval must lie here"] = Patch(color=_PALE_GREEN)
    height = 0.2 + len(names) * (0.1 + _LINE * max(map(_count, names)))
    return _Room(max(_widest(names) + 0.2, 0.5), 0.3, height)
