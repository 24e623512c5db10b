"""Cells or values to each row's period. A missing time is the null period."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core import periods
from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint
from scoreline.data.columns import Column, concatenate
from scoreline.data.labels import Labels
from scoreline.data.missing import Missing
from scoreline.errors import InputError, quote
from scoreline.readers.frames import arrow_cells
from scoreline.readers.tables import cell_types as types
from scoreline.readers.times.parsing import Seconds, from_timestamps, from_uniform_text, from_values
from scoreline.schemas.base import Model
from scoreline.schemas.raw import RawArray, as_list, pieces_of
from scoreline.schemas.requests import RowDetails
from scoreline.settings import Limits

# Few enough rows that no step on them holds up a checkpoint.
_AT_ONCE = 2**18
# Python's dates end with the years 1 and 9999. A week's start and a zone's offset must stay within them.
_FIRST, _LAST = (np.datetime64(day, "s").astype(np.int64) for day in ("0001-01-09", "9999-12-24"))
# No time is spelt at greater length. A longer text is cut, and then refused.
_LONGEST = 100


def read_times(value: object, request: Model, limits: Limits) -> Column:
    """From a JSON array, a table's cells or any of Python's columns. An error's `loc` is the row."""
    if not isinstance(request, RowDetails):
        raise TypeError("Only a request for rows has times")
    missing = Missing(True, ["", "NaT", *(request.missing_values or ())])
    parts, start = [Labels([], np.empty(0, np.int32))], 0
    found: set[str | None] = set()
    for cells in _blocks(value, limits):
        checkpoint()
        try:
            parts.append(_periods(_seconds(cells, request.time_format, missing), request, limits))
        except InputError as error:
            raise error.at((start + int(error.loc[0]),) if error.loc else ()) from None
        found.update(parts[-1].names)
        _check_periods(len(found - {None}), limits)
        start += len(cells)
    return concatenate(parts)


def _check_periods(number: int, limits: Limits) -> None:
    limits.check("max_slices", number, (), "Choose a longer `period`.")


def _blocks(value: Any, limits: Limits) -> Iterator[Any]:
    """Arrow arrays and lists."""
    columns: Iterable[Any]
    if isinstance(value, RawArray):
        columns = (as_list(piece) for _, piece in pieces_of(value, floats=False))
    elif isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "M":
        columns = [pa.array(np.ma.filled(value.astype("datetime64[s]"), np.datetime64("NaT", "s")))]
    elif hasattr(value, "columns") or isinstance(value, str | bytes | Mapping | Set):
        columns = []
    elif hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__") or hasattr(value, "tz"):
        columns = [arrow_cells(value, limits)]
    elif isinstance(value, np.ndarray):
        columns = [value.tolist()] if value.ndim == 1 else []
    else:
        columns = [list(value)] if isinstance(value, Iterable) else []
    if columns == []:
        raise InputError((), "Give one column, with a time for each row.", "list_type")
    for column in columns:
        for start in range(0, len(column), _AT_ONCE):
            yield column[start : start + _AT_ONCE]


def _seconds(cells: Any, spelling: str | None, missing: Missing) -> Seconds:
    if isinstance(cells, list):
        if not {str, type(None)}.issuperset(map(type, cells)):
            return from_values([_plain(cell, missing) for cell in cells], spelling)
        try:
            cells = pa.array(cells, pa.large_string())
        except UnicodeError:
            return from_values([_plain(cell, missing) for cell in cells], spelling)
    if pa.types.is_dictionary(cells.type):
        if types.is_text(cells.type):
            cells = pc.utf8_slice_codeunits(cells.dictionary.cast(pa.string()), 0, _LONGEST).take(
                cells.indices
            )
        else:
            cells = cells.dictionary_decode()
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return from_timestamps(cells)
    if not types.is_text(cells.type) and not types.is_number(cells.type):
        raise InputError(
            (0,), f"Expected times, and this column holds {quote(str(cells.type))}.", "time_format"
        )
    if pa.types.is_floating(cells.type):
        return from_values([_plain(cell, missing) for cell in cells.to_pylist()], spelling)
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    text = pc.if_else(pc.is_in(text, pa.array(missing.values)), None, text)
    if text.null_count < len(text) and (seconds := from_uniform_text(text, spelling)):
        return seconds
    coded = text.dictionary_encode(null_encoding="encode")
    codes = coded.indices.to_numpy()
    try:
        return from_values(coded.dictionary.to_pylist(), spelling).take(codes)
    except InputError as error:
        raise error.at((int((codes == error.loc[0]).argmax()),)) from None


def _plain(cell: object, missing: Missing) -> object:
    """None if it is missing."""
    if isinstance(cell, np.datetime64):
        cell = str(cell.astype("datetime64[s]"))
    elif isinstance(cell, np.generic):
        cell = cell.item()
    cell = cell.strip() if isinstance(cell, str) else cell
    pandas = sys.modules.get("pandas")
    if pandas and (cell is pandas.NA or cell is pandas.NaT):
        return None
    return None if not isinstance(cell, list) and missing.includes(cell) else cell


def _periods(seconds: Seconds, request: RowDetails, limits: Limits) -> Labels:
    rows = np.flatnonzero(~np.isnan(seconds.values))
    if not len(rows):
        return Labels([None], np.zeros(len(seconds.values), np.int32))
    present = seconds.take(rows)
    if (outside := (present.values < _FIRST) | (present.values > _LAST)).any():
        message = "This time is at or past the ends of the years 1 to 9999. Is `time_format` right?"
        raise InputError((int(rows[outside.argmax()]),), message, "time_format")
    clock, offsets = _on_clock(present, rows, request)
    found, starts, offsets = periods.cut(clock, offsets, request.chosen_period)
    _check_periods(len(starts), limits)
    names = [
        periods.period_name(start, offset, request.chosen_period)
        for start, offset in zip(starts.tolist(), offsets.tolist(), strict=True)
    ]
    codes = np.full(len(seconds.values), len(names), np.int32)
    codes[rows] = found
    return Labels([*names, None], codes)


def _on_clock(times: Seconds, rows: Array, request: RowDetails) -> tuple[Array, Array]:
    """What the zone's clocks showed at each time, and their offset where the period needs it."""
    clock, offsets = times.values.astype(np.int64), np.zeros(len(rows), np.int64)
    if times.zoned.any():
        offsets[times.zoned] = periods.offsets_at(clock[times.zoned], request.zone)
        clock += offsets
    if request.chosen_period == "hour" and not times.zoned.all():
        naive = np.flatnonzero(~times.zoned)
        offsets[naive], shown = periods.offsets_on_clock(clock[naive], request.zone)
        if (shown != 1).any():
            first = int((shown != 1).argmax())
            message = (
                f"The clocks of {request.zone} {'repeat' if shown[first] else 'skip'} "
                f"{clock[naive[first]].astype('datetime64[s]')}, so its hour is unknown. "
                "Give times with an offset, or choose a longer `period`."
            )
            raise InputError((int(rows[naive[first]]),), message, "ambiguous_time")
    return clock, offsets
