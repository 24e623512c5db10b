"""A document as a comment on a pull request, in GitHub's Markdown."""

import html
import re
from collections.abc import Callable, Sequence

from scoreline.errors import printable
from scoreline.render.document import Cell, Document, Table
from scoreline.render.formats import Format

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


def write(document: Document) -> bytes:
    opening = [
        f"### {_text(document.title)}",
        f"{_SIGNS.get(document.tone, '')}**{_text(document.headline)}**",
        "\n".join(f"- {_paragraph(sentence)}" for sentence in document.sentences),
        *(f"> **Warning:** {_text(warning)}" for warning in document.warnings),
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
        grid = _table(table, rows)
        text = _folded(fold, grid) if fold else f"#### {_text(table.title)}\n\n{grid}"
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


def _table(table: Table, rows: Sequence[Sequence[Cell]]) -> str:
    lines = [
        [_text(heading) for heading in table.head],
        [":--" if column in table.words else "--:" for column in range(len(table.head))],
        *([_cell(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: Cell) -> str:
    return f"**{_text(str(cell))}**" if cell.tone in ("bad", "unsure") else _text(str(cell))


def _paragraph(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", _text(text))


def _text(text: str) -> str:
    return _inert(text.strip(" "), lambda piece: _MARKUP.sub(r"\\\g<0>", piece), "`{}`")


def _inert(text: str, escape: Callable[[str], str], code: str) -> str:
    """Text that a forge shows as it is, and does not act on."""
    pieces = _WORD.split(printable(text))
    return "".join(code.format(piece) if _ACTIVE.search(piece) else escape(piece) for piece in pieces)


MARKDOWN = Format("markdown", "text/markdown", (".md", ".markdown"), write)
