"""A million rows of which 1% are labelled, beside the same rows with every label."""

import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv

import scoreline
from scoreline.runtime import keep_freed_memory
from tools.bench.harness import binary_rows, random
from tools.tables import markdown

_ROWS, _TURNS = 1_000_000, 5


def _ratios(full: dict, few: dict, judged: dict) -> list[str]:
    """Milliseconds with every label, and the others' times over that."""
    times = np.empty((_TURNS, 3))
    for turn, index in np.ndindex(times.shape):
        options = dict((full, few, judged)[index])
        data = [options.pop("file")] if "file" in options else []
        started = time.perf_counter()
        scoreline.score(*data, **options)
        times[turn, index] = time.perf_counter() - started
    plain, *others = np.median(times, 0)
    return [f"{1000 * plain:.0f}", *(f"{each / plain:.2f}" for each in others)]


def run() -> str:
    # The command and the server do this too. Without it, page faults make the times erratic.
    keep_freed_memory()
    truth, scores = binary_rows(_ROWS).values()
    judge, unlabelled = truth ^ (random.random(_ROWS) < 0.05), random.random(_ROWS) >= 0.01
    estimate, lines = {"missing": "estimate"}, []
    with tempfile.TemporaryDirectory() as folder:
        for name, output in ("y_score", scores.round(6)), ("y_pred", 1 * (scores >= 0.5)):
            few = {"y_true": np.where(unlabelled, np.nan, truth), name: output, **estimate}
            lines.append(
                [name, "arrays", *_ratios({"y_true": truth, name: output}, few, few | {"proxy": judge})]
            )
            for file, mask in ("full", None), ("few", unlabelled):
                table = pa.table({"y_true": pa.array(truth, mask=mask), name: output, "judge": judge})
                pyarrow.csv.write_csv(table, f"{folder}/{file}.csv")
            few = {"file": f"{folder}/few.csv", **estimate}
            lines.append(
                [name, "CSV", *_ratios({"file": f"{folder}/full.csv"}, few, few | {"proxy": "judge"})]
            )
    return markdown(["Output", "Input", "All labelled, ms", "1% labelled", "With a judge"], lines)
