"""A diagnosis beside a report that is sliced by the same groups, and beside sliceline."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sliceline import Slicefinder

import scoreline
from scoreline.core.arrays import Array
from tools.bench.harness import quartiles, random
from tools.tables import markdown

_VALUES = [2, 3, 4, 5, 6, 8, 10, 12, 15, 20]
_FEATURES = 5
_SIZES = [10_000, 100_000, 1_000_000]
# Its time and memory grow with rows times slices: at this size the process already peaks at 500 MB.
_SLICELINE_ROWS = 10_000


def _seconds(work: Callable[[], object], runs: int) -> list[float]:
    """CPU time."""
    times = []
    for _ in range(runs):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return times


def _sliceline(groups: list[Array], features: list[Array], wrong: Array) -> None:
    """It takes codes, so the features are cut at their deciles. It tries single bins, and tests nothing."""
    bins = [np.digitize(column, np.quantile(column, np.arange(1, 10) / 10)) for column in features]
    Slicefinder(alpha=0.95, k=10, max_l=2, verbose=False).fit(np.column_stack([*groups, *bins]), wrong)


def _line(rows: int) -> list[str]:
    truth = random.random(rows) < 0.3
    groups = {f"g{index}": random.integers(0, size, rows) for index, size in enumerate(_VALUES)}
    features = {f"x{index}": random.normal(size=rows) for index in range(_FEATURES)}
    margin = np.where((groups["g1"] == 1) & (groups["g3"] == 1), 0.3, 1.3)
    scores = 1 / (1 + np.exp(np.where(truth, -margin, margin) + random.normal(size=rows)))
    report = partial(scoreline.score, y_true=truth, y_score=scores, groups=groups)
    diagnosis = partial(scoreline.diagnose, y_true=truth, y_score=scores, groups=groups, features=features)
    assert diagnosis()["weak_slices"][0]["where"] == [{"by": "g1", "value": "1"}, {"by": "g3", "value": "1"}]
    runs = 3 if rows < _SIZES[-1] else 1
    sliced, ours, theirs = _seconds(report, runs), _seconds(diagnosis, runs), "not run"
    if rows <= _SLICELINE_ROWS:
        wrong = ((scores >= 0.5) != truth).astype(np.float64)
        theirs = quartiles(
            _seconds(partial(_sliceline, [*groups.values()], [*features.values()], wrong), runs)
        )
    return [
        f"{rows:,}",
        quartiles(sliced),
        quartiles(ours),
        f"{np.median(ours) / np.median(sliced):.1f}x",
        theirs,
    ]


def run() -> str:
    head = ["Rows", "Sliced report, CPU ms", "Diagnosis, CPU ms", "Diagnosis / report", "sliceline, CPU ms"]
    return markdown(head, map(_line, _SIZES))
