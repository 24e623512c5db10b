"""Resampling. It redraws how often each unique row occurs, and sorts nothing."""

from collections.abc import Callable, Hashable, Iterator
from itertools import islice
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
    size = len(unique)
    random = np.random.default_rng(seed)
    one_class_each = unique.target_type == "multiclass" and unique.scores is None
    cells = size + unique.classes if one_class_each else size * unique.classes
    chunk = max(1, _CHUNK_CELLS // cells)
    if unique.cluster is None:
        yield from _redraw(unique.repeats, resamples, chunk, random)
        return
    clusters = np.ones(unique.cluster.max() + 1, np.int64)
    for drawn in _redraw(clusters, resamples, chunk, random):
        yield drawn.take(unique.cluster, axis=1) * unique.repeats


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
    for counts in _gathered(redraw(unique, resamples, seed), unique):
        for key, values in measure(counts).items():
            if not done:
                results[key] = np.empty((resamples, *values.shape[1:]))
            results[key][done : done + len(counts)] = values
        done += len(counts)
    return results


def _gathered(chunks: Iterator[Array], unique: Rows) -> Iterator[Array]:
    """A matrix of scores is drawn a resample or two at a time, but several can share one pass over it.

    The chunks themselves must stay as they are, since the draws depend on them.
    """
    wanted = 1
    if unique.scores is not None and unique.scores.ndim > 1:
        # A resample then holds something for each row, each class and each positive or flagged cell.
        columns = (unique.truth, unique.predicted) if unique.target_type == "multilabel" else ()
        marks = sum(int(unique.sets.lengths(column).sum()) for column in columns)
        wanted = min(_SHARING_A_PASS, _CHUNK_CELLS // (len(unique) + unique.classes + marks))
    for first in chunks:
        more = list(islice(chunks, max(wanted // len(first) - 1, 0)))
        yield np.concatenate([first, *more]) if more else first


def left_out(unique: Rows, drawn: Array) -> Array:
    """How many copies of each unique row a resample misses; with several copies, the expected number."""
    count = unique.repeats
    missed: Array = count * (1 - 1 / count) ** drawn if unique.cluster is None else count * (drawn == 0)
    return missed
