"""Row ids as exact text, whatever type a file gave them: 007 is not 7, and no digit is rounded away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.arrays import Array
from scoreline.errors import InputError, within
from scoreline.schemas.labels import label_name

# Enough for a SHA-256 in hex.
_FINGERPRINT_BYTES = 64
_LAST_BYTES = np.array([2**64 - 2 ** (64 - 8 * size) for size in range(9)], np.uint64)
# 2^64 over the golden ratio, the usual multiplier for hashing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_NO_ID = "the id is empty. Fill it in or remove the row."


def ids_of(cells: Any) -> Any:
    """An error's `loc` is the row."""
    if not isinstance(cells, list) and pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if isinstance(cells, list) or not _casts_exactly(cells.type):
        values = cells if isinstance(cells, list) else cells.to_pylist()
        cells = pa.array([_text(value, row) for row, value in enumerate(values)], pa.large_string())
    ids = pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))
    if (row := pc.index(pc.binary_length(ids), 0).as_py()) >= 0:
        raise InputError((row,), _NO_ID, "label_type")
    return ids


def _casts_exactly(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _text(value: object, row: int) -> str | None:
    if value is None or value != value:
        return None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and not value.is_integer():
        return repr(value)
    with within(row):
        # This refuses a float too large to have kept its digits.
        return label_name(value) if isinstance(value, str | int | float | list | dict) else str(value)


def join_ids(parts: Sequence[Any]) -> Any:
    return pa.concat_arrays(list(parts))


def fingerprints(ids: Any) -> Array:
    """A number for each id, from its length and its last bytes. Equal ids get equal numbers."""
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
    ends, lengths = bounds[1:], np.diff(bounds)
    padded = bytes(_FINGERPRINT_BYTES) + (data.to_pybytes() if data else b"")
    # Steps of one byte make every position the start of a 64-bit word.
    words_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    keys = lengths.astype(np.uint64)
    for back in range(0, min(int(lengths.max(initial=0)), _FINGERPRINT_BYTES), 8):
        word = words_at[ends + (_FINGERPRINT_BYTES - 8 - back)] & _LAST_BYTES.take(
            lengths - back, mode="clip"
        )
        keys = (keys ^ (keys >> np.uint64(29))) * _MIXER + word
    return keys
