"""The core beside other libraries, in one process."""

import sys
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
from tools.bench.harness import binary_rows, quartiles, ratio, take_turns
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
    def make() -> tuple[Array, Array]:
        data = binary_rows(rows)
        return data["y_true"].astype(bool), data["y_score"]

    (ours, *peers), values = take_turns([*entrants.values()], make, turns)
    assert np.ptp(values, axis=1).max() <= tolerance, values
    return [
        [work, quartiles(ours), name, quartiles(theirs), ratio(theirs, ours)]
        for name, theirs in zip([*entrants][1:], peers, strict=True)
    ]


def _fastauc() -> dict[str, Callable]:
    """fastauc is a repository and not a package, so it takes part only if a clone is on PYTHONPATH."""
    try:
        from fastauc.fast_auc import fast_numba_auc
    except ImportError as error:
        print(f"fastauc is left out: {error}. See docs/performance.md.", file=sys.stderr)
        return {}
    # Numba compiles the function on its first call, which must not count.
    fast_numba_auc(np.array([False, True]), np.array([0.0, 1.0]))
    return {"fastauc": fast_numba_auc}


def run() -> str:
    # As in the server. The peers share the process, and so the setting.
    keep_freed_memory()
    areas = {
        "Scoreline": _auc,
        **_fastauc(),
        "scors": lambda truth, scores: scors.roc_auc(truth.view(np.uint8), scores),
        "rapidstats": rapidstats.metrics.roc_auc,
        "scikit-learn": roc_auc_score,
    }
    intervals = {"Scoreline": _auc_interval, "rapidstats": _rapidstats_interval}
    lines = _race("AUC, 1,000 rows", areas, 1_000, 300, 1e-9)
    lines += _race("AUC, 1,000,000 rows", areas, 1_000_000, 9, 1e-9)
    lines += _race("1,000 resamples of AUC, 100,000 rows", intervals, 100_000, 1, 1e-3)
    return markdown(["Work", "Scoreline, ms", "Peer", "Peer, ms", "Ratio"], lines)
