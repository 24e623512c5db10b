"""A document as text: for a terminal, or in GitHub's Markdown for a comment on a pull request."""

import html
import re
import textwrap
from collections.abc import Callable, Sequence
from itertools import zip_longest

from scoreline.errors import printable
from scoreline.render.document import Cell, Document, Table

_WIDTH = 100
# This stands before each column of a table, and before each warning.
_INDENT = "  "
# Words are not wrapped into a narrower column than this.
_NARROWEST = 14
# Where a table is too wide, its headings are wrapped to this.
_HEADING = 13
# GitHub Actions acts on a line of its log that begins with "::". It also acts on "##[" anywhere in a line,
# as Azure Pipelines does on "##vso[" and TeamCity on "##teamcity[".
# A match ends at the character to escape.
_CI_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##(?=\w*\[)", re.MULTILINE)


def as_text(document: Document) -> bytes:
    shown = [table for table in document.tables if not table.folded]
    opening = [document.title, document.subtitle], [document.headline, *document.sentences]
    parts = ["\n".join(_wrap(line) for line in lines if line) for lines in opening]
    if document.warnings:
        parts.append("\n".join(["Warnings", *(_wrap(line, f"{_INDENT}- ") for line in document.warnings)]))
    parts += map(_text_table, shown)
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
    if "\n" in text:
        return [line for part in text.split("\n") for line in _lines(part, width)]
    if text.isascii() and len(text) <= width:
        return [text]
    if text.isascii() and all(len(word) <= width for word in text.split()):
        return textwrap.wrap(text, max(width, 1), break_on_hyphens=False)
    # Its tables take a while to load, so it is only for other scripts, and for words that must be broken.
    from wcwidth import wrap

    return wrap(text, max(width, 1), break_on_hyphens=False)


def _wrap(text: str, bullet: str = "") -> str:
    return bullet + f"\n{' ' * len(bullet)}".join(_lines(printable(text), _WIDTH - len(bullet)))


def _width(line: str) -> int:
    if line.isascii():
        return len(line)
    from wcwidth import wcswidth

    return wcswidth(line)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    columns = zip(*rows, strict=True)
    return [max(_width(line) for cell in column for line in cell.split("\n")) for column in columns]


def _widths_of_columns(table: Table, rows: list[list[str]]) -> list[int]:
    """If the table is too wide, its headings wrap first, and then the widest column of words."""
    head, widths = rows[0], _widths(rows)
    if not _fit(widths):
        widths = _widths([["\n".join(_lines(heading, _HEADING)) for heading in head], *rows[1:]])
    while not _fit(widths) and table.words:
        widest = max(table.words, key=lambda column: widths[column])
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    return widths


def _fit(widths: Sequence[int]) -> bool:
    return sum(len(_INDENT) + width for width in widths) <= _WIDTH


def _text_table(table: Table) -> str:
    # Each interval stands beside its value if there is room, and otherwise under it.
    for joint in " ", "\n":
        rows = [[printable(heading) for heading in table.head]]
        rows += ([joint.join(map(printable, cell.parts)) for cell in row] for row in table.rows)
        if _fit(widths := _widths_of_columns(table, rows)):
            break
    # The columns that still do not fit go into further blocks, each of which repeats the first column.
    blocks = [[0]]
    for column in range(1, len(widths)):
        if not _fit([widths[each] for each in (*blocks[-1], column)]):
            blocks.append([0])
        blocks[-1].append(column)
    body = "\n\n".join(_block(table, rows, widths, columns) for columns in blocks)
    return f"{_wrap(table.title)}\n{body}"


def _padded(text: str, width: int, left: bool) -> str:
    spaces = " " * (width - _width(text))
    return text + spaces if left else spaces + text


def _block(table: Table, rows: list[list[str]], widths: list[int], columns: list[int]) -> str:
    lines = []
    for row in rows:
        # A row takes as many lines as its tallest cell.
        for pieces in zip_longest(*(_lines(row[each], widths[each]) for each in columns), fillvalue=""):
            cells = (
                _padded(piece.strip(), widths[column], left=column in table.words)
                for column, piece in zip(columns, pieces, strict=True)
            )
            lines.append((_INDENT + _INDENT.join(cells)).rstrip())
    return "\n".join(lines)


# GitHub refuses a longer comment.
_LONGEST = 65_536
_LEFT_OUT = "Some rows do not fit in a comment, and are left out. The HTML format has them all."
_SIGNS = {
    "good": "\N{WHITE HEAVY CHECK MARK} ",
    "bad": "\N{CROSS MARK} ",
    "unsure": "\N{WARNING SIGN}\ufe0f ",
}
_WORD = re.compile(r"([\w@#$:/.+%=?-]+)")
# Mentions, references, addresses, emoji and formulas are found after escapes are undone, but never in code.
_ACTIVE = re.compile(r"[@$]|#\d|://|www\.|:[\w+-]+:|\bGH-\d|\b(?=\d*[a-f])[0-9a-f]{7,40}\b", re.IGNORECASE)
# An underscore inside a word is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARK = re.compile(r"^\s*(\d*)([-+.)])(?=\s|$|-)")


def as_markdown(document: Document) -> bytes:
    opening = [
        f"### {_escaped(document.title)}",
        _paragraph(document.subtitle),
        f"{_SIGNS.get(document.tone, '')}**{_escaped(document.headline)}**",
        "\n".join(f"- {_paragraph(sentence)}" for sentence in document.sentences),
        *(f"> **Warning:** {_escaped(warning)}" for warning in document.warnings),
    ]
    closing = _paragraph(" ".join(document.footnotes(document.tables)))
    room = _LONGEST - len("\n\n".join([*opening, _LEFT_OUT, closing, ""]))
    parts = [part for table in document.tables for part in _parts(table)]
    # What is open gets the room first.
    written = {}
    for place, (table, rows, fold) in sorted(enumerate(parts), key=lambda part: bool(part[1][2])):
        # No cell takes fewer than four characters, so a table that cannot fit is not even written.
        if 4 * len(rows) * len(table.head) > room:
            continue
        grid = _markdown_table(table, rows)
        text = _folded(fold, grid) if fold else f"#### {_escaped(table.title)}\n\n{grid}"
        if len(text) + 2 <= room:
            written[place], room = text, room - len(text) - 2
    body = [written[place] for place in sorted(written)]
    if len(body) < len(parts):
        body.append(_LEFT_OUT)
    return ("\n\n".join(filter(None, [*opening, *body, closing])) + "\n").encode()


def _parts(table: Table) -> list[tuple[Table, Sequence[Sequence[Cell]], str]]:
    """Each run of rows, with the summary that it is folded under, if it is."""
    if table.folded:
        return [(table, table.rows, table.title)]
    first, rest = table.rows[: table.open_rows], table.rows[table.open_rows :]
    return [(table, first, ""), (table, rest, f"The other {len(rest):,}")] if rest else [(table, first, "")]


def _folded(summary: str, body: str) -> str:
    # Markdown is not read inside this tag.
    title = _inert(summary, html.escape, "<code>{}</code>")
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _markdown_table(table: Table, rows: Sequence[Sequence[Cell]]) -> str:
    lines = [
        [_escaped(heading) for heading in table.head],
        [":--" if column in table.words else "--:" for column in range(len(table.head))],
        *([_cell(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: Cell) -> str:
    return f"**{_escaped(str(cell))}**" if cell.tone in ("bad", "unsure") else _escaped(str(cell))


def _paragraph(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", _escaped(text))


def _escaped(text: str) -> str:
    return _inert(text.strip(" "), lambda piece: _MARKUP.sub(r"\\\g<0>", piece), "`{}`")


def _inert(text: str, escape: Callable[[str], str], code: str) -> str:
    """Text that a forge shows as it is, and does not act on."""
    pieces = _WORD.split(printable(text))
    return "".join(code.format(piece) if _ACTIVE.search(piece) else escape(piece) for piece in pieces)
