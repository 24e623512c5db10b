"""Rows that are not independent: how much less they tell than their number says."""

import math
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.inference.significance import normal_tail, z_for
from scoreline.core.rows import Rows

# The reason that an interval is undefined.
ONE_CLUSTER = "one_cluster"
# A variance this small is what rounding leaves of 0.
_DUST = 1e-22
# Below this, the added cluster does the widening.
_LEAST_DEGREES = 5


def count_clusters(rows: Rows) -> int | None:
    return None if rows.cluster is None else int(np.count_nonzero(np.bincount(rows.cluster)))


@dataclass(frozen=True)
class Clustering:
    # The variance with the clusters over the variance without.
    ratio: float
    # Kish's effective number of the clusters, and of the rows, in the metric's denominator.
    clusters: float
    rows: float
    # Of the variance, where a few clusters make up most of it.
    degrees: float = math.inf

    def design_effect(self, z: float, variance: float, shift: float) -> float:
        """D: how many rows tell as much as one independent row, for the end z standard errors away.

        A batch that lacks the worst clusters also lacks their correlation. So the ratio is taken with one
        more cluster of the usual size m, whose every row moves the estimate by `shift`:
        r = (ratio variance + (m shift)^2) / (variance + m shift^2). As r is itself an estimate,
        D = max(1, r G / (G - 1)) (t / z)^2, for G clusters and t with G - 1 or `degrees` degrees of
        freedom. It is at most the number of rows.
        """
        from scipy.special import stdtrit  # Half a second that only clustered rows need.

        if self.clusters < 1 + 1e-9:
            return self.rows
        size = self.rows / self.clusters
        added = size * shift * shift
        ratio = (self.ratio * variance + size * added) / (variance + added) if added else self.ratio
        t = -float(stdtrit(max(min(self.clusters - 1, self.degrees), 1), normal_tail(z)))
        return min(max(ratio * self.clusters / (self.clusters - 1), 1) * (t / z) ** 2, self.rows)


def cluster_sums(values: Array, rows: Rows) -> Array:
    """Each cluster's sum of weight times value."""
    if rows.cluster is None:
        raise LookupError("These rows have no clusters")
    return np.bincount(rows.cluster, rows.weigh(rows.repeats) * values)


def variance_ratio(influence: Array, rows: Rows) -> float:
    """The sum of squares of the clusters' influence, over that of the rows'. 0 / 0 is 1."""
    sums, weighted = cluster_sums(influence, rows), rows.weigh(influence)
    independent = float(dot(rows.repeats, np.square(weighted)))
    return float(dot(sums, sums)) / independent if independent > _DUST else 1.0


def degrees_of_freedom(influence: Array, rows: Rows) -> list[float]:
    """For the lower and the upper end: Satterthwaite's 2 / (sum s^4 / (sum s^2)^2 - 1 / G).

    s are the clusters' sums, and the fourth powers are of those that pull towards that end. A batch that has
    few such clusters may lack others, as where a rare class lies in a few large ones.
    """
    sums = cluster_sums(influence, rows)
    if (total := dot(sums, sums)) <= _DUST:
        return [math.inf, math.inf]
    parts = np.square(np.square(sums) / total)
    scatters = (float(dot(parts, side)) - 1 / len(sums) for side in (sums < 0, sums > 0))
    return [max(2 / scatter, _LEAST_DEGREES) if scatter > 0 else math.inf for scatter in scatters]


def clustering_of(ratio: float, members: Array, rows: Rows) -> Clustering:
    """`members` says how much each row counts in the metric's denominator."""
    sizes = cluster_sums(members, rows)
    total = sizes.sum()
    if not total:
        return Clustering(ratio, 1.0, 1.0)
    row_squares = dot(rows.repeats, np.square(rows.weigh(members) / total))
    return Clustering(ratio, float(1 / dot(sizes / total, sizes / total)), max(float(1 / row_squares), 1.0))


def design_effect(influence: Array, members: Array, rows: Rows, level: float) -> float:
    """D as the rows show it, with no cluster added; 1 without clusters.

    For a share, a member's influence is its hit less the share, over the members' weight.
    """
    if rows.cluster is None:
        return 1.0
    return clustering_of(variance_ratio(influence, rows), members, rows).design_effect(z_for(level), 0, 0)
