"""A stored summary as a batch. Nothing is trusted: the summary has been out in the world."""

import base64
import math
import zlib
from collections.abc import Mapping

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.binned import BinnedScores
from scoreline.core.tallies.score_bins import ScoreBins
from scoreline.core.tallies.tallier import BINNED, BinnedTally
from scoreline.core.tallies.tally import Counted
from scoreline.data.number_columns import read_matrix
from scoreline.errors import InputError, Loc
from scoreline.operations.summaries.batches import Batch
from scoreline.operations.summaries.checks import check_batches
from scoreline.operations.summaries.damage import require
from scoreline.schemas.raw import RawArray
from scoreline.schemas.summaries import StoredRanking, StoredScores, StoredTally, Summary
from scoreline.settings import Limits


# A key beyond the integers is cast to some other number, and then refused.
@np.errstate(invalid="ignore", over="ignore")
def read_summaries(summaries: Mapping[Loc, Summary], limits: Limits) -> list[Batch]:
    batches = [(loc, _read_summary(summary, loc, limits)) for loc, summary in summaries.items()]
    check_batches(batches)
    return [batch for _, batch in batches]


def _read_summary(summary: Summary, loc: Loc, limits: Limits) -> Batch:
    reader = _Reader(summary, limits)
    slices = {
        (part.by, part.value): reader.tally(part.tally, (*loc, "slices", index, "tally"))
        for index, part in enumerate(summary.slices)
    }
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
        reader.tally(summary.total, (*loc, "total")),
        slices,
        summary.dropped or 0,
    )


class _Reader:
    def __init__(self, summary: Summary, limits: Limits) -> None:
        self._kind, self._weighted, self._limits = BINNED[summary.task], summary.weighted, limits
        self._per_bin = (len(summary.bins) - 1, 2, 3)

    def tally(self, stored: StoredTally, loc: Loc) -> BinnedTally:
        checkpoint()
        top_k = self._shaped(stored.in_top_k, (2, 3), loc, "in_top_k")
        binned = self._kind(
            self._counted(stored.matrix, self._kind.KEYS, (*loc, "matrix")),
            None if stored.outcomes is None else self._counted(stored.outcomes, 3, (*loc, "outcomes")),
            [self._column(column, (*loc, "scores", index)) for index, column in enumerate(stored.scores)],
            _read_bins(stored.pooled, self._weighted, (*loc, "pooled")) if stored.pooled else None,
            None if top_k is None else top_k.T,
            self._shaped(stored.top_label, self._per_bin, loc, "top_label"),
        )
        require(binned.totals[-1] == stored.n, (*loc, "n"), "`n` is not the sum of the rows in its table")
        return binned

    def _column(self, stored: StoredScores, loc: Loc) -> BinnedScores:
        return BinnedScores(
            _read_bins(stored.ranking, self._weighted, (*loc, "ranking")),
            self._shaped(stored.losses, (2, 3), loc, "losses"),
            self._shaped(stored.calibration, self._per_bin, loc, "calibration"),
        )

    def _table(self, stored: object, loc: Loc) -> Array:
        # A merge holds tables by the ten thousand. The JSON reader has most of them ready, and finite.
        if isinstance(stored, RawArray) and len(stored.parts) == 1:
            ready = stored.parts[0][0]
            if isinstance(ready, np.ndarray) and ready.ndim == 2:
                return ready
        try:
            return read_matrix(stored, self._limits).astype(np.float64, copy=False)
        except InputError as error:
            raise error.at((*loc, *error.loc)) from None

    def _shaped(self, stored: object, shape: tuple[int, ...], loc: Loc, field: str) -> Array | None:
        if stored is None:
            return None
        table = self._table(stored, loc := (*loc, field))
        require(table.shape == (shape[0], math.prod(shape[1:])), loc, "this table has the wrong shape")
        return table.reshape(shape)

    def _counted(self, stored: object, keys: int, loc: Loc) -> Counted:
        table = self._table(stored, loc)
        require(
            not len(table) or table.shape[1] == keys + 3, loc, "this table has the wrong number of columns"
        )
        table = table.reshape(-1, keys + 3)
        indices = table[:, :keys].astype(np.int32)
        require(not np.count_nonzero(indices != table[:, :keys]), loc, "a key is not an index")
        return Counted(indices, table[:, keys:].T)


def packed_floats(summary: Summary) -> int:
    """How many floats its bins unpack to."""
    tallies = [summary.total, *(part.tally for part in summary.slices)]
    rankings = [column.ranking for tally in tallies for column in tally.scores]
    rankings += [tally.pooled for tally in tallies if tally.pooled]
    return _floats_per_bin(summary.weighted) * sum(ranking.size for ranking in rankings)


def _floats_per_bin(weighted: bool) -> int:
    """Its score, the weight of each class, and with weights their squares."""
    return 5 if weighted else 3


def _read_bins(stored: StoredRanking, weighted: bool, loc: Loc) -> ScoreBins:
    size, count = stored.size, stored.size * _floats_per_bin(weighted)
    expected = 8 * count + (size + 7) // 8
    stream = zlib.decompressobj()
    try:
        packed = stream.decompress(base64.b64decode(stored.data, validate=True), expected + 1)
    except (ValueError, zlib.error):
        packed = b""
    intact = len(packed) == expected and stream.eof and not stream.unused_data
    require(
        intact, (*loc, "data"), "the packed bins fail their checksum, or do not match `size` and `weighted`"
    )
    # The floats' first bytes are stored together, then their second, and so on.
    floats = np.ndarray((count, 8), np.uint8, packed, strides=(1, count)).copy().view("<f8")[:, 0]
    mixed = np.unpackbits(np.frombuffer(packed, np.uint8, offset=8 * count), count=size).view(np.bool_)
    return ScoreBins(stored.level, floats[:size] + 0.0, mixed, floats[size:].reshape(-1, 2, size))
