"""A million rows of which 1% are labelled, beside the same rows with every label."""

import io
from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import scoreline
from scoreline.runtime import keep_freed_memory
from tools.bench.harness import OURS, Server, as_json, binary_rows, random, serving, take_turns
from tools.tables import markdown

_ROWS, _TURNS = 1_000_000, 21


def _as_json(server: Server, table: pa.Table, options: dict) -> Callable:
    return partial(server.post, "/v1/binary", as_json(table.to_pydict() | options))


def _as_file(write: Callable, server: Server, table: pa.Table, options: dict) -> Callable:
    write(table, body := io.BytesIO())
    named = options | {"proxy": "proxy"} if "proxy" in table.column_names else options
    return partial(server.post, f"/v1/binary/file?{urlencode(named)}", body.getvalue())


def _as_arrays(_: Server, table: pa.Table, options: dict) -> Callable:
    """A missing label becomes NaN."""
    return partial(
        scoreline.score, **{name: table[name].to_numpy() for name in table.column_names}, **options
    )


_INPUTS = {
    "JSON": _as_json,
    "CSV": partial(_as_file, pyarrow.csv.write_csv),
    "Parquet": partial(_as_file, pyarrow.parquet.write_table),
    "Arrays in Python": _as_arrays,
}


def run() -> str:
    # The command and the server do this too. Without it, page faults make the times erratic.
    keep_freed_memory()
    truth, scores = binary_rows(_ROWS).values()
    truth, unlabelled = truth.astype(np.int64), random.random(_ROWS) >= 0.01
    judge, estimate, lines = truth ^ (random.random(_ROWS) < 0.05), {"missing": "estimate"}, []
    with serving(OURS) as server:
        for name, output in ("y_score", scores.round(6)), ("y_pred", 1 * (scores >= 0.5)):
            few = {"y_true": pa.array(truth, mask=unlabelled), name: output}
            cases = ({"y_true": truth, name: output}, {}), (few, estimate), (few | {"proxy": judge}, estimate)
            for form, prepare in _INPUTS.items():
                calls = [prepare(server, pa.table(columns), options) for columns, options in cases]
                plain, *others = np.median(take_turns(calls, tuple, _TURNS)[0], 1)
                lines.append([name, form, f"{1000 * plain:.0f}", *(f"{x / plain:.2f}" for x in others)])
    return markdown(["Output", "Input", "All labelled, ms", "1% labelled", "With a judge"], lines)
