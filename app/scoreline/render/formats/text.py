"""A document for a terminal."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from scoreline.errors import printable
from scoreline.render.document import Document, Table
from scoreline.render.formats import Format

_WIDTH = 100
_INDENT = "  "
# Between two columns.
_GAP = 2
# Words are not wrapped into a narrower column than this.
_NARROWEST = 14
# Where a table is too wide, its headings are wrapped to this.
_HEADING = 13
# GitHub Actions acts on a line of its log that begins with "::". It also acts on "##[" anywhere in a line,
# as Azure Pipelines does on "##vso[" and TeamCity on "##teamcity[".
# A match ends at the character to escape.
_CI_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##(?=\w*\[)", re.MULTILINE)


def write(document: Document) -> bytes:
    shown = [table for table in document.tables if not table.folded]
    parts = [_wrap(document.title), "\n".join(map(_wrap, [document.headline, *document.sentences]))]
    if document.warnings:
        parts.append("\n".join(["Warnings", *(_wrap(line, f"{_INDENT}- ") for line in document.warnings)]))
    parts += map(_table, shown)
    notes = document.footnotes(shown)
    if len(shown) < len(document.tables):
        notes.append("The HTML, Markdown and JSON formats have more.")
    parts.append(_wrap(" ".join(notes)))
    # This comes last, because wrapping can move any part of a label to the start of a line.
    return without_ci_commands("\n\n".join(filter(None, parts)) + "\n").encode()


def without_ci_commands(text: str, escape: str = "\\x{:02x}") -> str:
    """Escapes one character of whatever a CI system would take as a command if the text were in its log.

    `escape` writes a character from its code. By default, "::error::" becomes "\\x3a:error::".
    """
    return _CI_COMMAND.sub(lambda match: match[0][:-1] + escape.format(ord(match[0][-1])), text)


def _lines(text: str, width: int) -> list[str]:
    from wcwidth import wrap

    if text.isascii() and len(text) <= width:
        return [text]
    return wrap(text, max(width, 1), break_on_hyphens=False)


def _wrap(text: str, bullet: str = "") -> str:
    return bullet + f"\n{' ' * len(bullet)}".join(_lines(printable(text), _WIDTH - len(bullet)))


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    from wcwidth import wcswidth

    return [
        max(len(line) if line.isascii() else wcswidth(line) for cell in column for line in cell.split("\n"))
        for column in zip(*rows, strict=True)
    ]


def _fitted(table: Table, head: list[str], rows: list[list[str]]) -> list[int]:
    """The width of each column. Headings wrap first, and then the widest column of words."""
    room = _WIDTH - len(_INDENT) - _GAP * (len(head) - 1)
    widths = _widths([head, *rows])
    if sum(widths) > room:
        wrapped = _widths([["\n".join(_lines(heading, _HEADING)) for heading in head]])
        widths = list(map(max, wrapped, _widths(rows) or wrapped))
    while sum(widths) > room and table.words:
        widest = max(table.words, key=lambda column: widths[column])
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    return widths


def _table(table: Table) -> str:
    from wcwidth import ljust, rjust

    head = [printable(heading) for heading in table.head]
    rows = [[printable(str(cell)) for cell in row] for row in table.rows]
    widths = _fitted(table, head, rows)
    pads = [ljust if column in table.words else rjust for column in range(len(head))]
    lines = [_wrap(table.title)]
    for row in (head, *rows):
        # A row takes as many lines as its tallest cell.
        for pieces in zip_longest(*map(_lines, row, widths), fillvalue=""):
            cells = (
                pad(piece.strip(), width) for pad, piece, width in zip(pads, pieces, widths, strict=True)
            )
            lines.append((_INDENT + (" " * _GAP).join(cells)).rstrip())
    return "\n".join(lines)


TEXT = Format("text", "text/plain", (".txt",), write)
