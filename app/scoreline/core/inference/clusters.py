"""How much wider an interval must be because rows of one cluster are alike."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import Array, cached_property, rank_values
from scoreline.core.inference.padded import student_factor
from scoreline.core.rows import Rows

# A variance this small is the rounding error of one that is 0.
_NO_VARIANCE = 1e-24
# A part this large is the whole, but for rounding.
_ALL = 1 - 1e-9
# Metrics times clusters in one pass. Metrics share the cost of each call while their sums fit the cache.
_SUMS_AT_ONCE = 2**14


def count_clusters(rows: Rows) -> int | None:
    return None if rows.cluster is None else int(np.count_nonzero(np.bincount(rows.cluster)))


class _Units(NamedTuple):
    """Rows, or sums of rows that have the same cluster and the same influence."""

    member: Array
    # The index of the class and the member together. The member varies fastest.
    kind: Array
    # The index of the cluster, from 1. Rows that are alone in their cluster are independent, and all have 0.
    cluster: Array
    # The same as `kind`, but past all of those where the cluster is not 0.
    group: Array
    weights: Array
    squares: Array


class Clusters:
    """The clusters of each member of a stack. Arrays by row hold the members' rows one after another."""

    def __init__(self, members: Sequence[Rows], shape: tuple[int, ...]) -> None:
        self._shape, self._size = shape, len(members)
        self.member = np.arange(self._size).repeat([len(rows) for rows in members])
        self.truth = np.concatenate([rows.truth for rows in members])
        self.predicted = np.concatenate([rows.predicted for rows in members])
        self.weights = np.concatenate([rows.weigh(rows.repeats) for rows in members]).astype(np.float64)
        repeats = np.concatenate([rows.repeats for rows in members])
        self._counts = self._by_member(self.member, repeats)

        own = np.concatenate([rows.cluster for rows in members if rows.cluster is not None]).astype(np.int64)
        cluster, size = rank_values(self.member * (own.max() + 1) + own)
        owner, shared = np.empty(size, np.intp), np.bincount(cluster, repeats) > 1
        owner[cluster] = self.member
        self._several = np.bincount(owner, minlength=self._size) > 1
        self._owner = np.append(0, owner[shared])
        cluster = (shared.cumsum() * shared).take(cluster)

        # Only binary rows are told apart by class: with many classes, none decides a metric alone.
        self._classes = 2 if self.truth.dtype == np.bool_ else 1
        kind = self.member + self._size * self.truth if self._classes > 1 else self.member
        group = kind + self._size * self._classes * (cluster > 0)
        self._rows = _Units(self.member, kind, cluster, group, self.weights, self.weights**2 / repeats)
        self._class_weights = np.bincount(kind, self.weights, self._size * self._classes)

    def of_rows(self, influences: Iterable[Array]) -> Array:
        """The design effects and their degrees of freedom, from each row's influence per unit of its weight.

        Each is by metric and member. An effect is NaN where there is only one cluster.
        """
        return self._effects(self._summed(self._rows, each) for each in influences)

    def of_cells(self, cells: Array, slopes: Array, stand_ins: Array) -> Array:
        """The same for functions of a table, whose slopes are by function, cell and member."""
        units, cells = self._folded(cells)
        places, pairs = cells * self._size + units.member, zip(slopes, stand_ins, strict=True)
        return self._effects(
            self._summed(units, own.take(places), other.take(places)) for own, other in pairs
        )

    def added_rows(self, effect: Array, variance: Array, shift: Array, in_full: Array | bool) -> Array:
        """How many rows the added one stands for. `variance` and one row's `shift` are as without clusters.

        That is the design effect, but a batch that lacks the worst clusters also lacks their correlation. So
        the independent errors seen, of `effect` rows each, are pooled with one whole clump of wrong rows.
        """
        errors, clump = variance / (shift * shift * effect), self._clump
        rows = np.fmax((errors * effect + clump * clump) / (errors + clump), effect)
        # A clump moves the AUC less, and much of it is wrong for both of two models. Those get a part of it.
        added: Array = np.where(in_full, rows, np.sqrt(rows * effect))
        return added

    def _summed(self, units: _Units, influence: Array, stand_in: Array | None = None) -> tuple[Array, ...]:
        """One metric's variances, which members had none, and its summed influence in each cluster."""
        if not np.isfinite(influence).all():
            influence = np.where(np.isfinite(influence), influence, 0)
        variances = self._variances(units, influence)
        if (flat := variances.sum((0, 1)) <= _NO_VARIANCE).any():
            # A batch without errors shows nothing of whether errors come alone or fill whole clusters. The
            # stand-in assumes whole clusters, and by default that every class counts the same.
            stand_in = 1 / self._class_weights.take(units.kind) if stand_in is None else stand_in
            influence = np.where(flat.take(units.member), np.nan_to_num(stand_in), influence)
            variances = self._variances(units, influence)
        return variances, flat, np.bincount(units.cluster, units.weights * influence, len(self._owner))

    def _variances(self, units: _Units, influence: Array) -> Array:
        """Of the rows that are alone in their cluster, and of the others; each by class and member."""
        sums = np.bincount(units.group, units.squares * influence**2, 2 * len(self._class_weights))
        return sums.reshape(2, self._classes, -1)

    def _effects(self, metrics: Iterator[tuple[Array, ...]]) -> Array:
        found = []
        while some := list(islice(metrics, _SUMS_AT_ONCE // len(self._owner) + 1)):
            found.append(self._jackknife(*map(np.array, zip(*some, strict=True))))
        return np.concatenate(found, axis=1).reshape(2, -1, *self._shape)

    def _jackknife(self, variances: Array, flat: Array, sums: Array) -> Array:
        """From the results of `_summed`, with the metrics on a new first axis."""

        def by_member(values: Array) -> Array:
            return np.array([self._by_member(self._owner, each) for each in values])

        # A cluster's leverage is its expected part of the variance. So where the positives decide a metric,
        # only the clusters that hold positives count. The padding covers what a row has alone.
        variance, (weights, squares) = variances.sum((1, 2)), self._class_parts
        of_class = (variances.sum(1) / variance[:, None]).take(self._owner, -1)
        parts = (of_class * weights).sum(1)
        shared = parts * parts - (of_class * of_class * squares).sum(1)
        leverage = np.where((parts > 0) & ~flat.take(self._owner, -1), shared / parts, 0)
        # Leaving a cluster out makes its part larger, so the largest ones take even more degrees of freedom.
        growth = 1 / (1 - np.minimum(leverage, _ALL))
        concentration = by_member(shared * growth**2) / (1 + by_member(shared * growth)) ** 2
        degrees = np.fmax(1 / np.fmax(concentration, 1e-12) - 1, 1)

        # This is the jackknife's variance over that of independent rows.
        sums[:, 0] = 0
        ratio = np.fmax((variances[:, 0].sum(1) + by_member(np.square(sums * growth))) / variance, 1)
        # When one cluster holds all the rows that matter, they tell no more than one row.
        ratio = np.where(by_member(parts > _ALL), self._counts, ratio)
        return np.array([np.where(self._several, ratio * student_factor(degrees) ** 2, np.nan), degrees])

    @cached_property
    def _class_parts(self) -> Array:
        """By class and cluster: the sum of its rows' parts of the class's weight, and of their squares."""
        rows, size = self._rows, len(self._owner)
        scale = (rows.cluster > 0) / self._class_weights.take(rows.kind)
        places = rows.kind // self._size * size + rows.cluster
        layers = rows.weights * scale, rows.squares * scale * scale
        return np.reshape([np.bincount(places, each, self._classes * size) for each in layers], (2, -1, size))

    @cached_property
    def _clump(self) -> Array:
        """How many rows of one class come together: the design effect of the class proportions."""
        (member, _, cluster, _, weights, squares), truth = self._folded(self.truth)
        kind, _ = rank_values(truth.astype(np.int64) * self._size + member)
        totals = self._by_member(member, weights)
        part = np.bincount(kind, weights).take(kind) / totals.take(member)
        alike = self._by_member(member, weights * part) / totals
        # Each term is a unit's weight times its cluster's excess of its class, summed over all classes.
        rest = alike.take(member) - 2 * part
        apart = squares * (1 + rest)
        size = np.bincount(cluster, weights).take(cluster)
        # These sum over the pairs of rows that share a cluster: their covariance, and their weight.
        covariance = (weights * (weights + size * rest) - apart) * (cluster > 0)
        pairs = (weights * size - squares) * (cluster > 0)
        total = partial(self._by_member, member)
        # A few large clusters hold most pairs, and the small ones may show a correlation that those lack.
        # So the covariance is also estimated with every cluster counting the same.
        of_equal_clusters = total(pairs) * total(covariance / size**2) / total(pairs / size**2)
        ratio = 1 + np.fmax(total(covariance), of_equal_clusters) / total(apart)
        return np.where(alike < _ALL, ratio, 1).reshape(self._shape)

    def _folded(self, cells: Array) -> tuple[_Units, Array]:
        """The sums of the rows that share their cluster, their class and their cell; and each sum's cell."""
        rows = self._rows
        place = np.where(rows.cluster, rows.cluster + self._size, rows.member)
        unit, size = rank_values((place * (int(cells.max()) + 1) + cells) * 2 + rows.kind // self._size)
        example = np.empty(size, np.intp)
        example[unit] = np.arange(len(unit))
        sums = (np.bincount(unit, each) for each in rows[4:])
        return _Units(*(each.take(example) for each in rows[:4]), *sums), cells.take(example)

    def _by_member(self, member: Array, values: Array) -> Array:
        return np.bincount(member, values, self._size)
