"""Times cut into hours, days, weeks or months on the clocks of one zone. A time is in seconds from 1970."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

import numpy as np

from scoreline.core.arrays import Array, rank_rows

Period = Literal["hour", "day", "week", "month"]
HOUR, DAY = 3600, 86_400
EPOCH = datetime(1970, 1, 1)
# NumPy's unit for each period. Its weeks start on a Thursday, as 1970 did, three days after a Monday.
_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M"}


def offsets_at(instants: Array, zone: tzinfo) -> Array:
    """How far the zone's clocks are ahead of UTC at each instant. They change once a day at most."""
    if zone is UTC:
        return np.zeros(len(instants), np.int64)

    def offsets(steps: Array, seconds: int) -> Array:
        codes, examples = rank_rows([steps], len(steps))
        times = steps[examples] * seconds
        local = ((EPOCH + timedelta(seconds=each)).replace(tzinfo=zone) for each in times.tolist())
        ahead: Array = np.array([zone.fromutc(each).utcoffset() for each in local], "m8[s]")
        return ahead.astype(np.int64).take(codes)

    found = offsets(instants // DAY, DAY)
    changing = found != offsets(instants // DAY + 1, DAY)
    found[changing] = offsets(instants[changing], 1)
    return found


def offsets_on_clock(clock: Array, zone: tzinfo) -> tuple[Array, Array]:
    """The offset of each time as the clocks show it, and how often they show it: 0, 1 or 2 times."""
    earlier, later = offsets_at(clock - DAY, zone), offsets_at(clock + DAY, zone)
    fits_earlier = offsets_at(clock - earlier, zone) == earlier
    fits_later = (later != earlier) & (offsets_at(clock - later, zone) == later)
    return np.where(fits_earlier, earlier, later), fits_earlier.astype(np.int8) + fits_later


def cut(clock: Array, offsets: Array, period: Period) -> tuple[Array, list[str]]:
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


def in_time_order(names: list[str]) -> list[str]:
    """Dates sort as text. Hours do not: 02:00+02:00 comes before 02:00+01:00."""
    try:
        return sorted(sorted(names), key=datetime.fromisoformat)
    except (ValueError, TypeError):
        return sorted(names)
