"""Writing a batch as a summary, and reading it back. docs/summaries.md describes the format.

Reading trusts nothing: a summary's parts must agree with each other, as those of any real batch do.
"""

import base64
import math
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, TypeVar

import numpy as np

from scoreline.core.accumulators import Stored
from scoreline.core.accumulators.counts import ROWS, WEIGHT, Confusion, Counted, Counter
from scoreline.core.accumulators.score_bins import BinnedScores, ScoreBins
from scoreline.core.arrays import Array, group_equal, sum_by
from scoreline.data.missing import Dropped
from scoreline.data.values import MAX_WEIGHT, MIN_WEIGHT, read_matrix
from scoreline.errors import InputError, Loc, quote, within
from scoreline.operations.summaries.batches import Batch
from scoreline.operations.summaries.schemas import (
    FORMAT_VERSION,
    StoredRanking,
    StoredScores,
    StoredTally,
    Summary,
)
from scoreline.settings import Limits
from scoreline.tasks.registry import TASKS

T = TypeVar("T")
# Far above the rounding in any sum, and above that of stores that keep 15 digits.
_SLACK = 1e-8
# How many classes, over all totals and slices, are read together. More would only take more memory.
_CLASSES_AT_ONCE = 256
# Above any sum of squared weights that real rows reach (1e216), and far enough below overflow to add up.
_LARGEST_SUM = 1e250
# -ln of the smallest float.
_WORST_LOG_LOSS = 745


def write_summary(batch: Batch) -> dict[str, Any]:
    for name in (*batch.labels, *(name for key in batch.slices for name in key)):
        if name and "\0" in name:
            raise InputError((), f"{quote(name)} holds a NUL, which databases cannot store. Rename it.")
    keys = sorted(filter(None, batch.dropped), key=lambda key: (key[0], key[1] is None, key[1]))
    dropped_in = [{"by": by, "value": value, "rows": batch.dropped[by, value]} for by, value in keys]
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
        # Without these fields, the first release can read the summary too.
        **({"warnings": list(batch.warnings)} if batch.warnings else {}),
        **({"dropped": batch.dropped[None]} if batch.dropped[None] else {}),
        **({"dropped_in": dropped_in} if dropped_in else {}),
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


def packed_floats(summary: Summary) -> int:
    """How many floats its bins unpack to."""
    parts = [summary.total, *(part.tally for part in summary.slices)]
    rankings = [column.ranking for part in parts for column in part.scores]
    rankings += [part.pooled for part in parts if part.pooled]
    return _floats_per_bin(summary.weighted) * sum(ranking.size for ranking in rankings)


def _floats_per_bin(weighted: bool) -> int:
    """Its score, the weight of each class, and with weights their squares."""
    return 5 if weighted else 3


# Damaged numbers may overflow, or be cast to other keys, before they are refused.
@np.errstate(all="ignore")
def read_summaries(summaries: Mapping[Loc, Summary], limits: Limits) -> list[Batch]:
    locs: list[Loc] = []
    parts: list[tuple[_Reader, StoredTally]] = []
    for loc, summary in summaries.items():
        with within(*loc):
            reader = _Reader(summary, limits)
        locs += [(*loc, "total"), *((*loc, "slices", index, "tally") for index in range(len(summary.slices)))]
        parts += [(reader, each) for each in (summary.total, *(each.tally for each in summary.slices))]
    keys = (
        (reader.layout, _fields_of(part), index * reader.classes // _CLASSES_AT_ONCE)
        for index, (reader, part) in enumerate(parts)
    )
    stored = iter(_in_groups(keys, locs, lambda group: parts[group[0]][0].read([parts[i][1] for i in group])))
    return [
        _batch(summary, next(stored), {(each.by, each.value): next(stored) for each in summary.slices}, loc)
        for loc, summary in summaries.items()
    ]


def _in_groups(
    keys: Iterable[Hashable], locs: Sequence[Loc], read: Callable[[list[int]], list[T]]
) -> list[T]:
    """Reads the items with equal keys in one call, since a merge holds small tables by the ten thousand.

    A group that is refused is read again item by item, which finds the place of the fault.
    """
    found: dict[int, T] = {}
    for group in map(np.ndarray.tolist, group_equal(keys)):
        try:
            found.update(zip(group, read(group), strict=True))
        except InputError:
            for index in group:
                with within(*locs[index]):
                    read([index])
            raise
    return [found[index] for index in range(len(found))]


def _fields_of(part: StoredTally) -> frozenset[str]:
    """Which of the optional fields of `Stored` it fills."""
    fields = part.outcomes, part.scores or None, part.pooled, part.in_top_k, part.top_label
    names = "outcomes", "columns", "pooled", "top_k", "top_label"
    return frozenset(name for name, field in zip(names, fields, strict=True) if field is not None)


def _batch(summary: Summary, total: Stored, slices: dict[tuple[str, str | None], Stored], loc: Loc) -> Batch:
    _require(len(slices) == len(summary.slices), "a slice is listed twice", *loc, "slices")
    by_column: dict[str, list[Array]] = {}
    for (by, _), stored in slices.items():
        by_column.setdefault(by, []).append(stored.totals)
    for sums in (np.sum(parts, axis=0) for parts in by_column.values()):
        complete = _agree(sums, total.totals) & (sums[ROWS] == summary.total.n)
        _require(complete, "the slices do not add up to the whole", *loc, "slices")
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
        Dropped({(x.by, x.value): x.rows for x in summary.dropped_in or ()})
        + Dropped({None: summary.dropped or 0}),
        warnings=[{"code": each.code, "message": each.message} for each in summary.warnings or ()],
    )


class _Reader:
    """Reads and checks totals and slices that have the same fields, of summaries that have one `layout`.

    Arrays of sums have the three sums on their first axis, and then the parts or their columns.
    """

    def __init__(self, summary: Summary, limits: Limits) -> None:
        self._kind, labels = TASKS[summary.task].accumulator, summary.labels
        self._weighted, self._edges, self._limits = summary.weighted, summary.bins, limits
        self.classes, columns = len(labels) if self._kind.HAS_CLASSES else 1, len(summary.total.scores)
        self.layout = self.classes, columns, summary.weighted, tuple(summary.bins)
        named = None not in labels if self._kind.HAS_CLASSES else len(labels) == 2 and labels[1] is not None
        _require(named and len(set(labels)) == len(labels), "a label is missing or repeated", "labels")
        for index, each in enumerate(summary.slices):
            alike = each.tally.n > 0 and len(each.tally.scores) == columns
            _require(alike, "a slice has no rows, or other scores than the whole", "slices", index, "tally")

    def read(self, parts: list[StoredTally]) -> list[Stored]:
        kind, fields = self._kind, _fields_of(parts[0])
        _require(("outcomes" in fields) == ("outcomes" in kind.TABLES), "it is of another task", "outcomes")
        of_scores = fields - {*kind.TABLES, *kind.OPTIONAL_PARTS}
        complete = not of_scores or (
            of_scores == {*kind.SCORE_PARTS} and len(parts[0].scores) == self.classes
        )
        if "top_label" in fields:
            complete &= all(column.losses is not None for part in parts for column in part.scores)
        _require(complete, "some of the sums over scores are missing, or belong to another task", "scores")

        found: dict[str, Iterable[Any]] = {}
        with within("matrix"):
            found["matrix"], table, owners = self._counted(
                [p.matrix for p in parts], *kind.key_range(self.classes)
            )
        cells = self._cells(table, owners, len(parts))
        if "outcomes" in fields:
            with within("outcomes"):
                found["outcomes"], table, owners = self._outcomes([part.outcomes for part in parts], cells)
        totals = sum_by(owners, table.weights, len(parts))
        _require(
            totals[ROWS] == [part.n for part in parts], "`n` is not the sum of the rows in its table", "n"
        )
        sides = np.stack([cells.negatives, cells.positives], -1)
        if "columns" in fields:
            found["columns"] = self._columns([each for part in parts for each in part.scores], sides)
        if "pooled" in fields:
            with within("pooled"):
                found["pooled"] = self._bins([part.pooled for part in parts if part.pooled], sides.sum(2))
        if "top_k" in fields:
            with within("in_top_k"):
                found["top_k"] = top_k = self._shaped([part.in_top_k for part in parts], 2, 3).swapaxes(1, 2)
                self._check_weights(top_k.swapaxes(0, 1))
                _require(_agree(top_k.sum(-1).T, totals), "it contradicts `matrix`")
        if "top_label" in fields:
            with within("top_label"):
                found["top_label"] = self._calibration([part.top_label for part in parts], totals)
        return [Stored(**dict(zip(found, each, strict=True))) for each in zip(*found.values(), strict=True)]

    def _joined(self, tables: list[Any], width: int) -> tuple[Array, list[int]]:
        """The tables one below the other, and the rows of each."""
        # Short tables come as lists, which are far quicker to convert as one.
        lists = all(isinstance(table, list) for table in tables)
        try:
            read = [read_matrix(each, self._limits) for each in ([[*chain(*tables)]] if lists else tables)]
        except InputError as error:
            problem = _damaged("a table must hold equally long rows of finite numbers")
            raise (
                error if error.kind == "limit_exceeded" else InputError(error.loc, problem, error.kind)
            ) from None
        _require(all(each.shape[1] == width for each in read if len(each)), "this table has the wrong shape")
        rows = np.concatenate([each.reshape(-1, width) for each in read], dtype=np.float64)
        return rows, [len(each) for each in (tables if lists else read)]

    def _shaped(self, tables: list[Any], *shape: int) -> Array:
        rows, lengths = self._joined(tables, math.prod(shape[1:]))
        _require(set(lengths) == {shape[0]}, "this table has the wrong shape")
        return rows.reshape(-1, *shape)

    def _counted(
        self, tables: list[Any], low: list[int], high: list[int]
    ) -> tuple[list[Counted], Counted, Array]:
        """Each table, all of them as one, and the table that each row of that one comes from."""
        rows, lengths = self._joined(tables, len(low) + 3)
        keys, weights = rows[:, :-3].astype(np.int32), rows[:, -3:].T
        _require(keys == rows[:, :-3], "a key is not an index")
        _require((keys >= low) & (keys < high), "a key is out of range")
        self._check_weights(weights)
        each = [Counted(keys[a:b], weights[:, a:b]) for a, b in pairwise(accumulate(lengths, initial=0))]
        return each, Counted(keys, weights), np.arange(len(tables)).repeat(lengths)

    def _check_weights(self, sums: Array) -> None:
        weight, squares, rows = sums
        _require(np.abs(sums) < _LARGEST_SUM, "a sum is too large")
        _require(_are_counts(rows), "a count is negative or not whole")
        if self._weighted:
            possible = _at_most(rows * MIN_WEIGHT, weight) & _at_most(weight, rows * MAX_WEIGHT)
            possible &= _at_most(squares, weight**2) & _at_most(weight**2, squares * rows)
        else:
            possible = (weight == rows) & (squares == rows)
        _require(possible, "the weights do not fit the counts")

    def _cells(self, table: Counted, owners: Array, parts: int) -> Confusion:
        """The three sums by parts by classes."""
        distinct = Counter(list(table.keys.T))
        size = len(distinct.keys)
        sums = sum_by(owners * size + distinct.codes, table.weights, parts * size).astype(np.float64)
        cells = self._kind.cells_of(Counted(distinct.keys, sums.reshape(3 * parts, size)), self.classes)
        return cells.map(lambda cell: cell.reshape(3, parts, self.classes))

    def _outcomes(self, tables: list[Any], cells: Confusion) -> tuple[list[Counted], Counted, Array]:
        each, table, owners = self._counted(tables, [0] * 3, [self.classes + 1] * 3)
        _require(table.keys.sum(1) <= self.classes, "a key is out of range")
        totals = sum_by(owners, table.weights, len(tables))[..., None]
        by_row = np.array([sum_by(owners, table.weights * key, len(tables)) for key in table.keys.T])
        by_label = np.sum([cells.tp, cells.fp, cells.fn], -1)
        for holds in cells.total[ROWS] == totals[ROWS], _agree(totals, cells.total), _agree(by_row, by_label):
            _require(holds, "it contradicts `matrix`")
        return each, table, owners

    def _columns(self, columns: list[StoredScores], sides: Array) -> list[list[BinnedScores]]:
        """Each part's columns. `sides` are the three sums by parts by classes by (negatives, positives)."""

        def read(group: list[int]) -> list[BinnedScores]:
            own, sums = [columns[index] for index in group], sides.reshape(3, -1, 2)[:, group]
            with within("ranking"):
                bins = self._bins([each.ranking for each in own], sums)
            inside = {bool(each.scores[0] >= 0 and each.scores[-1] <= 1) for each in bins}
            fitting = len(inside | {own[0].losses is not None, own[0].calibration is not None}) == 1
            _require(fitting, "`losses` and `calibration` do not fit the range of the scores")
            if own[0].losses is None:
                return [*map(BinnedScores, bins)]
            with within("losses"):
                losses = self._shaped([each.losses for each in own], 2, 3)
                ceilings = sums[WEIGHT, ..., None] * [_WORST_LOG_LOSS, 1, 1]
                _require(_at_most(losses, ceilings), "a loss is impossible for these rows")
            with within("calibration"):
                calibration = self._calibration([each.calibration for each in own], sums)
            return [*map(BinnedScores, bins, losses, calibration)]

        locs = [("scores", index) for index in range(self.classes)] * sides.shape[1]
        found = _in_groups(((each.losses is None, each.calibration is None) for each in columns), locs, read)
        return [found[start : start + self.classes] for start in range(0, len(found), self.classes)]

    def _bins(self, rankings: list[StoredRanking], sides: Array) -> list[ScoreBins]:
        """`sides` are the three sums by rankings by (negatives, positives)."""
        found = [_unpack_bins(each, self._weighted) for each in rankings]
        starts = [*accumulate((each.size for each in rankings[:-1]), initial=0)]
        scores = np.concatenate([bins.scores for bins in found])
        weights = np.concatenate([bins.weights for bins in found], axis=-1)
        _require(np.isfinite(scores) & np.isfinite(weights), "a number is not finite", "data")
        rising = np.append(True, scores[1:] > scores[:-1])
        rising[starts] = True
        _require(rising, "the bins are out of order")
        possible = _at_most(weights[-1], weights[0] ** 2) if self._weighted else _are_counts(weights[0])
        _require(possible & (weights[0] >= 0) & weights[0].any(axis=0), "a bin's weight is impossible")
        totals, expected = np.add.reduceat(weights, starts, axis=-1).swapaxes(1, 2), sides[: len(weights)]
        # Counts must match exactly.
        matches = _agree(totals, expected) if self._weighted else totals == expected
        _require(matches, "the ranking holds other rows than `matrix`")
        return found

    def _calibration(self, stored: list[Any], expected: Array) -> Array:
        """`expected` is the three sums by tables, and by (negatives, positives) where each side is known."""
        tables = self._shaped(stored, len(self._edges) - 1, 2, 3)
        rows, weight, score = np.moveaxis(tables, -1, 0)
        axes = (1,) if expected.ndim == 3 else (1, 2)
        counted = _are_counts(rows) & (np.sign(rows) == np.sign(weight))
        for holds in counted, rows.sum(axes) == expected[ROWS], _agree(weight.sum(axes), expected[WEIGHT]):
            _require(holds, "the bins hold other rows than `matrix`")
        bounds = np.array(self._edges)[:, None]
        # A score is binned by its decimal, and the float16 or float32 of 0.3 is a little more than 0.3.
        inside = _at_most(score, weight * bounds[1:] * 1.001) & _at_most(weight * bounds[:-1] * 0.999, score)
        _require(inside, "a bin's mean score lies outside it")
        return tables


def _unpack_bins(stored: StoredRanking, weighted: bool) -> ScoreBins:
    size, count = stored.size, stored.size * _floats_per_bin(weighted)
    expected = 8 * count + (size + 7) // 8
    stream = zlib.decompressobj()
    try:
        packed = stream.decompress(base64.b64decode(stored.data, validate=True), expected + 1)
    except (ValueError, zlib.error):
        packed = b""
    whole = len(packed) == expected and stream.eof and not stream.unused_data
    _require(whole, "the packed bins fail their checksum, or do not match `size` and `weighted`", "data")
    # The floats' first bytes are stored together, then their second, and so on.
    floats = np.ndarray((count, 8), np.uint8, packed, strides=(1, count)).copy().view("<f8")[:, 0]
    mixed = np.unpackbits(np.frombuffer(packed, np.uint8, offset=8 * count), count=size).view(np.bool_)
    return ScoreBins(stored.level, floats[:size] + 0.0, mixed, floats[size:].reshape(-1, 2, size))


def _damaged(problem: str) -> str:
    return f"This summary is damaged: {problem}. Give it as it was returned, or summarise the rows again."


def _require(holds: Array | bool, problem: str, *loc: str | int) -> None:
    if not (holds if isinstance(holds, bool) else holds.all()):
        raise InputError(loc, _damaged(problem), "summary_invalid")


def _agree(found: Array, expected: Array) -> Array:
    return np.asarray(np.abs(found - expected) <= _SLACK * np.abs(expected))


def _at_most(part: Array, whole: Array) -> Array:
    return np.asarray((part >= 0) & (part <= whole * (1 + _SLACK)))


def _are_counts(values: Array) -> Array:
    return np.asarray(values == np.abs(np.floor(values)))
