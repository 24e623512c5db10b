"""A million binary rows in each format, against the baseline's JSON of columns."""

import io

import numpy as np
import pyarrow as pa

from tools.bench.harness import (
    BASELINE,
    OURS,
    as_json,
    binary_rows,
    check_agreement,
    quartiles,
    ratio,
    serving,
)
from tools.tables import markdown

_ROWS, _TURNS = 1_000_000, 5


def _as_objects(columns: dict[str, np.ndarray]) -> bytes:
    return as_json(pa.table(columns).to_pylist())


def _as_arrow(columns: dict[str, np.ndarray]) -> bytes:
    table, out = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(out, table.schema) as writer:
        writer.write_table(table)
    return out.getvalue()


def run() -> str:
    lines = []
    with serving(BASELINE) as baseline:
        for name, write in ("JSON objects", _as_objects), ("Arrow", _as_arrow):
            # A fresh server, so that the peak is this format's.
            with serving(OURS) as ours:
                ours.post("/v1/binary/file", write(binary_rows(100)))
                resting, mine, theirs = ours.memory_now(), [], []
                for _ in range(_TURNS + 1):
                    columns = binary_rows(_ROWS)
                    body = write(columns)
                    seconds, found = ours.post("/v1/binary/file", body)
                    mine.append(seconds)
                    seconds, expected = baseline.post("/v1/binary", as_json(columns))
                    theirs.append(seconds)
                    check_agreement(found, expected)
                peak = ours.memory()
            # The first turn warms both up.
            times = [quartiles(mine[1:]), quartiles(theirs[1:]), ratio(theirs[1:], mine[1:])]
            memory = [f"{size / len(body):.1f}x" for size in (peak, peak - resting)]
            lines.append([f"{name}, {_ROWS:,} rows", f"{len(body) / 1e6:.0f}", *times, *memory])
    head = ["Body", "MB", "Scoreline, ms", "Baseline on JSON, ms", "Ratio", "Peak / body", "Growth / body"]
    return markdown(head, lines)
