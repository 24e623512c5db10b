"""Times as seconds from 1970. Arrow reads a column of one usual spelling; Python reads any value."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.arrays import Array
from scoreline.core.periods import EPOCH
from scoreline.core.progress import tracked
from scoreline.errors import InputError, quote
from scoreline.schemas.times import UNIX_UNITS

_SECOND = timedelta(seconds=1)
_NUMBER = re.compile(r"[+-]?[0-9]{1,30}(?:\.[0-9]{0,30})?(?:[eE][+-]?[0-9]{1,2})?")
_DAY_OR_MONTH_FIRST = re.compile(r"[0-9]{1,2}([/.-])[0-9]{1,2}\1[0-9]{2,4}\b")
# What databases write after a time and ISO 8601 does not, each with its replacement.
_ENDINGS = ((r" ?([+-][0-9:]{4,5})(?: [A-Z]{3,5})?$", r"\1"), (r" ?(?:UTC|GMT|Z|z)$", "Z"))
_ENDS_IN_UTC = re.compile(r"(?:Z|UTC|GMT)$")
# The codes that Arrow reads as Python does, once these patterns have matched.
_PLAIN_CODES = {"%Y": "[1-9][0-9]{3}", "%m": "[0-9]{1,2}", "%d": "[0-9]{1,2}", "%H": "[0-9]{1,2}"}
_PLAIN_CODES |= {"%M": "[0-5]?[0-9]", "%S": "[0-5]?[0-9]"}
_STEPS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Seconds:
    # NaN where the time is missing.
    values: Array
    # True for an instant, counted in UTC; false for what some clock showed.
    zoned: Array

    def take(self, index: Array) -> "Seconds":
        return Seconds(self.values.take(index), self.zoned.take(index))


def from_timestamps(cells: Any) -> Seconds:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    return _from_counts(cells.cast(pa.int64()), _STEPS[cells.type.unit], cells.type.tz is not None)


def _from_counts(counts: Any, steps: int, zoned: bool) -> Seconds:
    values = (counts.fill_null(0).to_numpy() // steps).astype(np.float64)
    values[counts.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return Seconds(values, np.full(len(values), zoned))


def from_uniform_text(text: Any, spelling: str | None) -> Seconds | None:
    """None unless Arrow reads every value."""
    try:
        if spelling is None:
            return _iso_column(text)
        if spelling in UNIX_UNITS:
            whole = pc.all(pc.match_substring_regex(text, "^-?[0-9]+$")).as_py()
            return _from_counts(text.cast(pa.int64()), UNIX_UNITS[spelling], True) if whole else None
        parts = re.split("(%.)", spelling)
        if not set(parts[1::2]) <= _PLAIN_CODES.keys() or "%d" not in parts or _ENDS_IN_UTC.search(spelling):
            return None
        pattern = "".join(_PLAIN_CODES.get(part) or re.escape(part) for part in parts)
        if not pc.all(pc.match_substring_regex(text, f"^{pattern}$")).as_py():
            return None
        return from_timestamps(pc.strptime(text, spelling, "s"))
    except pa.ArrowInvalid:
        return None


def _iso_column(text: Any) -> Seconds:
    first = text.drop_null()[0].as_py()
    for ending, replacement in _ENDINGS:
        if re.sub(ending, replacement, first) != first:
            text = pc.replace_substring_regex(text, ending, replacement)
    # Arrow refuses a column in which only some values have an offset.
    zoned = re.search(r"[T ].*[Zz+-]|UTC|GMT", first)
    return from_timestamps(text.cast(pa.timestamp("ns", "UTC" if zoned else None)))


def from_values(values: list[object], spelling: str | None) -> Seconds:
    """An error's `loc` is the place of the value."""
    seconds, zoned = np.full(len(values), np.nan), np.zeros(len(values), np.bool_)
    for index, value in enumerate(tracked(values, "times")):
        if value is not None:
            try:
                seconds[index], zoned[index] = _read(value, spelling)
            except (ValueError, OverflowError):
                raise InputError((index,), _why_not(value, spelling), "time_format") from None
    return Seconds(seconds, zoned)


def _read(value: object, spelling: str | None) -> tuple[int, bool]:
    if isinstance(value, datetime):
        time = value
    elif isinstance(value, date):
        time = datetime(value.year, value.month, value.day)
    elif isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise ValueError
    elif spelling in UNIX_UNITS:
        if not _NUMBER.fullmatch(str(value)):
            raise ValueError
        above, below = Decimal(str(value)).as_integer_ratio()
        return above // (below * UNIX_UNITS[spelling]), True
    elif spelling is not None:
        time = datetime.strptime(
            str(value).removesuffix(".0") if isinstance(value, float) else str(value), spelling
        )
        if time.tzinfo is None and _ENDS_IN_UTC.search(spelling):
            time = time.replace(tzinfo=UTC)
    else:
        time = _iso(str(value))
    offset = time.utcoffset()
    return (time.replace(tzinfo=None) - EPOCH - (offset or timedelta())) // _SECOND, offset is not None


def _iso(text: str) -> datetime:
    # Python would read some counts of seconds as dates without hyphens.
    if _NUMBER.fullmatch(text):
        raise ValueError
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        for ending, replacement in _ENDINGS:
            text = re.sub(ending, replacement, text)
        return datetime.fromisoformat(text)


def _why_not(value: object, spelling: str | None) -> str:
    shown = quote(value)
    if spelling is not None:
        return f"{shown} is not a time in the `time_format` {quote(spelling)}."
    if _NUMBER.fullmatch(str(value)):
        return (
            f"{shown} is a bare number. Say what it counts with `time_format`: unix for seconds from 1970, "
            "unix_ms, unix_us or unix_ns; or codes such as %Y%m%d."
        )
    if found := _DAY_OR_MONTH_FIRST.match(str(value)):
        day_first, month_first = (found[1].join(codes) for codes in (("%d", "%m", "%Y"), ("%m", "%d", "%Y")))
        return (
            f"{shown} may have the day or the month first. Say which with `time_format`: "
            f"{day_first} or {month_first}, then any time of day, as in %H:%M."
        )
    return (
        f"{shown} is not a time in ISO 8601, such as 2026-03-02 or 2026-03-02T14:30:00Z. "
        "Give another spelling's `time_format`, or list a mark for no time in `missing_values`."
    )
