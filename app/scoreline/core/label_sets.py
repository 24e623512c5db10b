"""Sets of labels, held sparse: a multilabel row holds the code of its set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, as_words, rank_rows, rank_values, row_blocks, starts_of_runs

# Up to this many bytes of flags, ranking byte by byte needs no sort. Wider rows are sorted whole.
_FEW_BYTES = 4


@dataclass(frozen=True)
class LabelSets:
    """Set i holds labels[starts[i]:starts[i + 1]], rising, out of `size` labels."""

    starts: Array
    labels: Array
    size: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, code: int) -> Array:
        """Whether one set holds each label."""
        flags: Array = self.dense(np.array([code]))[0]
        return flags

    def lengths(self, codes: Array) -> Array:
        lengths: Array = self.starts.take(codes + 1) - self.starts.take(codes)
        return lengths

    def take(self, codes: Array) -> "LabelSets":
        lengths = self.lengths(codes)
        starts = np.append(0, lengths.cumsum())
        places = np.arange(starts[-1]) + (self.starts.take(codes) - starts[:-1]).repeat(lengths)
        return LabelSets(starts, self.labels.take(places), self.size)

    def cells(self, codes: Array) -> Array:
        """The true cells of `dense`, as rising indices into the flat matrix."""
        chosen = self.take(codes)
        cells: Array = (self.size * np.arange(len(codes))).repeat(np.diff(chosen.starts)) + chosen.labels
        return cells

    def dense(self, codes: Array) -> Array:
        """A flag for each code and label."""
        matrix = np.zeros((len(codes), self.size), np.bool_)
        matrix.ravel()[self.cells(codes)] = True
        return matrix

    def holds(self, codes: Array, label: int) -> Array:
        """One column of `dense`."""
        flags = np.zeros(len(self), np.bool_)
        flags[self.starts.searchsorted(np.flatnonzero(self.labels == label), "right") - 1] = True
        return flags.take(codes)


NO_SETS = LabelSets(np.zeros(1, np.intp), np.zeros(0, np.uint8), 0)


def sets_of_matrices(matrices: Sequence[Array]) -> tuple[LabelSets, Array]:
    """The distinct rows of flags in dictionary order, and for each matrix its rows' codes."""
    rows, size = matrices[0].shape
    if not rows:
        return NO_SETS, np.zeros((len(matrices), 0), np.intp)
    packed = np.concatenate([np.packbits(matrix, axis=1) for matrix in matrices])
    codes, examples = rank_rows(
        packed.T if packed.shape[1] <= _FEW_BYTES else [as_words(packed)], len(packed)
    )
    distinct, lengths, labels = packed[examples], [np.zeros(1, np.intp)], [NO_SETS.labels]
    for block in row_blocks(distinct):
        flags = np.unpackbits(distinct[block], axis=1, count=size).view(np.bool_)
        lengths.append(np.count_nonzero(flags, axis=1))
        labels.append((np.flatnonzero(flags) % size).astype(np.min_scalar_type(size)))
    sets = LabelSets(np.concatenate(lengths).cumsum(), np.concatenate(labels), size)
    return sets, codes.reshape(len(matrices), rows)


def sets_of_lists(lists: Sequence[tuple[Array, Array]], rows: int, size: int) -> tuple[LabelSets, Array]:
    """The same from the (row, label) of each true cell, in any order and with repeats."""
    lengths, labels = map(np.concatenate, zip(*(_by_row(*each, rows, size) for each in lists), strict=True))
    each = LabelSets(np.append(0, lengths.cumsum()), labels, size)
    codes, examples = rank_rows([_dictionary_order(each, lengths)], len(lengths))
    return each.take(examples), codes.reshape(len(lists), rows)


def _by_row(row: Array, label: Array, rows: int, size: int) -> tuple[Array, Array]:
    """How many distinct labels each row has, and those labels, rising in each row."""
    cells = row * size + label
    cells.sort()
    owners, labels = np.divmod(cells.compress(starts_of_runs(cells)), size)
    return np.bincount(owners, minlength=rows), labels.astype(np.min_scalar_type(size))


def _dictionary_order(sets: LabelSets, lengths: Array) -> Array:
    """Ranks the sets as their rows of flags would rank, so that lists and matrices resample alike.

    Of two sets, the higher holds the first label that tells them apart. Their tails are ranked from the
    last place back, each time among the sets that reach so far.
    """
    longest_first = np.argsort(-lengths)
    reaching = len(lengths) - np.bincount(lengths).cumsum()
    starts, tails, distinct = sets.starts.take(longest_first), np.zeros(len(lengths), np.intp), 0
    for place in reversed(range(len(reaching) - 1)):
        count = reaching[place]
        labels = sets.labels.take(starts[:count] + place).astype(np.intp)
        ranks, distinct = rank_values((sets.size - labels) * (distinct + 1) + tails[:count])
        # 0 stays with the sets that have ended.
        tails[:count] = ranks + 1
    order = np.empty_like(tails)
    order[longest_first] = tails
    return order
