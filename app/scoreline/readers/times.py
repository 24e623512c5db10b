"""A column of times as the periods that they fall in. A missing time is the null period.

Arrow reads a whole column of ISO 8601 in one call. Other text is split into a date, a time of day and an
offset, and the standard library reads each distinct one of those.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scoreline.core.arrays import Array, rank_rows
from scoreline.data.columns import Labels
from scoreline.errors import InputError, quote
from scoreline.readers.arrow_types import MIXED, is_number, is_text, pc, to_values
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import UNIX_UNITS, Period
from scoreline.settings import Limits

_SECOND = timedelta(seconds=1)
_STEPS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Python's dates end with the years 1 and 9999. A week's start and a zone's offset must stay within them.
_FIRST, _LAST = (np.datetime64(day, "s").astype(np.int64) for day in ("0001-01-09", "9999-12-24"))
_NO_TIME = ["", "NaT", "<NA>"]
_NUMBER = re.compile(r"[+-]?[0-9]{1,30}(?:\.[0-9]{0,30})?(?:[eE][+-]?[0-9]{1,2})?")

# What databases write after a time and ISO 8601 does not, each with its replacement.
_ENDINGS = ((r" ?([+-][0-9:]{4,5})(?: [A-Z]{3,5})?$", r"\1"), (r" ?(?:UTC|GMT|Z|z)$", "Z"))
# This matches any text. An offset counts only after a time of day, so 2026-03-02+05:00 is not five o'clock.
_PARTS = (
    r"(?is)^(?P<date>.*?)(?:,? *(?P<clock>[T ]\d\d?:\d\d(?::\d\d)?|T(?:\d\d){1,3})(?:[.,]\d+)?"
    r"[\s\pZ]?(?P<half>[AP]M)? ?(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?(?: [A-Z]{3,5})?)?)?$"
)
_WEEKDAY_OR_ORDINAL = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b"
)
# The spellings of a date that have only one reading, once its punctuation has become spaces.
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d%b%Y", "%d %b %y")
_EITHER_FIRST = re.compile(r"[0-9]{1,2}([/.-])[0-9]{1,2}\1([0-9]{4}|[0-9]{2})\b")

_ENDS_IN_UTC = re.compile(r"(?:Z|UTC|GMT)$")
# The strptime codes that Arrow reads as Python does, once these patterns have matched.
_PLAIN_CODES = {"%Y": "[1-9][0-9]{3}", "%m": "[0-9]{1,2}", "%d": "[0-9]{1,2}", "%H": "[0-9]{1,2}"}
_PLAIN_CODES |= {"%M": "[0-5]?[0-9]", "%S": "[0-5]?[0-9]"}
HOUR, DAY = 3600, 86_400
EPOCH = datetime(1970, 1, 1)
# NumPy's unit for each period. Its weeks start on a Thursday, as 1970 did, three days after a Monday.
_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M"}


class UndecidedError(InputError):
    """These rows can be read in two ways, but a later row may show which is meant."""


class Seconds(NamedTuple):
    """Times as seconds from 1970."""

    # NaN where the time is missing or cannot be read.
    values: Array
    # True for an instant, counted in UTC. False for what some clock showed.
    zoned: Array


class TimeReader:
    """Reads one column, a block at a time. It remembers whether the day or the month comes first."""

    def __init__(self, options: Truth, limits: Limits) -> None:
        self._options, self._limits = options, limits
        self._day_first: bool | None = None
        self._periods: set[str] = set()

    def read(self, cells: Any) -> Labels:
        """Each row's period. An error's `loc` is the row."""
        times = self._seconds(cells)
        rows = np.flatnonzero(~np.isnan(times.values))
        if not len(rows):
            return Labels([None], np.zeros(len(cells), np.int32))
        present, period = times.values[rows], self._options.chosen_period
        if (outside := (present < _FIRST) | (present > _LAST)).any():
            message = "This time is at or past the ends of the years 1 to 9999. Is `time_format` right?"
            raise InputError((int(rows[outside.argmax()]),), message, "time_format")
        found, names = _periods_of(*self._on_clock(present, times.zoned[rows], rows), period)
        self._periods.update(names)
        self._limits.check("max_slices", len(self._periods), (), "Choose a longer `period`.")
        codes = np.full(len(cells), len(names), np.int32)
        codes[rows] = found
        return Labels([*names, None], codes)

    def _seconds(self, cells: Any) -> Seconds:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return _from_timestamps(cells)
        text, spelling = pc.utf8_trim_whitespace(_as_text(cells)), self._options.time_format
        marks = pa.array([*_NO_TIME, *(self._options.missing_values or ())])
        text = pc.if_else(pc.is_in(text, marks), None, text)
        if (times := read_by_arrow(text, spelling)) is not None:
            return times
        times = self._by_parts(text) if spelling is None else read_by_python(text, spelling)
        unread = np.isnan(times.values) & text.is_valid().to_numpy(zero_copy_only=False)
        if unread.any() and spelling and cells.type == MIXED:
            # Cells that have a date's type are in ISO 8601 by now, whatever `time_format` says of text.
            typed = self._by_parts(pc.if_else(pc.match_substring_regex(text, r"^\d{4}-"), text, None))
            times.values[unread], times.zoned[unread] = typed.values[unread], typed.zoned[unread]
            unread &= np.isnan(times.values)
        if unread.any():
            row = int(unread.argmax())
            raise InputError((row,), self._why_not(text[row].as_py()), "time_format")
        return times

    def _by_parts(self, text: Any) -> Seconds:
        parts = pc.extract_regex(text.fill_null(""), _PARTS)
        dates, clocks, halves, offsets = parts.flatten()
        days = self._days(dates, text)
        # Without a time of day, 20260302 may as well be a count of seconds.
        days[pc.utf8_is_decimal(text.fill_null("")).to_numpy(zero_copy_only=False)] = np.nan
        clock = _each(clocks, _time_of_day)
        half = _each(halves, lambda half: ["AM", "PM"].index(half.upper()))
        on_dial = np.where(clock < 13 * HOUR, clock % (DAY / 2), np.nan)
        clock = np.where(np.isnan(half), clock, on_dial + half * (DAY / 2))
        zoned = pc.not_equal(offsets, "").to_numpy(zero_copy_only=False)
        return Seconds(days + clock - _each(offsets, _offset), zoned)

    def _days(self, dates: Any, text: Any) -> Array:
        day_first = _each(dates, lambda text: _start_of_day(text, "%d %m %Y"))
        month_first = _each(dates, lambda text: _start_of_day(text, "%m %d %Y"))
        if self._day_first is None:
            # A date such as 25/03/2026 has only one reading, and so shows the order of all.
            if (telling := np.isnan(day_first) != np.isnan(month_first)).any():
                self._day_first = bool(np.isnan(month_first[telling.argmax()]))
            elif (doubtful := np.abs(day_first - month_first) > 0).any():
                row = int(doubtful.argmax())
                raise UndecidedError((row,), self._why_not(text[row].as_py(), valid=True), "time_format")
        return day_first if self._day_first else month_first

    def _why_not(self, text: str, valid: bool = False) -> str:
        shown = quote(text)
        if spelling := self._options.time_format:
            return f"{shown} is not a time in the `time_format` {quote(spelling)}."
        if _NUMBER.fullmatch(text):
            return (
                f"{shown} is a bare number. Say what it counts with `time_format`: unix for seconds from "
                "1970, unix_ms, unix_us or unix_ns; or codes such as %Y%m%d. "
                "If it is a spreadsheet's count of days, format those cells as dates."
            )
        if (found := _EITHER_FIRST.match(text)) and (valid or len(found[2]) == 2):
            year = "%Y" if valid else "%y"
            return (
                f"{shown} may have the day or the month first. Say which with `time_format`: "
                f"{found[1].join(['%d', '%m', year])} or {found[1].join(['%m', '%d', year])}, "
                "then any time of day, as in %H:%M."
            )
        if found and self._day_first is not None:
            first = "day" if self._day_first else "month"
            return f"{shown} is not a time with the {first} first, as other rows have it. Correct it."
        return (
            f"{shown} is not a time in ISO 8601, such as 2026-03-02 or 2026-03-02T14:30:00Z, or does not "
            "exist. Give another spelling's `time_format`, or list a mark for no time in `missing_values`."
        )

    def _on_clock(self, times: Array, zoned: Array, rows: Array) -> tuple[Array, Array]:
        """What the zone's clocks showed at each time, and their offset where the period needs it."""
        clock, offsets, zone = times.astype(np.int64), np.zeros(len(rows), np.int64), self._options.zone
        offsets[zoned] = _offsets(clock[zoned], zone, zone.fromutc)
        clock += offsets
        if self._options.chosen_period != "hour":
            return clock, offsets
        # Where the clocks skip or repeat a time, its two folds have different offsets.
        before, after = (_offsets(clock[~zoned], zone, methodcaller("replace", fold=fold)) for fold in (0, 1))
        if (before != after).any():
            first = int((before != after).argmax())
            message = (
                f"The clocks of {zone} {'repeat' if before[first] > after[first] else 'skip'} "
                f"{clock[~zoned][first].astype('datetime64[s]')}, so its hour is unknown. "
                "Give times with an offset, or choose a longer `period`."
            )
            raise InputError((int(rows[~zoned][first]),), message, "ambiguous_time")
        offsets[~zoned] = before
        return clock, offsets


def _as_text(cells: Any) -> Any:
    if cells.type == MIXED:
        values = (None if value is None or value != value else str(value) for value in to_values(cells))
        cells = pa.array((text and text.encode(errors="backslashreplace") for text in values), pa.binary())
    elif pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        # pandas turns whole numbers into floats when one is missing. They must not get an exponent.
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())
    elif not is_text(cells.type) and not is_number(cells.type):
        raise InputError((0,), f"A value of the type {quote(str(cells.type))} is not a time.", "time_format")
    return cells.cast(pa.string())


def _from_timestamps(cells: Any) -> Seconds:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    return _from_counts(cells.cast(pa.int64()), _STEPS[cells.type.unit], cells.type.tz is not None)


def _from_counts(counts: Any, steps: int, zoned: bool) -> Seconds:
    values = (counts.fill_null(0).to_numpy() // steps).astype(np.float64)
    values[counts.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return Seconds(values, np.full(len(values), zoned))


def read_by_arrow(text: Any, spelling: str | None) -> Seconds | None:
    """The fast way. None unless Arrow reads every value."""
    try:
        if spelling is None:
            first = next(iter(text.drop_null()[:1].to_pylist()), "")
            for ending, replacement in _ENDINGS:
                if re.sub(ending, replacement, first) != first:
                    text = pc.replace_substring_regex(text, ending, replacement)
            # Arrow refuses a column in which only some values have an offset.
            zoned = re.search(r"[T ].*[Zz+-]|UTC|GMT", first)
            return _from_timestamps(text.cast(pa.timestamp("ns", "UTC" if zoned else None)))
        if spelling in UNIX_UNITS:
            whole = pc.all(pc.match_substring_regex(text, "^-?[0-9]+$")).as_py()
            return _from_counts(text.cast(pa.int64()), UNIX_UNITS[spelling], True) if whole else None
        parts = re.split("(%.)", spelling)
        if not set(parts[1::2]) <= _PLAIN_CODES.keys() or "%d" not in parts or _ENDS_IN_UTC.search(spelling):
            return None
        pattern = "".join(_PLAIN_CODES.get(part) or re.escape(part) for part in parts)
        if not pc.all(pc.match_substring_regex(text, f"^{pattern}$")).as_py():
            return None
        return _from_timestamps(pc.strptime(text, spelling, "s"))
    except pa.ArrowInvalid:
        return None


def read_by_python(text: Any, spelling: str) -> Seconds:
    """Any `time_format`, with one call for each distinct value."""

    def seconds(value: str) -> float:
        if spelling in UNIX_UNITS:
            return float(value) // UNIX_UNITS[spelling] if _NUMBER.fullmatch(value) else np.nan
        found = datetime.strptime(value, spelling)
        return (found.replace(tzinfo=found.tzinfo or UTC) - EPOCH.replace(tzinfo=UTC)) // _SECOND

    zoned = spelling in UNIX_UNITS or "%z" in spelling or bool(_ENDS_IN_UTC.search(spelling))
    return Seconds(_each(text.fill_null(""), seconds), np.full(len(text), zoned))


def _each(text: Any, read: Callable[[str], float]) -> Array:
    """A number for each text, or NaN where `read` refuses it. Each distinct text is read once."""
    coded = text.dictionary_encode()
    values = np.full(len(coded.dictionary), np.nan)
    for code, value in enumerate(coded.dictionary.to_pylist()):
        with suppress(ValueError, OverflowError):
            values[code] = read(value)
    return np.asarray(values.take(coded.indices.to_numpy()))


def _start_of_day(text: str, order: str) -> float:
    """`order` is the format for a date that has the year last and no month's name."""
    with suppress(ValueError):
        return (date.fromisoformat(text) - EPOCH.date()) // _SECOND
    words = " ".join(re.findall(r"[^-/., ]+", _WEEKDAY_OR_ORDINAL.sub("", text.lower())))
    for spelling in (order, *_DATE_FORMATS):
        with suppress(ValueError):
            return (datetime.strptime(words, spelling) - EPOCH) // _SECOND
    return np.nan


def _time_of_day(text: str) -> float:
    """The text starts with the T or the space that stood before it."""
    clock = time.fromisoformat(("0" if text[2:3] == ":" else "") + text[1:] or "00")
    return (clock.hour * 60 + clock.minute) * 60 + clock.second


def _offset(text: str) -> float:
    if not text.startswith(("+", "-")):
        return 0
    return (time.fromisoformat(f"00:00{text.split()[0]}").utcoffset() or timedelta()) // _SECOND


def _offsets(times: Array, zone: tzinfo, on_clock: Callable[[datetime], datetime]) -> Array:
    """How far the zone's clocks are ahead of UTC at each time. They change once a day at most.

    `on_clock` gives what the clocks show at such a time.
    """
    if zone is UTC or not len(times):
        return np.zeros(len(times), np.int64)

    def exactly(times: Array) -> Array:
        times, codes = np.unique(times, return_inverse=True)
        moments = ((EPOCH + each * _SECOND).replace(tzinfo=zone) for each in times.tolist())
        ahead: Array = np.array([on_clock(each).utcoffset() for each in moments], "m8[s]")
        return ahead.astype(np.int64).take(codes)

    days, examples = rank_rows([times // DAY], len(times))
    starts = times[examples] // DAY * DAY
    found: Array = exactly(starts).take(days)
    changing = (exactly(starts) != exactly(starts + DAY)).take(days)
    found[changing] = exactly(times[changing])
    return found


def _periods_of(clock: Array, offsets: Array, period: Period) -> tuple[Array, list[str]]:
    """Each time's period as a code, and the periods' names: 2026-03, 2026-03-02 or 2026-03-02T10:00+01:00."""
    shift = np.timedelta64(3 * (period == "week"), "D")
    units = (clock.astype("datetime64[s]") + shift).astype(f"datetime64[{_UNITS[period]}]")
    # An hour that the clocks repeat is two periods. A day is one, however long.
    codes, examples = rank_rows([units.view(np.int64), *[offsets] * (period == "hour")], len(clock))
    starts = units[examples] - shift
    if period != "hour":
        return codes, np.datetime_as_string(starts, "M" if period == "month" else "D").tolist()
    zones = (timezone(timedelta(seconds=offset)) for offset in offsets[examples].tolist())
    hours = (start.replace(tzinfo=zone) for start, zone in zip(starts.tolist(), zones, strict=True))
    return codes, [hour.isoformat(timespec="minutes") for hour in hours]
