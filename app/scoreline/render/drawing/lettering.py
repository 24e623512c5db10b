"""Users' text, made to fit a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib import font_manager
from matplotlib.textpath import text_to_path
from wcwidth import wrap

from scoreline.errors import printable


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
        lines = wrap(text, width)
        kept = min(len(text), width * (most or 1))
        while most is not None and len(lines) > most:
            kept -= 1
            tail = kept // 3
            lines = wrap(f"{text[: kept - tail]}\N{HORIZONTAL ELLIPSIS}{text[len(text) - tail :]}", width)
        return lines

    def fit(self, text: str, width: int, most: int | None = None) -> str:
        return "\n".join(self.lines(text, width, most))

    def names(self, names: Sequence[str], width: int, most: int) -> list[str]:
        """Numbered by their place, if shortening makes two of them alike."""
        short = [self.fit(name, width, most) for name in names]
        if len(set(short)) == len(set(names)):
            return short
        return [self.fit(f"#{place} {name}", width, most) for place, name in enumerate(names, 1)]


def inches_across(line: str, size: float) -> float:
    font = font_manager.FontProperties(size=size)
    points, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
    return points / 72
