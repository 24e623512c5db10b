"""One label in several spellings: finding them, and making them one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.progress import tracked
from scoreline.data.labels import LabelLists, Labels
from scoreline.errors import quote
from scoreline.schemas.labels import label_from_text

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:e[+-]?[0-9]{1,2})?")
# A zero-width space, a byte-order mark and a soft hyphen show as nothing.
_UNSEEN = str.maketrans({"\u200b": None, "\ufeff": None, "\xad": None, "\N{MINUS SIGN}": "-"})
# One label as Python prints a list, an array or a tensor of it, a NumPy scalar, or bytes. In lower case.
_VALUE = rf"""(?:'([^']*+)'|"([^"]*+)"|({_NUMBER.pattern}|true|false))"""
_PRINTED = re.compile(
    rf"""\[ ?{_VALUE}\]|(?:tensor|array|np\.\w++)\(\[?{_VALUE}\]?(?:, \w++=[^()]*+)?\)|b'([^']*+)'"""
)

Named = Labels | LabelLists


def normal_form(name: str) -> str:
    """The same for names that differ only in case, padding, Unicode form or the spelling of a number.

    A label that was printed in a wrapping, such as ['oak'] or tensor(1), has the form of the bare label.
    """
    if not name.isascii():
        name = unicodedata.normalize(
            "NFKC", unicodedata.normalize("NFKD", name.translate(_UNSEEN)).casefold()
        )
    # Fixed-width exports pad with NUL.
    text = " ".join(name.lower().replace("\0", " ").split())
    if printed := _PRINTED.fullmatch(text):
        text = printed[printed.lastindex or 0].strip() or text
    if not _NUMBER.fullmatch(text):
        return label_from_text(text)
    digits = f"{Decimal(text):f}"
    return label_from_text(digits.rstrip("0").removesuffix(".") if "." in digits else digits)


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Each set of two or more names with one normal form."""
    spellings: dict[str, list[str]] = {}
    for name in tracked(set(names), "labels"):
        spellings.setdefault(normal_form(name), []).append(name)
    return sorted(sorted(each) for each in spellings.values() if len(each) > 1)


def spelt_as_in(name: str, labels: Iterable[str | None]) -> str | None:
    """The first of the labels that looks like this name."""
    form = normal_form(name)
    return next((label for label in labels if label is not None and normal_form(label) == form), None)


def spelling_advice(name: str, labels: Iterable[str | None]) -> str:
    """For an error about a name that is not among the labels: a further sentence, or nothing."""
    label = spelt_as_in(name, labels)
    return "" if label is None else f" To read it as {quote(label)}, set `normalize_labels`."


def labels_in(column: Named) -> Labels:
    return column if isinstance(column, Labels) else column.labels


def rows_by_name(columns: Iterable[Named], count: Array | None) -> Counter[str]:
    rows = Counter[str]()
    for column in columns:
        labels = labels_in(column)
        weights = count if count is None or isinstance(column, Labels) else count[column.rows]
        totals = np.bincount(labels.codes, weights).tolist()
        rows.update(
            {name: n for name, n in zip(labels.names, totals, strict=False) if n and name is not None}
        )
    return rows


def common_spellings(rows: Counter[str]) -> list[str]:
    """The likeliest spellings first: a plain number, or the most frequent bare one, then the shortest."""

    def order(name: str) -> tuple[bool, bool, int, int, str]:
        plain_number = _NUMBER.fullmatch(name) and normal_form(name) == name
        return not plain_number, bool(_PRINTED.fullmatch(name.lower())), -rows[name], len(name), name

    return sorted(tracked(rows, "labels"), key=order)


def normalized(columns: Sequence[Named], preferred: Iterable[str]) -> list[Named]:
    """Each name becomes the first preferred one that looks like it, or else its normal form."""
    spellings: dict[str, str] = {}
    for name in tracked(preferred, "labels"):
        spellings.setdefault(normal_form(name), name)

    def respell(name: str | None) -> str | None:
        return None if name is None else spellings.get(form := normal_form(name), form)

    def rename(labels: Labels) -> Labels:
        index: dict[str | None, int] = {}
        codes = [index.setdefault(respell(name), len(index)) for name in tracked(labels.names, "labels")]
        return Labels(list(index), np.array(codes, np.int32).take(labels.codes))

    return [
        rename(each) if isinstance(each, Labels) else LabelLists(rename(each.labels), each.rows, len(each))
        for each in columns
    ]
