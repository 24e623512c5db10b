"""Resampling. It redraws how often each unique row occurs, and sorts nothing."""

from collections.abc import Callable, Hashable, Iterator
from typing import TypeVar

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.rows import Rows

K = TypeVar("K", bound=Hashable)

# Resamples times cells in one chunk: bounds the memory, and keeps the work in the processor's cache.
_CHUNK_CELLS = 2**18
# With more resamples, a block of scores under all their weights outgrows the cache.
_SHARING_A_PASS = 8
# A multinomial draw costs about as much per unique row as drawing this many single rows.
_ROWS_PER_UNIQUE_ROW = 12


def redraw(unique: Rows, resamples: int, seed: int) -> Iterator[Array]:
    """Yields the unique rows' counts in each resample, some resamples at a time. Clusters stay whole."""
    random, chunk = np.random.default_rng(seed), _chunk_size(unique)
    if unique.cluster is None:
        return _redraw(unique.repeats, resamples, chunk, random)
    of_clusters = _redraw(np.ones(unique.cluster.max() + 1, np.int64), resamples, chunk, random)
    return (drawn.take(unique.cluster, axis=1) * unique.repeats for drawn in of_clusters)


def _chunk_size(unique: Rows) -> int:
    """How many resamples are measured at once."""
    # A resample holds something for each row, each class and each positive or flagged cell.
    columns = (unique.truth, unique.predicted) if unique.target_type == "multilabel" else ()
    cells = len(unique) + unique.classes + sum(int(unique.sets.lengths(each).sum()) for each in columns)
    if unique.scores is None and unique.target_type == "multiclass":
        return max(_CHUNK_CELLS // cells, 1)
    # However large a matrix of scores is, several resamples can share one pass over it.
    sharing = 1 if unique.scores is None else min(_SHARING_A_PASS, _CHUNK_CELLS // cells)
    return max(_CHUNK_CELLS // (len(unique) * unique.classes), sharing, 1)


def _redraw(count: Array, resamples: int, chunk: int, random: np.random.Generator) -> Iterator[Array]:
    rows, size = int(count.sum()), len(count)
    by_row = rows <= min(_ROWS_PER_UNIQUE_ROW * size, 2**31)
    owners = np.repeat(np.arange(size), count) if by_row and rows > size else None
    for done in range(0, resamples, chunk):
        batch = min(chunk, resamples - done)
        if not by_row:
            yield random.multinomial(rows, count / rows, batch)
            continue
        drawn = draw_below(rows, batch * rows, random).reshape(batch, rows)
        if owners is not None:
            drawn = owners.take(drawn)
        drawn += size * np.arange(batch)[:, None]
        yield np.bincount(drawn.ravel(), minlength=batch * size).reshape(batch, size)


def draw_below(limit: int, size: int, random: np.random.Generator) -> Array:
    """Uniform whole numbers by Lemire's method, like `random.integers` but on whole arrays, so faster."""
    bits = random.bit_generator.random_raw((size + 1) // 2).view(np.uint32)[:size]
    # A product's high half is the draw. Its low half marks the few that would favour some numbers.
    (uneven,) = (bits * np.uint32(limit) < 2**32 % limit).nonzero()
    drawn: Array = np.multiply(bits, limit, dtype=np.int64)
    drawn >>= 32
    drawn[uneven] = random.integers(0, limit, len(uneven))
    return drawn


def resample(
    unique: Rows, resamples: int, seed: int, measure: Callable[[Array], dict[K, Array]]
) -> dict[K, Array]:
    """Applies `measure` to redrawn counts, and joins its results along the resamples."""
    results: dict[K, Array] = {}
    done = 0
    for counts in redraw(unique, resamples, seed):
        for key, values in measure(counts).items():
            if not done:
                results[key] = np.empty((resamples, *values.shape[1:]))
            results[key][done : done + len(counts)] = values
        done += len(counts)
    return results


def left_out(unique: Rows, drawn: Array) -> Array:
    """How many copies of each unique row a resample misses; with several copies, the expected number."""
    count = unique.repeats
    missed: Array = count * (1 - 1 / count) ** drawn if unique.cluster is None else count * (drawn == 0)
    return missed
