"""A stretch of JSON text as Python values, with no key given twice."""

import json
import re
from typing import Any

import orjson

# How orjson writes 1e18 and more, which may be an integer that it rounded.
_HUGE_NUMBER = re.compile(rb"e\+?[1-9][0-9]++[,\]}]")


class RepeatedKeyError(ValueError):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen: dict[str, int] = {}
        raise RepeatedKeyError(next(key for i, (key, _) in enumerate(pairs) if seen.setdefault(key, i) != i))
    return fields


DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def parse_fast(text: str, by_line: bool = False) -> Any:
    """Exactly what DECODER would give, or None, which leaves the text to it."""
    try:
        values = list(map(orjson.loads, text.split("\n"))) if by_line else orjson.loads(text)
        written = orjson.dumps(values)
    except (ValueError, TypeError):
        return None
    # orjson keeps the last of repeated keys. Written out again, the values then have fewer colons.
    same_keys = written.count(b":") == text.count(":") and ("\\" not in text or "\\u003" not in text)
    return values if same_keys and not _HUGE_NUMBER.search(written) else None
