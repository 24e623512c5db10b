"""How much wider an interval must be because rows of one cluster are alike."""

from collections.abc import Sequence

import numpy as np

from scoreline.core.arrays import Array, cached_property, rank_values
from scoreline.core.inference.padded import student_factor
from scoreline.core.rows import Rows

# A variance this small is the rounding error of one that is 0.
NO_VARIANCE = 1e-24


def count_clusters(rows: Rows) -> int | None:
    return None if rows.cluster is None else int(np.count_nonzero(np.bincount(rows.cluster)))


class Clusters:
    """The clusters of each member of a stack. Arrays by row hold the members' rows one after another."""

    def __init__(self, members: Sequence[Rows], shape: tuple[int, ...]) -> None:
        self._shape, self._size = shape, len(members)
        self.member = np.arange(self._size).repeat([len(rows) for rows in members])
        self.truth = np.concatenate([rows.truth for rows in members])
        self.predicted = np.concatenate([rows.predicted for rows in members])
        self.weights = np.concatenate([rows.weigh(rows.repeats) for rows in members]).astype(np.float64)
        self._rows = np.bincount(self.member, np.concatenate([rows.repeats for rows in members]), self._size)
        self._squares = np.concatenate([rows.weigh(rows.weigh(rows.repeats)) for rows in members])
        own = np.concatenate([rows.cluster for rows in members if rows.cluster is not None]).astype(np.int64)
        self._cluster, clusters = rank_values(self.member * (own.max() + 1) + own)
        self._owner = np.empty(clusters, np.intp)
        self._owner[self._cluster] = self.member
        self._sizes = np.bincount(self._owner, minlength=self._size)
        # Only binary rows are told apart by class: with many classes, none decides a metric alone.
        self._classes = 2 if self.truth.dtype == np.bool_ else 1
        self._class = self.member * self._classes + self.truth * (self._classes > 1)
        self._class_weights = np.bincount(self._class, self.weights, self._size * self._classes)

    @cached_property
    def stand_in(self) -> Array:
        """An influence for an estimate that no row moves, in which every class counts the same."""
        influence: Array = 1 / self._class_weights.take(self._class)
        return influence

    def design_effect(self, influence: Array, stand_in: Array | None = None) -> Array:
        """The design effect and its degrees of freedom, from each row's influence per unit of its weight.

        The result has the shape of the stack, and is NaN where there is only one cluster. A batch without
        errors has no variance, and so shows nothing of whether errors come alone or fill whole clusters. It
        gets the effect of `stand_in`, which assumes whole clusters.
        """
        influence = np.where(np.isfinite(influence), influence, 0)
        by_class = self._variance_by_class(influence)
        if (flat := by_class.sum(-1) <= NO_VARIANCE).any():
            stand_in = self.stand_in if stand_in is None else np.nan_to_num(stand_in)
            influence = np.where(flat.take(self.member), stand_in, influence)
            by_class = self._variance_by_class(influence)
        variance = by_class.sum(-1)
        # A cluster's leverage is its expected part of the variance. So where the positives decide a metric,
        # only the clusters that hold positives count. What a row has alone is left out, as the padding
        # covers it: clusters of one row are independent rows.
        density = ((by_class / variance[:, None]).ravel() / self._class_weights).take(self._class)
        parts = np.bincount(self._cluster, self.weights * density)
        shared = parts * parts - np.bincount(self._cluster, self._squares * density * density)
        leverage = np.where(parts > 0, shared / parts, 0)
        concentration = np.bincount(self._owner, shared, self._size).clip(0, 1)
        # This is the jackknife's variance over that of independent rows.
        sums = np.bincount(self._cluster, self.weights * influence) / (1 - leverage)
        ratio = np.fmax((1 - concentration) * np.bincount(self._owner, sums * sums, self._size) / variance, 1)
        degrees = np.fmax(1 / np.fmax(concentration, 1e-12) - 1, 1)
        # When one cluster holds all the rows that matter, they tell no more than one row.
        ratio = np.where(np.bincount(self._owner, parts > 1 - 1e-9, self._size), self._rows, ratio)
        effect = np.where(self._sizes < 2, np.nan, ratio * np.square(student_factor(degrees)))
        return np.array([effect, degrees]).reshape(2, *self._shape)

    @cached_property
    def _clump(self) -> Array:
        """How many rows of one class come together: the design effect of the class proportions."""
        kind, _ = rank_values(self.member * (int(self.truth.max()) + 1) + self.truth)
        pair, pairs = rank_values(self._cluster * (int(self.truth.max()) + 1) + self.truth)
        totals = np.bincount(self.member, self.weights, self._size)
        part = np.bincount(kind, self.weights).take(kind) / totals.take(self.member)
        alike = np.bincount(self.member, self.weights * part, self._size) / totals
        # Each term is a row's weight times its cluster's excess of the row's class, summed over all classes.
        own, sizes = (
            np.bincount(pair, self.weights, pairs).take(pair),
            np.bincount(self._cluster, self.weights),
        )
        rest = alike.take(self.member) - 2 * part
        together = np.bincount(
            self.member, self.weights * (own + sizes.take(self._cluster) * rest), self._size
        )
        apart = np.bincount(self.member, self._squares * (1 + rest), self._size)
        return np.where(alike < 1 - 1e-9, together / apart, 1).reshape(self._shape)

    def added_rows(self, effect: Array, variance: Array, shift: Array) -> Array:
        """How many rows the added one stands for. `variance` and one row's `shift` are as without clusters.

        That is the design effect, but a batch that lacks the worst clusters also lacks their correlation. So
        the independent errors seen, of `effect` rows each, are pooled with one whole clump of wrong rows.
        """
        errors, clump = variance / (shift * shift * effect), self._clump
        pooled: Array = np.fmax((errors * effect + clump * clump) / (errors + clump), effect)
        return pooled

    def _variance_by_class(self, influence: Array) -> Array:
        sums = np.bincount(self._class, self._squares * influence * influence, len(self._class_weights))
        return sums.reshape(self._size, self._classes)
