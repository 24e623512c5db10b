"""Labels: how a value gets its name, and a column of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.errors import InputError, quote

FILL_OR_DROP = "Fill it in or remove the row. `missing` can drop rows that lack the truth or an output."
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_WHOLE_TEXT = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+)?")
# As numpy.savetxt and C's %e write any number. A name such as 1e3 or 2E10 has another form.
_EXPONENT_FORM = re.compile(r"-?[0-9]\.[0-9]{6,20}e\+[0-9]{2}")
_EXACT_FLOATS = 2**53


def label_name(value: Any) -> str:
    """1, 1.0, "1" and true are all the label "1"."""
    if isinstance(value, str):
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise InputError((), f"{quote(value)} holds half of a surrogate pair. Give valid Unicode text.")
        return value
    if isinstance(value, int):
        return str(int(value))
    if not isinstance(value, float) or not np.isfinite(value):
        advice = FILL_OR_DROP if value is None or isinstance(value, float) else "Give one per row."
        message = f"A label is a string, a whole number or a boolean, not {quote(value)}. {advice}"
        raise InputError((), message, "label_type")
    if not value.is_integer():
        message = (
            f"{quote(value)} is not a label; these look like scores: give them as `y_score`. "
            "If they are names, give them as strings."
        )
        raise InputError((), message, "label_type")
    if abs(value) >= _EXACT_FLOATS:
        message = f"{quote(value)} may have lost digits. Write it with no point or exponent, or as a string."
        raise InputError((), message, "label_type")
    return str(int(value))


def group_name(value: Any) -> str | None:
    """A group's value may be a fraction too, such as a dose. Null and NaN are None."""
    if isinstance(value, float) and not value.is_integer():
        return None if value != value else repr(value)
    return None if value is None else label_name(value)


def label_from_text(text: str) -> str:
    """A label in a file or a query, where nothing tells a number or a boolean from text."""
    if whole := _WHOLE_TEXT.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if _EXPONENT_FORM.fullmatch(text) and float(text).is_integer() and abs(float(text)) < _EXACT_FLOATS:
        return str(int(float(text)))
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def in_label_order(names: Iterable[str]) -> list[str]:
    """Numeric when all are numbers, else by code point."""
    ordered = sorted(names)
    return sorted(ordered, key=int) if all(map(_WHOLE.fullmatch, ordered)) else ordered


@dataclass(frozen=True)
class Labels:
    """A label per row, as an index into `names`. Names are distinct; None stands for null."""

    names: list[str | None]
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def present(self) -> list[str | None]:
        """The names that some row has."""
        if len(self.names) <= 4:
            # A few comparisons beat bincount, which first widens every code to 64 bits.
            return [name for code, name in enumerate(self.names) if (self.codes == code).any()]
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes)).tolist()]

    def take(self, index: Array) -> "Labels":
        return Labels(self.names, self.codes[index])

    def equals(self, name: str | None) -> Array:
        same: Array = self.codes == (self.names.index(name) if name in self.names else len(self.names))
        return same

    def recode(self, order: Iterable[str | None], missing: int = -1) -> Array:
        """Each row's index in `order`."""
        index = {name: code for code, name in enumerate(order)}
        return np.array([index.get(name, missing) for name in self.names], np.intp).take(self.codes)


@dataclass(frozen=True)
class LabelLists:
    """Any number of labels per row: each label with the row it belongs to."""

    labels: Labels
    rows: Array
    length: int

    def __len__(self) -> int:
        return self.length

    def take(self, index: Array) -> "LabelLists":
        moved_to = np.full(self.length, -1)
        moved_to[index] = np.arange(len(index))
        kept = np.flatnonzero(moved_to[self.rows] >= 0)
        return LabelLists(self.labels.take(kept), moved_to[self.rows[kept]], len(index))
