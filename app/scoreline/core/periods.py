"""Times cut into hours, days, weeks or months on the clocks of one zone. A time is in seconds from 1970."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

import numpy as np

from scoreline.core.arrays import Array, rank_rows, rank_values

Period = Literal["hour", "day", "week", "month"]
HOUR, DAY = 3600, 86_400
EPOCH = datetime(1970, 1, 1)
# 1970 began on a Thursday.
_DAYS_AFTER_MONDAY = 3


def offsets_at(instants: Array, zone: tzinfo) -> Array:
    """How far the zone's clocks are ahead of UTC at each instant. They change once a day at most."""
    if zone is UTC:
        return np.zeros(len(instants), np.int64)

    def offset(instant: int) -> int:
        local = (EPOCH.replace(tzinfo=UTC) + timedelta(seconds=instant)).astimezone(zone)
        return (local.utcoffset() or timedelta()) // timedelta(seconds=1)

    def change(start: int, before: int) -> int:
        return start + bisect_left(range(start, start + DAY), True, key=lambda each: offset(each) != before)

    days, size = rank_values(instants // DAY)
    starts = np.empty(size, np.int64)
    starts[days] = instants // DAY * DAY
    table = np.empty((3, size), np.int64)
    for index, start in enumerate(starts.tolist()):
        before, after = offset(start), offset(start + DAY)
        table[:, index] = before, after, start if before == after else change(start, before)
    before_change, after_change, changes = table.take(days, axis=1)
    return np.asarray(np.where(instants < changes, before_change, after_change))


def offsets_on_clock(clock: Array, zone: tzinfo) -> tuple[Array, Array]:
    """The offset of each time as the clocks show it, and how often they show it: 0, 1 or 2 times."""
    earlier, later = offsets_at(clock - DAY, zone), offsets_at(clock + DAY, zone)
    fits_earlier = offsets_at(clock - earlier, zone) == earlier
    fits_later = (later != earlier) & (offsets_at(clock - later, zone) == later)
    return np.where(fits_earlier, earlier, later), fits_earlier.astype(np.int8) + fits_later


def period_starts(clock: Array, period: Period) -> Array:
    """When each time's period starts, on the same clock."""
    if period == "hour":
        return np.asarray(clock // HOUR * HOUR)
    days = clock // DAY
    if period == "week":
        days -= (days + _DAYS_AFTER_MONDAY) % 7
    elif period == "month":
        days = days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return np.asarray(days * DAY)


def cut(clock: Array, offsets: Array, period: Period) -> tuple[Array, Array, Array]:
    """Each time's period as a code, and each period's start and offset."""
    starts = period_starts(clock, period)
    # An hour that the clocks repeat is two periods. A day is one, however long.
    codes, examples = rank_rows(
        [starts // HOUR, offsets] if period == "hour" else [starts // DAY], len(clock)
    )
    return codes, starts[examples], offsets[examples]


def period_name(start: int, offset: int, period: Period) -> str:
    """2026-03, 2026-03-02 or 2026-03-02T10:00+01:00."""
    time = EPOCH + timedelta(seconds=start)
    if period == "hour":
        return time.replace(tzinfo=timezone(timedelta(seconds=offset))).isoformat(timespec="minutes")
    day = time.date().isoformat()
    return day[:-3] if period == "month" else day


def in_time_order(names: list[str]) -> list[str]:
    """Dates sort as text. Hours do not: 02:00+02:00 comes before 02:00+01:00."""
    try:
        return sorted(sorted(names), key=datetime.fromisoformat)
    except (ValueError, TypeError):
        return sorted(names)
