"""Where the parts of a plot go, in inches, and how users' text is made to fit them.

matplotlib's own layout is not used. It draws each figure twice, and its solver's last digits, which reach
an SVG's ids, differ from run to run.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib import font_manager
from matplotlib.textpath import text_to_path
from wcwidth import wrap

from scoreline.errors import printable
from scoreline.render.plots import Curves, Heatmap, Intervals, Plot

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
        return _heatmap(plot, lettering, title, x_label)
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


def _heatmap(plot: Heatmap, lettering: Lettering, title: str, x_label: str) -> Layout:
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
