"""Fast readers for a run of JSON array elements, such as `0.1, 0.2, 0.3`.

Each returns exactly what the standard library would, or None, which leaves the run to the standard library.
"""

import json
import threading

import numpy as np

from scoreline.core.arrays import Array, rank_rows
from scoreline.schemas.raw import Coded

try:
    import simdjson
except ImportError:
    simdjson = None  # type: ignore[assignment,unused-ignore]

_parsers = threading.local()
_COMMA, _ZERO = b",0"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_LONGEST_TOKEN = 128
_BYTE_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def read_digits(run: bytes) -> Coded | None:
    """One-digit numbers at even spacing, the usual labels, read straight off the bytes."""
    if run[1:2] != b",":
        return None
    run = run.rstrip(b" \t\r\n")
    separator = b", " if run[2:3] == b" " else b","
    step = len(separator) + 1
    if len(run) % step != 1:
        return None
    data = np.frombuffer(run, np.uint8)
    if any((data[offset::step] != byte).any() for offset, byte in enumerate(separator, 1)):
        return None
    digits = data[::step] - _ZERO
    highest = int(digits.max())
    if highest > 9:
        return None
    if highest == 1 and digits.min() == 0:
        return Coded([0, 1], digits)
    codes, examples = rank_rows([digits], len(digits))
    return Coded(digits[examples].tolist(), codes.astype(np.uint8))


def read_floats(run: bytes) -> Array | None:
    """Numbers. The caller has seen to it that the run holds no array, which simdjson would flatten."""
    if simdjson is None or run.startswith(b'"'):
        return None
    # A parser keeps its buffers between uses, and serves one thread.
    if not hasattr(_parsers, "parser"):
        _parsers.parser = simdjson.Parser()
    try:
        return np.frombuffer(_parsers.parser.parse(b"[%b]" % run).as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return None


def read_rows(run: bytes) -> Array | None:
    """Equally long lists of numbers."""
    structure = run.translate(None, _NOT_STRUCTURE)
    width = structure.find(b"]")
    rows = (len(structure) + 1) // (width + 2)
    if width < 1 or structure != b",".join([b"[%b]" % (b"," * (width - 1))] * rows):
        return None
    values = read_floats(run)
    return values.reshape(rows, width) if values is not None and len(values) == rows * width else None


def read_tokens(run: bytes) -> Coded | None:
    """Any short values: the text between commas is compared as bytes, and each distinct one parsed once."""
    padded = run + b"," + bytes(_LONGEST_TOKEN + 8)
    ends = np.flatnonzero(np.frombuffer(padded, np.uint8) == _COMMA)
    starts = np.append(0, ends[:-1] + 1)
    lengths = ends - starts
    longest = int(lengths.max())
    if not 0 < longest <= _LONGEST_TOKEN or b"\0" in run:
        return None
    # Steps of one byte make every position the start of a 64-bit word.
    words_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    words = [
        words_at[starts + offset] & _BYTE_MASKS.take(lengths - offset, mode="clip")
        for offset in range(0, longest, 8)
    ]
    keys = words[0]
    for word in words[1:]:
        keys = (keys ^ (keys >> np.uint64(29))) * _MIXER + word
    ordered = np.sort(keys)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    codes = np.searchsorted(distinct, keys)
    examples = np.empty(len(distinct), np.intp)
    examples[codes] = np.arange(len(codes))
    # Longer tokens were hashed, and two of them may have met.
    if len(words) > 1 and any((word[examples][codes] != word).any() for word in words):
        return None
    tokens = [
        run[start:end] for start, end in zip(starts[examples].tolist(), ends[examples].tolist(), strict=True)
    ]
    try:
        values = json.loads(f"[{b','.join(tokens).decode()}]")
    except (ValueError, RecursionError):
        return None
    # A comma inside a string or an object leaves fewer values than tokens.
    if len(values) != len(tokens):
        return None
    return Coded(values, codes.astype(np.uint8 if len(values) <= 256 else np.int32))
