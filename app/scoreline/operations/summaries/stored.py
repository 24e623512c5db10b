"""A batch to its stored form and back. Reading trusts nothing: the summary has been out in the world."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.binned import BinnedScores
from scoreline.core.tallies.score_bins import ScoreBins
from scoreline.core.tallies.tallier import BINNED, BinnedTally
from scoreline.core.tallies.tally import Counted
from scoreline.errors import InputError, Loc, quote
from scoreline.operations.summaries.batches import Batch
from scoreline.operations.summaries.checks import check_batch
from scoreline.operations.summaries.damage import require
from scoreline.schemas.summaries import FORMAT_VERSION, StoredRanking, StoredTally, Summary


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


# A key beyond the integers is cast to some other number, and then refused.
@np.errstate(invalid="ignore", over="ignore")
def read_summary(summary: Summary, loc: Loc) -> Batch:
    slices = {
        (part.by, part.value): _read_tally(part.tally, summary, (*loc, "slices", index, "tally"))
        for index, part in enumerate(summary.slices)
    }
    require(len(slices) == len(summary.slices), (*loc, "slices"), "a slice is listed twice")
    batch = Batch(
        summary.task,
        summary.labels,
        summary.threshold,
        summary.mixed_thresholds,
        summary.default_threshold,
        summary.bins,
        summary.top_k,
        summary.weighted,
        _read_tally(summary.total, summary, (*loc, "total")),
        slices,
    )
    check_batch(batch, loc)
    return batch


def _read_tally(stored: StoredTally, summary: Summary, loc: Loc) -> BinnedTally:
    checkpoint()

    def shaped(table: Array | None, shape: tuple[int, ...], *path: str | int) -> Array | None:
        if table is None:
            return None
        require(
            table.shape == (shape[0], math.prod(shape[1:])),
            (*loc, *path),
            "this table has the wrong shape",
        )
        return table.reshape(shape)

    per_bin = (len(summary.bins) - 1, 2, 3)
    top_k = shaped(stored.in_top_k, (2, 3), "in_top_k")
    kind = BINNED[summary.task]
    binned = kind(
        _read_table(stored.matrix, kind.KEYS, (*loc, "matrix")),
        None if stored.outcomes is None else _read_table(stored.outcomes, 3, (*loc, "outcomes")),
        [
            BinnedScores(
                _read_bins(column.ranking, summary.weighted, (*loc, "scores", index, "ranking")),
                shaped(column.losses, (2, 3), "scores", index, "losses"),
                shaped(column.calibration, per_bin, "scores", index, "calibration"),
            )
            for index, column in enumerate(stored.scores)
        ],
        _read_bins(stored.pooled, summary.weighted, (*loc, "pooled")) if stored.pooled else None,
        None if top_k is None else top_k.T,
        shaped(stored.top_label, per_bin, "top_label"),
    )
    require(binned.totals[-1] == stored.n, (*loc, "n"), "`n` is not the sum of the rows in its table")
    return binned


def _read_table(table: Array, keys: int, loc: Loc) -> Counted:
    require(not len(table) or table.shape[1] == keys + 3, loc, "this table has the wrong number of columns")
    table = table.reshape(-1, keys + 3)
    indices = table[:, :keys].astype(np.int32)
    require(not np.count_nonzero(indices != table[:, :keys]), loc, "a key is not an index")
    return Counted(indices.astype(np.intp), table[:, keys:].T)


def floats_per_bin(weighted: bool) -> int:
    """Its score, the weight of each class, and with weights their squares."""
    return 5 if weighted else 3


def _read_bins(stored: StoredRanking, weighted: bool, loc: Loc) -> ScoreBins:
    size, float_bytes = stored.size, 8 * stored.size * floats_per_bin(weighted)
    expected = float_bytes + (size + 7) // 8
    stream = zlib.decompressobj()
    try:
        packed = stream.decompress(base64.b64decode(stored.data, validate=True), expected + 1)
    except (ValueError, zlib.error):
        packed = b""
    intact = len(packed) == expected and stream.eof and not stream.unused_data
    require(
        intact, (*loc, "data"), "the packed bins fail their checksum, or do not match `size` and `weighted`"
    )
    data = np.frombuffer(packed, np.uint8)
    floats = data[:float_bytes].reshape(8, -1).T.copy().view("<f8").ravel()
    mixed = np.unpackbits(data[float_bytes:], count=size).view(np.bool_)
    return ScoreBins(stored.level, floats[:size] + 0.0, mixed, floats[size:].reshape(-1, 2, size))
