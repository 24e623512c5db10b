"""Where each score of a matrix lies among the steps. Found once, it ranks every class under any weights.

A class has few positives, so placing the other scores among them is cheaper than sorting its column.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, cells_in, row_blocks, starts_of_runs
from scoreline.core.progress import reserve
from scoreline.core.search import SortedMarks
from scoreline.core.tallies.steps import POSITIVE, SLOTS, TIED


@dataclass(frozen=True)
class Slots:
    # For each cell, SLOTS times its step plus its slot.
    codes: Array
    steps: int

    def weigh(self, weights: Array | None) -> Array:
        """The weight in each slot of each step, on the last two axes."""
        size, columns = SLOTS * self.steps, self.codes.shape[1]
        leading = () if weights is None else weights.shape[:-1]
        total = np.zeros((*leading, size))
        # Each resample gets its own range of codes.
        shifts = size * np.arange(math.prod(leading))[:, None]
        for block in row_blocks(self.codes):
            each = (
                1.0 if weights is None else weights[..., block].astype(np.float64).repeat(columns, -1).ravel()
            )
            np.add.at(total.ravel(), (self.codes[block].ravel() + shifts).ravel(), each)
        return total.reshape(*leading, self.steps, SLOTS)

    def sum_by_row(self, values: Array) -> Array:
        """From a value for each slot of each step, the sum over each row's cells."""
        table, ones = values.ravel(), np.ones(self.codes.shape[1])
        return np.concatenate([table.take(self.codes[block]) @ ones for block in row_blocks(self.codes)])


def pooled_slots(scores: Array, positives: Array) -> Slots:
    """All cells as one column. `positives` are the positive ones, as rising indices into the flat matrix."""
    steps = np.sort(scores.take(positives))
    marks = np.append(steps.compress(starts_of_runs(steps)), scores.dtype.type(np.inf))
    if len(marks) == 1:
        return Slots(np.zeros(scores.shape, np.uint8), 1)
    return _place(marks, ((block, scores[block]) for block in row_blocks(scores)), scores.shape, positives)


def class_slots(pooled: Slots, positives: Array) -> tuple[Slots, Array]:
    """Each class's steps after those of the class before, and where each class's steps start."""
    # Pooled codes keep the order of any score against any positive. A range of its own for each class then
    # lets one search serve them all.
    classes, span = pooled.codes.shape[1], SLOTS * pooled.steps
    offsets = span * np.arange(classes, dtype=np.int32 if span * classes < 2**31 else np.int64)
    # A positive gets the key of a negative that is tied with it.
    steps = (
        pooled.codes.take(positives).astype(offsets.dtype) - (POSITIVE - TIED) + offsets[positives % classes]
    )
    marks = np.sort(np.concatenate([steps, offsets + (span - 1)]))
    marks = marks.compress(starts_of_runs(marks))

    def keys() -> Iterator[tuple[slice, Array]]:
        for block in row_blocks(pooled.codes):
            codes = np.add(pooled.codes[block], offsets, dtype=offsets.dtype, casting="unsafe")
            codes.ravel()[cells_in(block, positives, classes)] -= POSITIVE - TIED
            yield block, codes

    slots = _place(marks, keys(), pooled.codes.shape, positives)
    return slots, np.append(marks.searchsorted(offsets), len(marks))


def _place(
    marks: Array, blocks: Iterator[tuple[slice, Array]], shape: tuple[int, ...], positives: Array
) -> Slots:
    kind = np.min_scalar_type(SLOTS * len(marks))
    reserve(shape[0] * shape[1] * kind.itemsize)
    codes, search = np.empty(shape, kind), SortedMarks(marks, shape[0] * shape[1])
    for block, values in blocks:
        places, tied = search.locate(values.ravel())
        places *= SLOTS
        places[tied] += TIED
        codes[block] = places.reshape(values.shape)
    codes.ravel()[positives] += POSITIVE - TIED
    return Slots(codes, len(marks))
