"""Tools whose output is nearly delimited text, and the changes that make it so."""

import re
from collections.abc import Callable
from dataclasses import replace

from scoreline.readers.tables.header import Header

_WEKA_NAMES = ["inst#", "actual", "predicted", "error"]
# In aligned text, a right answer has nothing under `error`.
_WEKA_NO_ERROR = re.compile(rb"^( *+[0-9]++ ++\S++ ++\S++) ++(?!\+ )", re.MULTILINE)
# The likeliest class has a star.
_WEKA_STAR = re.compile(rb"(?<=[,\t ])\*(?=[0-9])")
_WEKA_ALIGNED_SCORES = re.compile(rb"(?<= )[0-9.]++(?:,[0-9.]++)++")


def dialect_of(header: Header) -> tuple[Header, Callable[[bytes], bytes]]:
    """The header as it is meant, and what to do to the lines below it."""
    if header.delimiter == " ":
        return header, _aligned_weka if header.names[:4] == _WEKA_NAMES else _doubled_quotes
    if header.names[:5] == [*_WEKA_NAMES, "distribution"]:
        return _name_scores(header), _without_stars
    return header, bytes


def _name_scores(header: Header) -> Header:
    """Weka heads only the first class's scores. The others become distribution_2 and so on."""
    others = [name or f"distribution_{number}" for number, name in enumerate(header.names[5:], 2)]
    return replace(header, names=[*header.names[:5], *others])


def _without_stars(lines: bytes) -> bytes:
    return _WEKA_STAR.sub(b"", lines)


def _aligned_weka(lines: bytes) -> bytes:
    return _WEKA_ALIGNED_SCORES.sub(rb"[\g<0>]", _WEKA_NO_ERROR.sub(rb"\1 - ", _without_stars(lines)))


def _doubled_quotes(lines: bytes) -> bytes:
    """R's write.table puts a backslash before a quote inside a cell."""
    return lines.replace(b'\\"', b'""')
