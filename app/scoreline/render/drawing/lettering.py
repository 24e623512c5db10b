"""Users' text, made to fit a picture."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib import font_manager
from matplotlib.textpath import text_to_path
from wcwidth import wrap

from scoreline.errors import printable

_GAP = "\N{HORIZONTAL ELLIPSIS}"
# Characters kept of a name's start, and before the place where it differs from others.
_CONTEXT = 8
# An average letter of the font is at most this share of its size wide.
LETTER = 0.6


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
        """Names that shortening would make alike show where they differ, or failing that get numbers."""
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
