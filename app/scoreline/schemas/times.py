"""The column of times, and how it is read and cut into the group `time`."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Annotated, Literal, Self, cast
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, model_validator

from scoreline.errors import InputError, nearest, quote
from scoreline.schemas.base import Model, Name
from scoreline.schemas.columns import ColumnType

Period = Literal["hour", "day", "week", "month"]
TIME = "time"
# The values of `time_format` for a count from 1970, with the steps in a second.
UNIX_UNITS = {"unix": 1, "unix_ms": 10**3, "unix_us": 10**6, "unix_ns": 10**9}
# Its parts all differ, and its hour is after noon, so a format that mistakes one cannot give it back.
_SAMPLE = datetime(2001, 2, 13, 16, 5, 6, tzinfo=UTC)
_PARTS_NEEDED = {"month": 2, "week": 3, "day": 3, "hour": 4}
_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H, or %I with %p"}
_STORED_NAME = re.compile(rf"{TIME} \((hour|day|week|month), (\S+)\)")

Times = Annotated[
    object, ColumnType("times", {"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "null"}]})
]


@cache
def _zone_names() -> dict[str, str]:
    # `localtime` is whatever zone the machine is set to.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


def _known_zone(name: str) -> str:
    if name == "UTC":
        return name
    zones = _zone_names()
    if name.lower() not in zones:
        likely = f"The nearest is {nearest(name, zones.values())}." if name[:1].isalpha() else ""
        message = f"{quote(name)} is not a time zone. Give an IANA name, such as Europe/Paris. {likely}"
        raise InputError((), message.strip(), "unknown_timezone")
    return zones[name.lower()]


class TimeDetails(Model):
    time: Times | None = Field(
        None, description="Each row's time, in ISO 8601. Cut into periods, it becomes the group named time."
    )
    period: Period | None = Field(
        None, description="What `time` is cut into: hour, day (the default), week (from Monday) or month."
    )
    timezone: Annotated[Name, AfterValidator(_known_zone)] | None = Field(
        None,
        description="The IANA zone whose clocks cut `time`; default UTC. A time with no offset is on them.",
    )
    time_format: Name | None = Field(
        None,
        description="How `time` is spelt, if not in ISO 8601: strptime codes such as %d/%m/%Y %H:%M, "
        "or unix, unix_ms, unix_us or unix_ns for a count from 1970.",
    )

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone and self.timezone != "UTC" else UTC

    @property
    def chosen_period(self) -> Period:
        return self.period or "day"

    @model_validator(mode="after")
    def _check_time(self) -> Self:
        if self.time is None:
            for name in ("period", "timezone", "time_format"):
                # Beside summaries, they are checked against the periods that those were cut into.
                if getattr(self, name) is not None and getattr(self, "summaries", None) is None:
                    raise InputError(
                        (name,), f"`{name}` needs `time`, the column of times. Add it.", "missing"
                    )
            return self
        for field in ("groups", "group_by"):
            if TIME in (getattr(self, field, None) or ()):
                message = (
                    f"`time` becomes the group {quote(TIME)}, so `{field}` cannot have one of that name."
                )
                raise InputError((field,), message, "duplicate")
        if self.time_format is not None and self.time_format not in UNIX_UNITS:
            _check_format(self.time_format, self.chosen_period)
        return self


def _check_format(spelling: str, period: Period) -> None:
    def refusal(problem: str) -> InputError:
        return InputError(("time_format",), f"{quote(spelling)} {problem}", "time_format")

    codes = re.findall("%.?", spelling)
    if "%Z" in codes:
        raise refusal("has %Z, but a zone's abbreviation can mean several zones. Use %z, or `timezone`.")
    try:
        # strftime reads a number after % as a width, and would fill it.
        readable = all(code[1:].isalpha() or code == "%%" for code in codes)
        read = datetime.strptime(_SAMPLE.strftime(spelling), spelling) if codes and readable else None
    except (ValueError, re.error):
        read = None
    if read is None:
        raise refusal(f"is no format. Use strptime codes, as in %d/%m/%Y %H:%M, or {', '.join(UNIX_UNITS)}.")
    for part in list(_PARTS)[: _PARTS_NEEDED[period]]:
        if getattr(read, part) != getattr(_SAMPLE, part):
            raise refusal(f"does not give the {part} ({_PARTS[part]}), which periods of one {period} need.")


def stored_name(request: TimeDetails) -> str:
    """What a summary calls the group. Summaries merge only if their groups agree, so other cuts never do."""
    return f"{TIME} ({request.chosen_period}, {request.zone})"


def is_stored_time(by: str) -> bool:
    return bool(_STORED_NAME.fullmatch(by))


def stored_period(groups: Iterable[str]) -> tuple[Period, str] | None:
    """The period and the zone of a summary with these group columns, if it was made with `time`."""
    found = [match for by in groups if (match := _STORED_NAME.fullmatch(by))]
    return (cast(Period, found[0][1]), found[0][2]) if len(found) == 1 else None


def start_of(period: str) -> datetime:
    """The moment at which a period begins, from its name. Only an hour's name has an offset."""
    start = datetime.fromisoformat(f"{period}-01" if len(period) == len("2026-03") else period)
    return start.replace(tzinfo=start.tzinfo or UTC)


def in_time_order(names: list[str]) -> list[str]:
    """Dates sort as text. Hours do not: 02:00+02:00 comes before 02:00+01:00."""
    try:
        return sorted(sorted(names), key=datetime.fromisoformat)
    except (ValueError, TypeError):
        return sorted(names)
