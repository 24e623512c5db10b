"""Many classes, slices, summaries and resamples. Needs 4 GB of memory."""

import io
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tools.bench.harness import (
    OURS,
    as_json,
    binary_rows,
    multiclass_rows,
    quartiles,
    random,
    ratio,
    resident_bytes,
    serving,
)
from tools.tables import markdown

_MANY_CLASSES = "50,000 x 1,000 float32 scores, Parquet"


def many_classes() -> bytes:
    """The shape of ImageNet's validation set."""
    rows, out = multiclass_rows(50_000, 1_000), io.BytesIO()
    scores = pa.FixedSizeListArray.from_arrays(rows["y_score"].astype(np.float32).ravel(), 1_000)
    pq.write_table(pa.table({"y_true": rows["y_true"], "y_score": scores}), out)
    return out.getvalue()


def _sliced(rows: int, slices: int) -> bytes:
    return as_json(binary_rows(rows) | {"groups": {"site": random.permutation(rows) % slices}})


def many_slices() -> bytes:
    return _sliced(100_000, 2_000)


def many_summaries() -> bytes:
    """A month of hourly summaries, of 1,000 rows each."""
    with serving(OURS) as server:
        hours = [server.post("/v1/binary/summarize", _sliced(1_000, 20))[1] for _ in range(720)]
    return as_json({"summaries": hours})


def many_resamples() -> bytes:
    return as_json(multiclass_rows(1_000, 200) | {"bootstrap": 50})


def _scikit_learn(parquet: bytes) -> tuple[float, int, float]:
    """Seconds for the AUC alone, the peak memory of the process, and the AUC."""
    from sklearn.metrics import roc_auc_score

    table = pq.read_table(io.BytesIO(parquet))
    truth = table["y_true"].to_numpy()
    scores = table["y_score"].combine_chunks().flatten().to_numpy().reshape(len(truth), -1)
    started = time.perf_counter()
    auc = roc_auc_score(truth, scores, multi_class="ovr")
    return time.perf_counter() - started, resident_bytes(os.getpid(), "VmHWM"), auc


def _measure(work: str, path: str, make: Callable[[], bytes], turns: int) -> list[str]:
    body = make()
    # The server is fresh, so that its peak is this work's own.
    with serving(OURS) as server:
        server.post("/v1/binary", as_json(binary_rows(100)))
        times, answers = zip(*(server.post(path, body) for _ in range(turns)), strict=True)
        line = [work, quartiles(times), f"{server.memory() / 1e6:,.0f}"]
    if work != _MANY_CLASSES:
        return [*line, "", "", ""]
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        seconds, peak, auc = process.submit(_scikit_learn, body).result()
    assert math.isclose(auc, answers[0]["metrics"]["roc_auc_macro"], abs_tol=1e-9)
    return [*line, quartiles([seconds]), f"{peak / 1e6:,.0f}", ratio([seconds], times)]


def run() -> str:
    lines = [
        _measure(_MANY_CLASSES, "/v1/multiclass/file", many_classes, 1),
        _measure("100,000 rows in 2,000 slices", "/v1/binary", many_slices, 5),
        _measure("Merge 720 summaries of 20 slices", "/v1/binary/merge", many_summaries, 2),
        _measure("1,000 x 200 scores, 50 resamples", "/v1/multiclass", many_resamples, 3),
    ]
    head = ["Work", "Scoreline, ms", "Peak MB", "scikit-learn, the AUC alone, ms", "Peak MB", "Ratio"]
    return markdown(head, lines)
