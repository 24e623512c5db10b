"""`scoreline score` on more rows than it holds. Needs 1 GB of temporary disk."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import orjson
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import ndtr

from tools.bench.harness import binary_rows, resident_bytes
from tools.tables import markdown

_WAYS = {
    "One process": [],
    "Cluster, 1 worker": ["--cluster", "local", "--workers", "1"],
    "Cluster, 2 workers": ["--cluster", "local", "--workers", "2"],
}


def _write(path: Path, millions: int) -> int:
    """Returns the true positives, counted here."""
    hits = 0
    with pq.ParquetWriter(path, pa.table(binary_rows(1)).schema) as writer:
        for _ in range(millions):
            rows = binary_rows(1_000_000)
            hits += np.count_nonzero(rows["y_true"] & (rows["y_score"] >= 0.5))
            writer.write_table(pa.table(rows))
    return hits


def _score(path: Path, flags: list[str]) -> tuple[float, int, dict]:
    """Seconds, the peak memory of the largest process, and the report."""
    out, peak, started = path.with_suffix(".json"), 0, time.perf_counter()
    command = [sys.executable, "-m", "scoreline", "score", path, "--format", "json", "--output", out, *flags]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(OSError, psutil.Error):
            peak = max(
                peak, *(resident_bytes(each.pid, "VmHWM") for each in (process, *process.children(True)))
            )
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - started, peak, orjson.loads(out.read_bytes())


def run() -> str:
    lines = {way: [way] for way in _WAYS}
    with tempfile.TemporaryDirectory() as folder:
        for millions in (10, 100):
            hits = _write(path := Path(folder, "rows.parquet"), millions)
            for way, flags in _WAYS.items():
                seconds, peak, report = _score(path, flags)
                assert (report["n"], report["confusion_matrix"]["tp"]) == (millions * 10**6, hits)
                assert abs(report["metrics"]["roc_auc"] - ndtr(1.5 / 2**0.5)) < 0.001
                lines[way] += [f"{seconds:.1f}", f"{peak / 1e6:.0f}"]
    return markdown(
        ["Run as", "10 million rows, s", "Peak MB", "100 million rows, s", "Peak MB"], lines.values()
    )
