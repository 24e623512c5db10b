"""A report for a terminal."""

import textwrap
import unicodedata

from scoreline.render import outline
from scoreline.render.outline import AnyReport, Section

_WRAP = 100
# A heading wider than this, over a column of counts, is replaced by the number of its row.
_WIDEST_HEADING = 20


def render_text(report: AnyReport) -> str:
    parts = [f"{outline.title(report)}\n{outline.headline(report)}"]
    parts += map(
        _table, [_numbered(outline.matrix_section(report)), *outline.sections(report, complete=False)]
    )
    if warnings := outline.warnings(report):
        wrapped = (
            textwrap.fill(line, _WRAP, initial_indent="  - ", subsequent_indent="    ") for line in warnings
        )
        parts.append("\n".join(["Warnings", *wrapped]))
    return "\n\n".join(parts) + "\n"


def _numbered(section: Section) -> Section:
    headings = section.head[1:]
    if max(map(_width, headings), default=0) <= _WIDEST_HEADING and sum(map(_width, headings)) <= _WRAP:
        return section
    size = len(section.rows)
    head = [section.head[0], *(f"#{index + 1}" for index in range(size)), *headings[size:]]
    return Section(
        section.title, head, [[f"#{i} {name}", *cells] for i, (name, *cells) in enumerate(section.rows, 1)]
    )


def _width(text: str) -> int:
    """Columns on a terminal: East Asian characters take two, accents none."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


def _table(section: Section) -> str:
    rows = [section.head, *section.rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def pad(index: int, cell: str) -> str:
        space = " " * (widths[index] - _width(cell))
        return cell + space if index < section.names else space + cell

    return "\n".join(
        [section.title, *(("  " + "  ".join(pad(*cell) for cell in enumerate(row))).rstrip() for row in rows)]
    )
