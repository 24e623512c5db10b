"""A gate on two models from three CSV files, beside a script with pandas and scikit-learn."""

import compileall
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

import scoreline
from tools.bench.harness import binary_rows, quartiles, random, ratio
from tools.tables import markdown

_ROWS, _TURNS = 1_000_000, 5
# Point values only, with the checks of ids that a careful user would ask pandas for.
_SCRIPT = """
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
# A child's peak starts from its parent's size, so a small process stands between.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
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


def _measure(arguments: list[str], folder: Path) -> tuple[float, int, bytes]:
    """Seconds with start-up, peak bytes, and the output."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", _PEAK, *arguments], cwd=folder, stdout=subprocess.PIPE
    ) as process:
        *output, peak = process.communicate()[0].splitlines()
    return time.perf_counter() - started, int(peak) * 1024, b"".join(output)


def run() -> str:
    # As an install does: the peer's libraries come compiled too.
    compileall.compile_dir(Path(scoreline.__file__).parent, quiet=1)
    lines = []
    kinds = {"Numbers": np.arange(_ROWS), "Text": np.char.add("scan-", np.arange(_ROWS).astype(str))}
    for kind, ids in kinds.items():
        with tempfile.TemporaryDirectory() as name:
            _write(folder := Path(name), ids)
            entrants = ["-m", "scoreline", *_GATE.split()], ["-c", _SCRIPT]
            turns = [[_measure(arguments, folder) for arguments in entrants] for _ in range(_TURNS)]
        ours, theirs = zip(*turns, strict=True)
        recall, margin = orjson.loads(ours[0][2])["checks"]
        for found, expected in zip(
            (recall["candidate"], margin["difference"]), orjson.loads(theirs[0][2]), strict=True
        ):
            assert math.isclose(found, expected, abs_tol=1e-9)
        mine, peer = ([seconds for seconds, _, _ in side] for side in (ours, theirs))
        peaks = (f"{max(peak for _, peak, _ in side) / 1e6:.0f}" for side in (ours, theirs))
        lines.append([kind, quartiles(mine), quartiles(peer), ratio(peer, mine), *peaks])
    return markdown(
        ["Ids", "Scoreline, ms", "pandas and scikit-learn, ms", "Ratio", "Scoreline, MB", "Peer, MB"], lines
    )
