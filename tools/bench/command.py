"""The command, start-up included, beside a script with pandas and scikit-learn."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

import scoreline
from tools.bench.harness import THREE_METRICS, binary_rows, quartiles, random, ratio
from tools.tables import markdown

_ROWS = 1_000_000
_SCORE_SCRIPT = """
import json
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

rows = pd.read_csv("small.csv")
of_predictions = [metric(rows.y_true, rows.y_score >= 0.5) for metric in (accuracy_score, f1_score)]
print(json.dumps([*of_predictions, roc_auc_score(rows.y_true, rows.y_score)]))
"""
# Point values only, with the checks of ids that a careful user would ask pandas for.
_GATE_SCRIPT = """
import json
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score

rows = pd.read_csv("labels.csv")
for name in ("new", "old"):
    scores = pd.read_csv(f"{name}.csv").rename(columns={"p": name})
    rows = rows.merge(scores, on="row", how="left", validate="one_to_one")
gain = roc_auc_score(rows.label, rows.new) - roc_auc_score(rows.label, rows.old)
print(json.dumps([recall_score(rows.label, rows.new >= 0.5), gain]))
"""
# A child's peak starts from its parent's size, so a small process stands between and measures it.
_MEASURED = """
import resource, subprocess, sys, time

started = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_GATE = (
    "gate labels.csv --candidate new.csv --incumbent old.csv --id row --y-true label --y-score p "
    "--min recall=0.5 --margin roc_auc=0.01 --format json"
)


def _write(folder: Path, ids: np.ndarray) -> None:
    rows = binary_rows(_ROWS)
    pd.DataFrame({"row": ids, "label": rows["y_true"]}).to_csv(folder / "labels.csv", index=False)
    older = rows["y_score"] * random.uniform(0.8, 1, _ROWS)
    for name, scores in ("new", rows["y_score"]), ("old", older):
        shuffled = pd.DataFrame({"row": ids, "p": scores}).iloc[random.permutation(_ROWS)]
        shuffled.to_csv(folder / f"{name}.csv", index=False)


def _measure(arguments: list[str], folder: Path) -> tuple[float, int, Any]:
    """Seconds with start-up, peak bytes, and the output."""
    done = subprocess.run([sys.executable, "-c", _MEASURED, *arguments], cwd=folder, stdout=subprocess.PIPE)
    *output, measures = done.stdout.splitlines()
    seconds, peak = measures.split()
    return float(seconds), int(peak) * 1024, orjson.loads(b"".join(output))


def _race(command: str, script: str, values_in: Callable, folder: Path, turns: int) -> list[str]:
    """`values_in` picks from our answer the values that the script prints."""
    entrants = ["-m", "scoreline", *command.split()], ["-c", script]
    ours, theirs = zip(*([_measure(each, folder) for each in entrants] for _ in range(turns)), strict=True)
    assert np.allclose(values_in(ours[0][2]), theirs[0][2], rtol=0, atol=1e-9)
    mine, peer = ([seconds for seconds, _, _ in side] for side in (ours, theirs))
    peaks = (f"{max(peak for _, peak, _ in side) / 1e6:.0f}" for side in (ours, theirs))
    return [quartiles(mine), quartiles(peer), ratio(peer, mine), *peaks]


def _score_values(report: dict) -> list[float]:
    return [report["metrics"][name] for name in THREE_METRICS]


def _gate_values(answer: dict) -> list[float]:
    recall, margin = answer["checks"]
    return [recall["candidate"], margin["difference"]]


def run() -> str:
    # As an install does: the peer's libraries come compiled too.
    compileall.compile_dir(Path(scoreline.__file__).parent, quiet=1)
    kinds = {"numbers": np.arange(_ROWS), "text": np.char.add("scan-", np.arange(_ROWS).astype(str))}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.DataFrame(binary_rows(20) | {"y_true": [0, 1] * 10}).to_csv(folder / "small.csv", index=False)
        cells = _race("score small.csv --format json", _SCORE_SCRIPT, _score_values, folder, 5)
        lines = [["Score 20 rows", *cells]]
        for kind, ids in kinds.items():
            _write(folder, ids)
            cells = _race(_GATE, _GATE_SCRIPT, _gate_values, folder, 2)
            lines.append([f"Gate, {_ROWS:,} rows with {kind} as ids", *cells])
    head = ["Command", "Scoreline, ms", "pandas and scikit-learn, ms", "Ratio", "Scoreline, MB", "Peer, MB"]
    return markdown(head, lines)
