"""Writing a batch as a summary, and reading it back. docs/summaries.md describes the format."""

import base64
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice, pairwise
from typing import Any

import numpy as np

from scoreline.core.accumulators import Stored
from scoreline.core.accumulators.counts import ROWS, Counted
from scoreline.core.accumulators.score_bins import BinnedScores, ScoreBins
from scoreline.core.arrays import Array
from scoreline.data.number_columns import read_matrix
from scoreline.errors import InputError, Loc, quote
from scoreline.operations.summaries.batches import Batch
from scoreline.operations.summaries.checks import Places, check_batches, damaged, require
from scoreline.operations.summaries.schemas import FORMAT_VERSION, StoredRanking, StoredTally, Summary
from scoreline.settings import Limits
from scoreline.tasks.registry import TASKS

_NO_TABLE = "a table must hold equally long rows of finite numbers"
_WRONG_SHAPE = "this table has the wrong shape"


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
        "total": _write_part(batch.total),
        "slices": [
            {"by": by, "value": value, "tally": _write_part(d)} for (by, value), d in batch.slices.items()
        ],
        # Without this field, the first release can read the summary too.
        **({"dropped": batch.dropped} if batch.dropped else {}),
    }


def _write_part(stored: Stored) -> dict[str, Any]:

    def table(counted: Counted | None) -> Any:
        return counted and _rows(np.hstack([counted.keys, counted.weights.T]))

    return {
        "n": int(stored.totals[ROWS]),
        "matrix": table(stored.matrix),
        "outcomes": table(stored.outcomes),
        "scores": [
            {"ranking": _write_bins(c.bins), "losses": _rows(c.losses), "calibration": _rows(c.calibration)}
            for c in stored.columns
        ],
        "pooled": stored.pooled and _write_bins(stored.pooled),
        "in_top_k": None if stored.top_k is None else _rows(stored.top_k.T),
        "top_label": _rows(stored.top_label),
    }


def _rows(table: Array | None) -> list[list[float]] | None:
    if table is None:
        return None
    rows = [row.ravel().tolist() for row in table]
    return [[int(value) if value.is_integer() and value < 2**53 else value for value in row] for row in rows]


def _write_bins(bins: ScoreBins) -> dict[str, Any]:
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
def read_summaries(summaries: Mapping[Loc, Summary], limits: Limits) -> list[Batch]:
    """Nothing in them is trusted, because they have been outside the program."""
    batches = [(loc, _read_summary(summary, loc, limits)) for loc, summary in summaries.items()]
    check_batches(batches)
    return [batch for _, batch in batches]


def _read_summary(summary: Summary, loc: Loc, limits: Limits) -> Batch:
    stored = [summary.total, *(part.tally for part in summary.slices)]
    places = Places(lambda index: (*loc, "slices", index - 1, "tally") if index else (*loc, "total"))
    total, *parts = _Reader(summary, limits).read(stored, places)
    slices = {(key.by, key.value): part for key, part in zip(summary.slices, parts, strict=True)}
    require(len(slices) == len(summary.slices), (*loc, "slices"), "a slice is listed twice")
    return Batch(
        summary.task,
        summary.labels,
        summary.threshold,
        summary.mixed_thresholds,
        summary.default_threshold,
        summary.bins,
        summary.top_k,
        summary.weighted,
        total,
        slices,
        summary.dropped or 0,
    )


class _Reader:
    """A merge holds small tables by the ten thousand, so those of one field are read as one."""

    def __init__(self, summary: Summary, limits: Limits) -> None:
        self._weighted, self._limits = summary.weighted, limits
        self._keys = len(TASKS[summary.task].accumulator.key_range(0)[0])
        self._per_bin = (len(summary.bins) - 1, 2, 3)

    def read(self, stored: list[StoredTally], places: Places) -> list[Stored]:
        columns = iter(self._columns(stored, places))
        top_ks = self._shaped([each.in_top_k for each in stored], (2, 3), places.inside("in_top_k"))
        parts = zip(
            self._counted([each.matrix for each in stored], self._keys, places.inside("matrix")),
            self._counted([each.outcomes for each in stored], 3, places.inside("outcomes")),
            (list(islice(columns, len(each.scores))) for each in stored),
            self._bins([each.pooled for each in stored], places.inside("pooled")),
            (None if table is None else table.T for table in top_ks),
            self._shaped([each.top_label for each in stored], self._per_bin, places.inside("top_label")),
            strict=True,
        )
        found = [Stored(*each) for each in parts]
        summed = [part.totals[ROWS] == each.n for part, each in zip(found, stored, strict=True)]
        places.inside("n").require(np.array(summed), "`n` is not the sum of the rows in its table")
        return found

    def _columns(self, parts: list[StoredTally], places: Places) -> Iterator[BinnedScores]:
        stored = [column for part in parts for column in part.scores]
        places = places.listed("scores", [len(part.scores) for part in parts])
        return map(
            BinnedScores,
            self._bins([each.ranking for each in stored], places.inside("ranking")),
            self._shaped([each.losses for each in stored], (2, 3), places.inside("losses")),
            self._shaped([each.calibration for each in stored], self._per_bin, places.inside("calibration")),
        )

    def _bins(self, stored: Sequence[StoredRanking | None], places: Places) -> list[Any]:
        return [each and _read_bins(each, self._weighted, places, index) for index, each in enumerate(stored)]

    def _joined(
        self, stored: list[object], width: int, places: Places, problem: str
    ) -> tuple[Array, list[int]]:
        """The tables one below the other, and the rows of each. An absent one has none."""
        lists = [each or [] for each in stored if each is None or isinstance(each, list)]
        if len(lists) == len(stored):
            with suppress(InputError):
                rows = read_matrix(list(chain.from_iterable(lists)), self._limits)
                if not len(rows) or rows.shape[1] == width:
                    return rows.reshape(-1, width), list(map(len, lists))
        # One by one, which finds the place of a fault.
        tables = [self._table([] if each is None else each, places.of(i)) for i, each in enumerate(stored)]
        places.require(np.array([not len(table) or table.shape[1] == width for table in tables]), problem)
        return np.concatenate([table.reshape(-1, width) for table in tables]), list(map(len, tables))

    def _table(self, stored: object, loc: Loc) -> Array:
        try:
            return read_matrix(stored, self._limits).astype(np.float64, copy=False)
        except InputError as error:
            message = error.msg if error.kind == "limit_exceeded" else damaged(_NO_TABLE)
            raise InputError((*loc, *error.loc), message, error.kind) from None

    def _shaped(self, stored: list[object], shape: tuple[int, ...], places: Places) -> list[Array | None]:
        given = [each is not None for each in stored]
        if not any(given):
            return [None] * len(stored)
        rows, lengths = self._joined(stored, math.prod(shape[1:]), places, _WRONG_SHAPE)
        places.require(np.array(lengths) == np.array(given) * shape[0], _WRONG_SHAPE)
        tables = iter(rows.reshape(-1, *shape))
        return [next(tables) if present else None for present in given]

    def _counted(self, stored: list[object], keys: int, places: Places) -> list[Any]:
        if all(each is None for each in stored):
            return stored
        rows, lengths = self._joined(stored, keys + 3, places, "this table has the wrong number of columns")
        indices, weights = rows[:, :keys].astype(np.int32), rows[:, keys:].T
        places.repeated(lengths).require(indices == rows[:, :keys], "a key is not an index")
        return [
            None if each is None else Counted(indices[start:end], weights[:, start:end])
            for each, (start, end) in zip(stored, pairwise(accumulate(lengths, initial=0)), strict=True)
        ]


def packed_floats(summary: Summary) -> int:
    """How many floats its bins unpack to."""
    parts = [summary.total, *(part.tally for part in summary.slices)]
    rankings = [column.ranking for part in parts for column in part.scores]
    rankings += [part.pooled for part in parts if part.pooled]
    return _floats_per_bin(summary.weighted) * sum(ranking.size for ranking in rankings)


def _floats_per_bin(weighted: bool) -> int:
    """Its score, the weight of each class, and with weights their squares."""
    return 5 if weighted else 3


def _read_bins(stored: StoredRanking, weighted: bool, places: Places, index: int) -> ScoreBins:
    size, count = stored.size, stored.size * _floats_per_bin(weighted)
    expected = 8 * count + (size + 7) // 8
    stream = zlib.decompressobj()
    try:
        packed = stream.decompress(base64.b64decode(stored.data, validate=True), expected + 1)
    except (ValueError, zlib.error):
        packed = b""
    if len(packed) != expected or not stream.eof or stream.unused_data:
        problem = "the packed bins fail their checksum, or do not match `size` and `weighted`"
        require(False, (*places.of(index), "data"), problem)
    # The floats' first bytes are stored together, then their second, and so on.
    floats = np.ndarray((count, 8), np.uint8, packed, strides=(1, count)).copy().view("<f8")[:, 0]
    mixed = np.unpackbits(np.frombuffer(packed, np.uint8, offset=8 * count), count=size).view(np.bool_)
    return ScoreBins(stored.level, floats[:size] + 0.0, mixed, floats[size:].reshape(-1, 2, size))
