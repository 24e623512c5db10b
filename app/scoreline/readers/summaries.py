"""Stored summaries, from files or as the caller holds them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from scoreline.errors import InputError, Place, in_source
from scoreline.progress import tracked
from scoreline.readers.formats import decompress
from scoreline.readers.inputs import STANDARD_INPUT, LocalFile, unreadable_as_error
from scoreline.readers.json_body import read_json
from scoreline.settings import Limits

_NO_SUMMARY = "this is not a summary. Make one with `summarize`. To monitor rows, give `time`."


@dataclass(frozen=True)
class Summaries:
    # Not yet validated.
    values: list[object]
    # The file that each is from, if any.
    files: list[str | None]

    @property
    def task(self) -> str | None:
        """That of the first. Validation finds any other fault."""
        stated = self.values[0].get("task") if self.values and isinstance(self.values[0], dict) else None
        return stated if isinstance(stated, str) else None


def gather_summaries(items: Iterable[LocalFile | object], limits: Limits) -> Summaries:
    summaries = Summaries([], [])
    for item in tracked(items, "summaries"):
        file = item if isinstance(item, LocalFile) else None
        value = _read(file, limits) if file else item
        # An earlier merge's answer holds its summary beside its report.
        value = value.get("summary", value) if isinstance(value, dict) else value
        if isinstance(value, dict) and "format_version" not in value:
            loc, place = ("summaries", len(summaries.values)), Place(file.name) if file else None
            raise InputError(loc, _NO_SUMMARY, "summary_invalid", place)
        summaries.values.append(value)
        summaries.files.append(file.name if file else None)
    return summaries


def _read(file: LocalFile, limits: Limits) -> object:
    with in_source(file.name), unreadable_as_error(file.name):
        content = sys.stdin.buffer.read() if file.path == STANDARD_INPUT else Path(file.path).read_bytes()
        content = decompress(content, limits)
        if b"{" not in content[:64]:
            raise InputError((), _NO_SUMMARY, "summary_invalid")
        return read_json(content, limits)
