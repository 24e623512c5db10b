"""How a value gets its name as a label."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from scoreline.errors import InputError, quote

FILL_OR_DROP = (
    'If only some rows are labelled, set `missing` to "estimate", which estimates the metrics of all '
    'rows. If the row does not belong to the job, as with padding, or lacks a model\'s output, use "drop".'
)
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_DECIMAL = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[+-][0-9]{2,3})?|inf)")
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
    if not isinstance(value, float) or not math.isfinite(value):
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


def mark_name(value: Any) -> str:
    """What marks a missing value may be any number, such as -99.9 or 1e20."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < _EXACT_FLOATS):
        return repr(value)
    return label_name(value)


def label_from_text(text: str) -> str:
    """A label in a file or a query, where nothing tells a number or a boolean from text."""
    if whole := _WHOLE_TEXT.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if _EXPONENT_FORM.fullmatch(text) and float(text).is_integer() and abs(float(text)) < _EXACT_FLOATS:
        return str(int(float(text)))
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def are_whole_numbers(names: Iterable[str]) -> bool:
    return all(map(_WHOLE.fullmatch, names))


def in_label_order(names: Iterable[str]) -> list[str]:
    """Numeric when all are numbers, else by code point."""
    ordered = sorted(names)
    return sorted(ordered, key=int) if are_whole_numbers(ordered) else ordered


def in_group_order(names: Iterable[str]) -> list[str]:
    """The same for a group's values, whose numbers may be fractions."""
    ordered = sorted(names)
    return sorted(ordered, key=Decimal) if all(map(_DECIMAL.fullmatch, ordered)) else ordered
