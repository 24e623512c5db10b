"""Timestamps that were sent as a group, where each becomes a slice of its own."""

import re
from collections.abc import Sequence

_TIMESTAMP = re.compile(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}[T ][0-9]{1,2}:([0-9]{2}(?::[0-9]{2})?)")
# A few times may well name runs or releases.
_FEW = 10
USE_TIME = "Give timestamps as `time`, with a `period` such as day or week."


def are_raw_times(values: Sequence[str | None]) -> bool:
    """Times that are all on the hour have been cut into periods already."""
    if len(values) <= _FEW:
        return False
    on_the_hour = True
    for value in filter(None, values):
        if not (found := _TIMESTAMP.match(value)):
            return False
        on_the_hour = on_the_hour and found[1] in ("00", "00:00")
    return not on_the_hour
