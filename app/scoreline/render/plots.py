"""Plots as data. drawing/ turns them into pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scoreline.core.arrays import Array

Tone = Literal["plain", "good", "bad", "unsure"]
# A place in the palette, which a class or a model keeps in all panels; or a meaning; or the background.
Colour = int | Tone | Literal["faint"]
PALETTE_SIZE = 7
# A plot of more intervals is too tall for a screen. Its table has the rest.
MOST_BARS = 15
Point = tuple[float, float]
Span = tuple[float, float]


@dataclass(frozen=True)
class Heatmap:
    title: str
    x_label: str
    y_label: str
    rows: Sequence[str]
    columns: Sequence[str]
    # From 0 to 1: how dark each cell is.
    proportions: Array
    # The lines of text in each cell. Empty when there are too many cells to write in.
    texts: Sequence[Sequence[Sequence[str]]] = ()


@dataclass(frozen=True)
class Series:
    # Its entry in the legend; none if empty.
    name: str
    points: Sequence[Point]
    colour: Colour = 0
    style: Literal["line", "steps", "dots", "joined dots"] = "line"
    # The x, the low y and the high y of each error bar.
    bars: Sequence[tuple[float, float, float]] = ()


@dataclass(frozen=True)
class Guide:
    """A dotted line to read the data against: upright at `x`, level at `y`, or else the diagonal."""

    name: str
    x: float | None = None
    y: float | None = None
    colour: Colour = "plain"


@dataclass(frozen=True)
class Curves:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    guides: Sequence[Guide] = ()
    # None fits the data.
    x_range: Span | None = (0, 1)
    y_range: Span | None = (0, 1)
    x_ticks: Sequence[tuple[float, str]] = ()


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    interval: Span | None
    colour: Colour = 0
    # The lowest and the highest value that would do.
    limits: tuple[float | None, float | None] = (None, None)


@dataclass(frozen=True)
class Intervals:
    title: str
    x_label: str
    bars: Sequence[Bar]
    guides: Sequence[Guide] = ()


Plot = Heatmap | Curves | Intervals
