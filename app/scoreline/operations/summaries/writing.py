"""A batch in its stored form."""

import base64
import zlib
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.score_bins import ScoreBins
from scoreline.core.tallies.tallier import BinnedTally
from scoreline.core.tallies.tally import Counted
from scoreline.errors import InputError, quote
from scoreline.operations.summaries.batches import Batch
from scoreline.schemas.summaries import FORMAT_VERSION


def write_summary(batch: Batch) -> dict[str, Any]:
    for name in (*batch.labels, *(name for key in batch.slices for name in key)):
        if name and "\0" in name:
            raise InputError((), f"{quote(name)} holds a NUL, which databases cannot store. Rename it.")
    return {
        "format_version": FORMAT_VERSION,
        "task": batch.task,
        "labels": batch.labels,
        "threshold": batch.threshold,
        "mixed_thresholds": batch.mixed_thresholds,
        "default_threshold": batch.default_threshold,
        "bins": batch.edges,
        "top_k": batch.top_k,
        "weighted": batch.weighted,
        "total": _write_tally(batch.total),
        "slices": [
            {"by": by, "value": value, "tally": _write_tally(d)} for (by, value), d in batch.slices.items()
        ],
        # Other summaries stay as earlier releases read them.
        **({"dropped": batch.dropped} if batch.dropped else {}),
    }


def _write_tally(binned: BinnedTally) -> dict[str, Any]:
    checkpoint()

    def table(counted: Counted | None) -> Any:
        return counted and _rows(np.hstack([counted.keys, counted.weights.T]))

    return {
        "n": int(binned.totals[-1]),
        "matrix": table(binned.matrix),
        "outcomes": table(binned.outcomes),
        "scores": [
            {"ranking": _write_bins(c.bins), "losses": _rows(c.losses), "calibration": _rows(c.calibration)}
            for c in binned.columns
        ],
        "pooled": binned.pooled and _write_bins(binned.pooled),
        "in_top_k": None if binned.top_k is None else _rows(binned.top_k.T),
        "top_label": _rows(binned.top_label),
    }


def _rows(table: Array | None) -> list[list[float]] | None:
    if table is None:
        return None
    rows = [row.ravel().tolist() for row in table]
    return [[int(value) if value.is_integer() and value < 2**53 else value for value in row] for row in rows]


def _write_bins(bins: ScoreBins) -> dict[str, Any]:
    checkpoint()
    floats = np.concatenate([bins.scores, bins.weights.ravel()]).astype("<f8")
    # All first bytes, then all second bytes, and so on: alike bytes side by side pack far better.
    packed = floats.view(np.uint8).reshape(-1, 8).T.tobytes() + np.packbits(bins.mixed).tobytes()
    return {
        "level": bins.level,
        "size": len(bins.scores),
        "data": base64.b64encode(zlib.compress(packed)).decode(),
    }
