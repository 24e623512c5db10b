"""Numbers, labels and metrics as a reader sees them."""

import math
import re
from collections.abc import Sequence

from scoreline.core.metrics import CATALOG
from scoreline.render.document import MOST_BARS, Cell
from scoreline.schemas.reports import Amount

# In an answer's message: a user's value, which stays as it is; or a field's name; or a metric's bare name.
_TERMS = re.compile(r'"(?:[^"\\]|\\.)*"|`(\w+)`|\b([a-z\d]+(?:_[a-z\d]+)+)\b')
_REASONS = {reason.code: reason.meaning for metric in CATALOG.values() for reason in metric.reasons}
# A title that starts with one of these keeps its capital inside a sentence.
_PROPER_NAMES = "F1", "F-", "ROC", "KS", "Brier", "Cohen", "Hamming", "Jaccard", "Matthews", "Youden"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    # Rounding must not turn nearly perfect into perfect, or rare into never.
    if 0.9995 <= value < 1:
        return f"{min(value, 0.999999):.6f}".rstrip("0")
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0:.3f}" if value == 0 or 0.001 <= abs(value) < 1000 else f"{value:.2g}"


def signed(value: float | None) -> str:
    return f"+{number(value)}" if value is not None and value > 0 else number(value)


def exact(value: float) -> str:
    """A number that may be typed in again, such as a threshold or a limit."""
    return repr(float(value)).removesuffix(".0")


def percent(proportion: float) -> str:
    if 0.9995 <= proportion < 1:
        return f"{min(100 * proportion, 99.9999):.4f}".rstrip("0") + "%"
    if 0 < proportion < 0.001:
        return f"{100 * proportion:.2g}%"
    # Rounded first, as `number` does it: 0.6845 must not be 0.684 there and 68.5% here.
    return f"{100 * round(float(proportion), 3) + 0:.1f}".removesuffix(".0") + "%"


def amount(value: Amount) -> str:
    """Rows, or their weight."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def span(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{number(low)} to {number(high)}"


def chance(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def level(confidence: float) -> str:
    return f"{confidence * 100:g}%"


def label(name: str | None, absent: str = "(missing)") -> str:
    if name is None:
        return absent
    # Padding would not show.
    return name if name and name == name.strip() else f'"{name}"'


def quoted(name: str | None, absent: str = "(missing)") -> str:
    return absent if name is None else f'"{name}"'


def listed(names: Sequence[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def selection(bars: int, first: str) -> str:
    """For the title of a plot of so many intervals, with the `first` ones on top."""
    return f": the {first} {MOST_BARS} of {bars:,}" if bars > MOST_BARS else f", {first} first"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapitalized(text: str) -> str:
    return text if text.startswith(_PROPER_NAMES) else text[:1].lower() + text[1:]


def title(metric: str) -> str:
    return CATALOG[metric].title


def term(metric: str) -> str:
    """The title, for the middle of a sentence."""
    return uncapitalized(title(metric))


def plain(message: str) -> str:
    """A message of the answer, with metrics by their titles and fields in “quotes”."""

    def replace(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name not in CATALOG:
            # The page finds a field by its quotes, and puts in the name that it has on the screen.
            return f"“{name}”" if match[1] else match[0]
        return title(name) if message.endswith(". ", 0, match.start()) else term(name)

    return _TERMS.sub(replace, message)


def meaning(metric: str) -> str:
    """The first sentence of the catalog's description."""
    return capitalized(plain(CATALOG[metric].description.split(". ")[0].removesuffix("."))) + "."


def reason(code: str) -> str:
    """Why a value is undefined."""
    return plain(_REASONS.get(code, f"{code.replace('_', ' ').capitalize()}."))


def limits(low: float | None, high: float | None) -> str:
    if low is not None and high is not None:
        return f"between {exact(low)} and {exact(high)}"
    return f"at least {exact(low)}" if low is not None else f"at most {exact(high or 0)}"


def kept(metric: str, low: float | None, high: float | None) -> str:
    """What a threshold keeps, such as "recall (sensitivity) at 0.9 or more"."""
    if low is not None and high is not None:
        return f"{term(metric)} {limits(low, high)}"
    return f"{term(metric)} at {exact(low or high or 0)} or {'less' if low is None else 'more'}"


def size_needed(needed: int, rows: int, clusters: int | None) -> str:
    """More rows of the same clusters would add little, so clustered rows are asked for as clusters."""
    if clusters is None:
        return f"{needed:,} rows like these"
    return f"{math.ceil(needed * clusters / rows):,} clusters like these"


def cells(*texts: str) -> list[Cell]:
    return [Cell(text) for text in texts]
