"""Variances and padding where the labelled rows are a sample within each stratum of a larger sample.

A stratum has N rows, of which n are labelled and have the weight N / n. With g the influence of a row, the
variance is the sum over the strata of N^2 Var(g) / n + N mean(g)^2. A stratum with no labelled row keeps all
its rows with a guessed label, and each confidence limit gives those rows the label that is adverse for it.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from scoreline.core.arrays import Array, sum_by
from scoreline.core.rows import Rows
from scoreline.core.strata import MISSED_LABELS

# From tables (cells first, then one table for all functions or one for each) to the value of each function.
Evaluate = Callable[[Array], Array]
# The means and the variances of the two limits, the design effect and its degrees of freedom.
Padding = tuple[Array, Array, Array, Array]

# Derivatives are taken by the complex step: Im f(x + ih) / h is exact, since nothing is subtracted.
STEP = 1e-20
# Guesses may stand in for at most a quarter of all rows. Unless chance explains why those rows have no label,
# they may also be at most a tenth of the rows with any one prediction.
_GUESSED_OF_ALL, _GUESSED_OF_PREDICTION = 1 / 4, 1 / 10


class TwoPhase:
    """The strata of rows that `unique_rows` has weighted."""

    def __init__(self, rows: Rows) -> None:
        design = rows.design
        assert design and design.rates is not None and rows.strata is not None and rows.labelled is not None
        self.rows, self.design, self._stratum, self._known = rows, design, rows.strata, rows.labelled
        self._rates, self._size = design.rates, len(design.rates)
        self._counts = rows.repeats * rows.labelled
        self._labels = sum_by(rows.strata, self._counts, self._size)
        self._weights = sum_by(rows.strata, rows.weigh(self._counts), self._size)
        # Labels fell at random within a required stratum, so its parts share its labels and their weight.
        self._shared = sum_by(design.required, self._labels, 0).take(design.required)
        weights = sum_by(design.required, self._weights, 0).take(design.required)
        self._added = np.minimum((weights + 1) / (self._shared + 1), (self._weights + 1) / (self._labels + 1))
        # This is 0 for labels drawn at random, and nearly 1 for an audit that labels few unflagged rows.
        means = (weights / self._shared.clip(1e-9))[self._shared > 0]
        self.unevenness = 1 - means.min() / means.max() if len(means) else 1.0
        self.labelled, self.guessed = int(self._counts.sum()), int(rows.repeats.sum() - self._counts.sum())
        self.n = round((self._labels / np.where(self._labels, self._rates, 1)).sum()) + self.guessed

    @property
    def is_blind(self) -> bool:
        """Whether many rows have neither a judge's label nor any labelled row like them."""
        if not self.guessed or self.design.has_judge:
            return False
        rows, by_design = self.rows, self.guessed * self.labelled > MISSED_LABELS * self.n
        guessed, sizes = (sum_by(rows.predicted, x, 0) for x in (rows.repeats - self._counts, rows.weights))
        many = by_design and bool((guessed > _GUESSED_OF_PREDICTION * sizes).any())
        return many or self.guessed > _GUESSED_OF_ALL * self.n

    def guessed_otherwise(self) -> Rows:
        rows, unknown = self.rows, self.rows.unknown
        other = ~unknown if rows.target_type == "binary" else (unknown + 1) % rows.classes
        return rows.with_unknown(np.where(self._known, unknown, other))

    def with_more_labels(self, factor: float) -> Rows:
        """The rows if each stratum had that many times its labels, as far as it has rows.

        A stratum that has none gets its part of the new ones.
        """
        rates = np.where(self._rates, self._rates * factor, self.labelled / self.n * (factor - 1)).clip(max=1)
        rows, weight = self.rows, 1 / rates.take(self._stratum)
        return replace(
            rows,
            count=rows.weigh(rows.repeats) / weight,
            weight=weight,
            labelled=np.ones_like(self._known),
            design=replace(self.design, rates=rates),
        )

    def saving(self, influence: Array) -> Array:
        """How much smaller the variance is than that of the same weighted rows without strata."""
        moves = self.rows.weigh(np.nan_to_num(influence))
        sums = (sum_by(self._stratum, self._counts * each, self._size) for each in (moves, moves * moves))
        return _saving(*sums, labels=self._labels, rates=self._rates, shared=self._shared)

    def added(self, predicted: Array, predictions: int) -> Array:
        """For each prediction, the largest weight that one more labelled row could have.

        Such a row could also stand for all the rows whose label is a guess.
        """
        weights = self._possible(predicted, predictions) * self._added[:, None]
        guessed = sum_by(predicted, self.rows.weigh(self.rows.repeats - self._counts), predictions)
        heaviest: Array = np.maximum(weights.max(0), guessed)
        return heaviest

    def _possible(self, kind_of_rows: Array, kinds: int) -> Array:
        """By stratum and kind: whether the stratum may hold rows of that kind."""
        seen = self._table(kind_of_rows, kinds, self._counts) > 0
        possible: Array = seen | ((self._labels > 0) & self.design.mixed)[:, None]
        return possible

    def _table(self, cells: Array, size: int, weights: Array) -> Array:
        return sum_by(self._stratum * size + cells, weights, self._size * size).reshape(self._size, size)

    def pad(self, evaluate: Evaluate, cells: Array, size: int) -> Padding:
        """As `pad_table`, for rows in `size` cells, of which those from size / 2 up have a positive truth."""
        # Cells are of one kind if they differ only in what an unlabelled row leaves unknown.
        is_positive, predictions = np.divmod(np.arange(size), size // 2)
        kinds = predictions if not self.design.is_graded else is_positive
        return self.pad_kinds(evaluate, cells, kinds)

    def pad_kinds(self, evaluate: Evaluate, cells: Array, kinds: Array) -> Padding:
        """The same with each cell's kind. Arrays have the function first, then the limit, and cells last."""
        size, one = len(kinds), np.eye(len(kinds))

        def values(tables: Array) -> Array:
            return evaluate(np.moveaxis(tables, -1, 0))

        def furthest(tables: Array) -> Array:
            moved = values(tables) * [[1], [-1]]
            index: Array = np.where(np.isfinite(moved), moved, np.inf).argmin(-1)
            return index

        # A last stratum without rows lets the added row be a new one of any kind.
        counts = np.vstack([self._table(cells, size, self._counts), np.zeros(size)])
        possible = np.vstack([self._possible(kinds.take(cells), size)[:, kinds], np.ones(size, np.bool_)])
        labels, sizes = counts.sum(1), np.append(self._weights, 0)
        parts = counts * (sizes / np.where(labels, labels, 1))[:, None]

        guessed = sum_by(kinds.take(cells), self.rows.repeats - self._counts, size)
        choices = (one[kinds == kind] * guessed[kind] for kind in np.flatnonzero(guessed))
        guesses = np.array([sum(choice, np.zeros(size)) for choice in product(*choices)])
        adverse = guesses[furthest((parts.sum(0) + guesses)[None, None])] if self.guessed else guesses[None]

        stratum, cell = possible.nonzero()
        # The added row takes its weight, but for one row's, from the others in its stratum.
        added = np.append(self._added, 1)[stratum, None]
        changes = added * one[cell] - (added - 1) * (counts / labels.clip(1e-9)[:, None])[stratum]
        before = parts.sum(0) + adverse
        chosen = furthest(before[:, :, None] + changes)
        found = values((before + changes[chosen])[:, :, None] + 1j * STEP * one)
        slopes, more = found.imag / STEP, stratum[chosen][..., None] == np.arange(len(labels))

        weights = (sizes - more * (added[chosen] - 1)) / labels.clip(1e-9)
        moves = weights[..., None] * slopes[:, :, None]
        own = more * added[chosen] * (slopes * one[cell[chosen]]).sum(-1, keepdims=True)
        sums, squares = (counts * moves).sum(-1) + own, (counts * moves * moves).sum(-1) + own * own
        rates, shared = (labels + more) / (sizes + more), np.append(self._shared, 0) + more
        variances = squares.sum(-1) - _saving(sums, squares, labels=labels + more, rates=rates, shared=shared)
        variances = (variances + (adverse * slopes * slopes).sum(-1)).clip(0)
        return found.real[..., 0].T, variances.T, np.ones(1), np.full(1, np.inf)


def _saving(sums: Array, squares: Array, *, labels: Array, rates: Array, shared: Array) -> Array:
    """From each stratum's sum of weight * influence, and of its square. One label alone saves nothing."""
    of_mean = sums * sums / labels
    saved: Array = np.where(
        labels * (shared > 1), (1 - rates) * (of_mean - (squares - of_mean) / (shared - 1)), 0
    ).sum(-1)
    return saved
