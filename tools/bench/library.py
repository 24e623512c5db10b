"""`scoreline.score` on arrays, as a training loop or a notebook calls it."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.metrics import accuracy_score, f1_score, log_loss, roc_auc_score

import scoreline
from scoreline.core.arrays import Array
from tools.bench.harness import (
    binary_rows,
    multiclass_rows,
    quartiles,
    random,
    ratio,
    take_turns,
)
from tools.tables import markdown

_ROWS = 1_000
# The third metric, beside accuracy and F1. scikit-learn is slow at the AUC, and quick at a loss.
_THIRD = {"roc_auc": partial(roc_auc_score, multi_class="ovr"), "log_loss": log_loss}


def _batch(classes: int) -> tuple[Array, Array]:
    rows = binary_rows(_ROWS) if classes == 2 else multiclass_rows(_ROWS, classes)
    return rows["y_true"], rows["y_score"]


def _ours(third: str, truth: Array, scores: Array) -> list[float]:
    task, suffix = ("binary", "") if scores.ndim == 1 else ("multiclass", "_macro")
    names = ["accuracy", "f1" + suffix, third + suffix if third == "roc_auc" else third]
    report = scoreline.score(task=task, y_true=truth, y_score=scores, metrics=names)
    return [report["metrics"][name] for name in names]


def _scikit_learn(third: str, truth: Array, scores: Array) -> list[float]:
    predicted, average = (scores >= 0.5, "binary") if scores.ndim == 1 else (scores.argmax(1), "macro")
    f1 = f1_score(truth, predicted, average=average)
    return [accuracy_score(truth, predicted), f1, _THIRD[third](truth, scores)]


def three_metrics() -> str:
    lines = []
    for third, (classes, turns) in product(_THIRD, [(2, 150), (10, 75), (100, 15)]):
        entrants = [partial(_ours, third), partial(_scikit_learn, third)]
        (ours, theirs), values = take_turns(entrants, partial(_batch, classes), turns)
        assert np.ptp(values, axis=1).max() <= 1e-9
        lines.append([f"`{third}`", str(classes), quartiles(ours), quartiles(theirs), ratio(theirs, ours)])
    return markdown(["Accuracy, F1 and", "Classes", "Scoreline, ms", "scikit-learn, ms", "Ratio"], lines)


def clusters(rows: int = 100_000, slices: int = 200, users: int = 10_000) -> str:
    def make() -> tuple[dict, Array]:
        sliced = binary_rows(rows) | {"groups": {"site": random.permutation(rows) % slices}}
        return sliced, random.integers(0, users, rows)

    entrants = [
        lambda sliced, _: scoreline.score(**sliced)["metrics"]["roc_auc"],
        lambda sliced, ids: scoreline.score(**sliced, cluster_id=ids)["metrics"]["roc_auc"],
    ]
    (plain, clustered), values = take_turns(entrants, make, 5)
    assert np.ptp(values, axis=1).max() <= 1e-9
    work = f"{rows:,} rows, {slices} slices, {users:,} clusters"
    line = [work, quartiles(plain), quartiles(clustered), ratio(clustered, plain)]
    return markdown(["Full report", "Without `cluster_id`, ms", "With it, ms", "With / without"], [line])
