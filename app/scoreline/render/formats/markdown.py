"""A document as a comment on a pull request, in GitHub's Markdown."""

import html
import re
from collections.abc import Callable, Sequence

from scoreline.core.progress import tracked
from scoreline.errors import printable
from scoreline.render.document import Cell, Document, Table
from scoreline.render.formats import Format

# GitHub refuses a longer comment.
_LONGEST = 65_536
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
    comment = _comment(document, complete=True)
    if len(comment) > _LONGEST:
        comment = _comment(document, complete=False)
    return comment.encode()


def _comment(document: Document, complete: bool) -> str:
    parts = [
        f"### {_text(document.title)}",
        f"{_SIGNS.get(document.tone, '')}**{_text(document.headline)}**",
        "\n".join(f"- {_paragraph(sentence)}" for sentence in document.sentences),
        *(f"> **Warning:** {_text(warning)}" for warning in document.warnings),
    ]
    tables = [table for table in document.tables if complete or not table.folded]
    for table in tables:
        if table.folded:
            parts.append(_folded(table.title, _table(table, table.rows)))
            continue
        first, rest = table.rows[: table.open_rows], table.rows[table.open_rows :]
        parts += [f"#### {_text(table.title)}", _table(table, first)]
        if rest and complete:
            parts.append(_folded(f"The other {len(rest):,}", _table(table, rest)))
        elif rest:
            parts.append(f"The other {len(rest):,} do not fit in a comment. The HTML format has them.")
    parts.append(_paragraph(" ".join(document.footnotes(tables))))
    return "\n\n".join(filter(None, parts)) + "\n"


def _folded(summary: str, body: str) -> str:
    # Markdown is not read inside this tag.
    title = _inert(summary, html.escape, "<code>{}</code>")
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _table(table: Table, rows: Sequence[Sequence[Cell]]) -> str:
    lines = [
        [_text(heading) for heading in table.head],
        [":--" if column in table.words else "--:" for column in range(len(table.head))],
        *([_cell(cell) for cell in row] for row in tracked(rows, "table rows", len(rows))),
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


FORMAT = Format("text/markdown", (".md", ".markdown"), write)
