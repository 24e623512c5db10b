"""What an answer says to a reader: sentences, tables and plots, all as data. `formats.py` writes it.

Every string is plain text that may hold a user's values: a format escapes all that it writes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from scoreline.core.arrays import Array
from scoreline.schemas.requests import ReportOptions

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


Options = TypeVar("Options", covariant=True, default=ReportOptions)

DOUBT_MARK = "\N{DAGGER}"
DOUBT = (
    f"An interval marked {DOUBT_MARK} rests on few rows or mistakes, and may be too narrow. "
    'Score more rows, or set “interval_method” to "padded".'
)


@dataclass(frozen=True)
class Context(Generic[Options]):
    """What a document needs to know beside the answer."""

    task: str
    # The validated request or spec. Its rows are not to be read.
    options: Options
    # The names of the files that were read.
    sources: tuple[str, ...] = ()
    # The columns read from them, for an answer that does not list these itself.
    columns: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cell:
    text: str
    # Shown smaller or in brackets, such as an interval.
    detail: str = ""
    doubtful: bool = False
    tone: Tone = "plain"

    @property
    def aside(self) -> str:
        """The detail, as it stands beside the text."""
        return f"({self.detail}){DOUBT_MARK if self.doubtful else ''}" if self.detail else ""

    @property
    def parts(self) -> list[str]:
        return [self.text, self.aside] if self.detail else [self.text]

    def __str__(self) -> str:
        return " ".join(self.parts)


@dataclass(frozen=True)
class Table:
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    # The columns that hold words. The others hold numbers.
    words: tuple[int, ...] = (0,)
    # For those who ask: closed where a format can fold, and only named in a terminal.
    folded: bool = False
    # Where a format can fold, the rows past this many are folded.
    open_rows: int = 12
    # The same as a picture, for where the table has no room.
    picture: Heatmap | None = None

    @property
    def doubtful(self) -> bool:
        return any(cell.doubtful for row in self.rows for cell in row)


@dataclass(frozen=True)
class Section:
    """The tables and plots that answer one question."""

    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    # For plots that have no table to head them.
    title: str = ""


@dataclass(frozen=True)
class Case:
    """One check on one slice, for a test report."""

    suite: str
    name: str
    verdict: Literal["pass", "fail", "inconclusive"]
    message: str


@dataclass(frozen=True)
class Document:
    title: str
    # The answer in one sentence, and how good that news is.
    headline: str
    tone: Tone = "plain"
    sentences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
    # Where the rows came from, and how to read the numbers.
    notes: Sequence[str] = ()
    cases: Sequence[Case] = ()
    subtitle: str = ""

    @property
    def tables(self) -> list[Table]:
        return [table for section in self.sections for table in section.tables]

    @property
    def pictures(self) -> list[Plot]:
        """All that can be drawn, for formats that have no tables."""
        found: list[Plot] = []
        for section in self.sections:
            found += [table.picture for table in section.tables if table.picture]
            found += section.plots
        return found

    def footnotes(self, shown: Sequence[Table]) -> list[str]:
        """The notes for a format that shows these tables. The mark of doubt is explained once."""
        return [DOUBT, *self.notes] if any(table.doubtful for table in shown) else [*self.notes]


@dataclass(frozen=True)
class Records:
    """An answer's numbers as one flat table, for programs and spreadsheets."""

    head: Sequence[str]
    rows: Sequence[Sequence[Any]]
    # The columns that are measurements, each with what it means. The other columns say what was measured.
    gauges: Mapping[str, str] = field(default_factory=dict)
    # What the gauges' names begin with.
    prefix: str = "scoreline"
    # For a history, the records of its latest state, which the gauges give instead.
    present: "Records | None" = None

    def dictionaries(self) -> list[dict[str, Any]]:
        return [dict(zip(self.head, row, strict=True)) for row in self.rows]
