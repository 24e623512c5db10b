"""The names that pandas prints for its periods, which it stores as counts from the start of 1970."""

import numpy as np

_WEEK_ENDS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# By frequency, in its present and its earlier spelling: NumPy's unit.
_UNITS = {"M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_UNITS |= {"ms": "ms", "L": "ms", "us": "us", "U": "us", "ns": "ns", "N": "ns"}


def period_name(ordinal: int, frequency: str) -> str:
    """A multiple, such as 2M, counts single periods too."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit in ("Y", "A"):
        return str(1970 + ordinal)
    if unit == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    # 1970 began on a Thursday, three days after a Monday and four after a Sunday.
    if unit == "W":
        last_day = 7 * ordinal - 4 + _WEEK_ENDS.index(anchor or "SUN")
        return f"{_time(last_day - 6, 'D')}/{_time(last_day, 'D')}"
    if unit == "B":
        weeks, weekday = divmod(ordinal + 3, 5)
        return _time(7 * weeks + weekday - 3, "D")
    if unit not in _UNITS:
        raise ValueError("Not a frequency of pandas")
    return _time(60 * ordinal, "m") if _UNITS[unit] == "h" else _time(ordinal, _UNITS[unit])


def _time(count: int, unit: str) -> str:
    return str(np.array(count, f"datetime64[{unit}]")).replace("T", " ")
