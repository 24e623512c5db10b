"""Plots as SVG or PNG."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from scoreline.render import outline
from scoreline.render.outline import AnyReport
from scoreline.render.plots import Plot, plots_of

_STYLE: Any = {
    # A label such as "$5 to $10" is text, not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    # Real text in SVG, so that it can be searched and any script shows.
    "svg.fonttype": "none",
    # Fixed ids: the same report gives the same bytes.
    "svg.hashsalt": "scoreline",
    "axes.titlesize": 11,
}
_PANEL, _WIDE = (4.8, 4.2), (10.0, 9.0)
# matplotlib's settings and fonts are global.
_LOCK = threading.Lock()


@contextmanager
def _drawing() -> Iterator[None]:
    with _LOCK, matplotlib.rc_context(_STYLE):
        # These warnings quote the user's characters, which would end up in the log.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
        yield


def _fit(written_as: str, text: str, most: int) -> str:
    if written_as == "png" and not text.isascii():
        # A character that the font lacks would be an empty box, the same for all of them.
        font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
        text = "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in text)
    # Long names often differ only at their end.
    return (
        text
        if len(text) <= most
        else f"{text[: most - most // 3 - 1]}\N{HORIZONTAL ELLIPSIS}{text[-(most // 3) :]}"
    )


def _save(figure: Figure, written_as: str) -> bytes:
    out = io.BytesIO()
    metadata = {"Date": None, "Creator": None} if written_as == "svg" else {"Software": None}
    figure.savefig(out, format=written_as, dpi=110, metadata=metadata)
    return out.getvalue()


def render_each(report: AnyReport) -> list[tuple[Plot, bytes]]:
    """An SVG per plot."""
    pictures = []
    with _drawing():
        for plot in plots_of(report):
            figure = Figure(_WIDE if plot.wide else _PANEL, layout="constrained")
            plot.draw(figure.subplots(), report, partial(_fit, "svg"))
            pictures.append((plot, _save(figure, "svg")))
    return pictures


def render_overview(report: AnyReport, written_as: str) -> bytes:
    """All the plots in one picture, under the headline."""
    matrix, *curves = plots = plots_of(report)
    with _drawing():
        if matrix.wide:
            width, heights = max(_WIDE[0], _PANEL[0] * len(curves)), [_WIDE[1], *[_PANEL[1]] * bool(curves)]
            rows = [[matrix], curves]
        else:
            across = 2 if len(plots) == 4 else len(plots)
            rows = [plots[:across], plots[across:]]
            width, heights = max(7.0, _PANEL[0] * across), [_PANEL[1]] * len(list(filter(None, rows)))
        figure = Figure((width, sum(heights) + 0.4), layout="constrained")
        figure.suptitle(f"{outline.headline(report, brief=True)}, on {report['n']:,} rows", size=10)
        for band, row in zip(
            figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat, rows, strict=False
        ):
            for axes, plot in zip(band.subplots(1, len(row), squeeze=False).flat, row, strict=True):
                plot.draw(axes, report, partial(_fit, written_as))
        return _save(figure, written_as)
