"""Many classes, slices and summaries. Needs 4 GB of memory."""

import io
import math
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tools.bench.harness import (
    BASELINE,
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


def _many_classes() -> bytes:
    """The shape of ImageNet's validation set."""
    rows, out = multiclass_rows(50_000, 1_000), io.BytesIO()
    scores = pa.FixedSizeListArray.from_arrays(rows["y_score"].astype(np.float32).ravel(), 1_000)
    pq.write_table(pa.table({"y_true": rows["y_true"], "y_score": scores}), out)
    return out.getvalue()


def _sliced(rows: int, slices: int) -> dict:
    return binary_rows(rows) | {"groups": {"site": random.permutation(rows) % slices}}


def _month() -> tuple[bytes, bytes]:
    """A month of hourly batches of 1,000 rows: as a request to merge their summaries, and as all the rows."""
    month = _sliced(720_000, 20)
    columns = (np.split(each, 720) for each in (month["y_true"], month["y_score"], month["groups"]["site"]))
    hours = (
        as_json({"y_true": truth, "y_score": scores, "groups": {"site": site}})
        for truth, scores, site in zip(*columns, strict=True)
    )
    with serving(OURS) as server:
        summaries = [server.post("/v1/binary/summarize", hour)[1] for hour in hours]
    return as_json({"summaries": summaries}), as_json(month)


def _scikit_learn(parquet: bytes) -> tuple[list[float], int, float]:
    """Seconds for the AUC alone, the peak memory of the process, and the AUC."""
    from sklearn.metrics import roc_auc_score

    table = pq.read_table(io.BytesIO(parquet))
    truth = table["y_true"].to_numpy()
    scores = table["y_score"].combine_chunks().flatten().to_numpy().reshape(len(truth), -1)
    started = time.perf_counter()
    auc = roc_auc_score(truth, scores, multi_class="ovr")
    return [time.perf_counter() - started], resident_bytes(os.getpid(), "VmHWM"), auc


def _measure(arguments: list[str], path: str, body: bytes, turns: int) -> tuple[list[float], int, dict]:
    """Seconds, peak memory and the answer. The server is fresh, so that its peak is this work's own."""
    with serving(arguments) as server:
        # A request this large waits until a worker has started.
        server.post("/v1/binary", as_json(binary_rows(15_000)))
        times, answers = zip(*(server.post(path, body) for _ in range(turns)), strict=True)
        return list(times), server.memory(), answers[0]


def _line(work: str, ours: tuple, theirs: tuple) -> list[str]:
    cells = [cell for times, peak, _ in (ours, theirs) for cell in (quartiles(times), f"{peak / 1e6:,.0f}")]
    return [work, *cells, ratio(theirs[0], ours[0])]


def _classes_line() -> list[str]:
    body = _many_classes()
    ours = _measure(OURS, "/v1/multiclass/file", body, 1)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        theirs = process.submit(_scikit_learn, body).result()
    assert math.isclose(theirs[2], ours[2]["metrics"]["roc_auc_macro"], abs_tol=1e-9)
    return _line("50,000 x 1,000 float32 scores, Parquet", ours, theirs)


def _slices_line(work: str, path: str, body: bytes, rows: bytes, tolerance: float) -> list[str]:
    ours, theirs = _measure(OURS, path, body, 3), _measure(BASELINE, "/sliced", rows, 1)
    # The answer of a merge holds the report beside the merged summary.
    found = {int(each["value"]): each["metrics"] for each in ours[2].get("report", ours[2])["slices"]}
    for site, metrics in enumerate(theirs[2]):
        assert math.isclose(found[site]["accuracy"], metrics["accuracy"], abs_tol=1e-9)
        assert math.isclose(found[site]["roc_auc"], metrics["roc_auc"], abs_tol=tolerance)
    return _line(work, ours, theirs)


def run() -> str:
    sliced = as_json(_sliced(100_000, 2_000))
    lines = [
        _classes_line(),
        _slices_line("100,000 rows in 2,000 slices", "/v1/binary", sliced, sliced, 1e-9),
        # A summary keeps its scores in bins, so its AUC is close but not exact.
        _slices_line("Merge 720 summaries of 20 slices", "/v1/binary/merge", *_month(), 1e-3),
    ]
    return markdown(["Work", "Scoreline, ms", "Peak MB", "scikit-learn, ms", "Peak MB", "Ratio"], lines)
