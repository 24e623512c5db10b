"""The core beside other libraries, in one process."""

import time
from collections.abc import Callable

import numpy as np
import rapidstats
import scors
from sklearn.metrics import roc_auc_score

from scoreline.core.accumulators import MetricOptions, accumulate, canonical
from scoreline.core.arrays import Array
from scoreline.core.inference.bootstrap import resample
from scoreline.core.metrics import CATALOG
from scoreline.core.rows import Rows
from scoreline.runtime import keep_freed_memory
from tools.bench.harness import binary_rows, quartiles, ratio
from tools.tables import markdown

_AUC = CATALOG["roc_auc"]


def _auc(truth: Array, scores: Array) -> float:
    return _AUC.value(accumulate(Rows("binary", truth, scores >= 0.5, scores), MetricOptions()))


def _auc_interval(truth: Array, scores: Array) -> Array:
    accumulator = accumulate(
        canonical(Rows("binary", truth, scores >= 0.5, scores), resampled=True), MetricOptions()
    )
    draws = resample(
        accumulator.rows,
        1000,
        0,
        lambda counts: {"auc": _AUC.values(accumulator.reweighted(counts))},
    )
    return np.quantile(draws["auc"], [0.025, 0.975])


def _rapidstats_interval(truth: Array, scores: Array) -> tuple[float, ...]:
    # Its default sampling, which is also ours. Its Poisson sampling crashes the process on this data.
    return rapidstats.Bootstrap(1000, method="percentile", seed=0).roc_auc(truth, scores)[::2]


def _race(
    work: str, entrants: dict[str, Callable], rows: int, turns: int, tolerance: float
) -> list[list[str]]:
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for turn in range(turns):
        data, values = binary_rows(rows), []
        truth = data["y_true"].astype(bool)
        for name in np.roll(list(entrants), turn):
            started = time.perf_counter()
            values.append(entrants[name](truth, data["y_score"]))
            times[name].append(time.perf_counter() - started)
        assert np.ptp(values, axis=0).max() <= tolerance, values
    ours = times.pop("Scoreline")
    return [
        [work, quartiles(ours), name, quartiles(theirs), ratio(theirs, ours)]
        for name, theirs in times.items()
    ]


def run() -> str:
    # As in the server. The peers share the process, and so the setting.
    keep_freed_memory()
    areas = {
        "Scoreline": _auc,
        "scors": lambda truth, scores: scors.roc_auc(truth.view(np.uint8), scores),
        "rapidstats": rapidstats.metrics.roc_auc,
        "scikit-learn": roc_auc_score,
    }
    intervals = {"Scoreline": _auc_interval, "rapidstats": _rapidstats_interval}
    lines = _race("AUC, 1,000,000 rows", areas, 1_000_000, 15, 1e-9)
    lines += _race("1,000 resamples of AUC, 100,000 rows", intervals, 100_000, 3, 1e-3)
    return markdown(["Work", "Scoreline, ms", "Peer", "Peer, ms", "Ratio"], lines)
