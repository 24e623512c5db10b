"""The padded interval of each calibration bin's share of positives."""

from collections.abc import Iterator

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.beta import padded_ends
from scoreline.core.inference.clusters import Clustering, clustering_of, count_clusters, variance_ratio
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.significance import z_for
from scoreline.core.inference.spreads.spread import all_rows, row_weight
from scoreline.core.precision import round_down
from scoreline.core.rows import Rows, split_by


@np.errstate(all="ignore")
def bin_intervals(sample: Sample, level: float) -> tuple[Array, Array]:
    """NaN for an empty bin, for one cluster, and for summaries, which keep no bin's squared weights."""
    tallies, rows = sample.tallies, sample.tallier.rows if sample.tallier else None
    uneven = tallies.weights_differ
    # (negatives, positives) by bin.
    weights = (tallies.tally if uneven else tallies.rows).calibration.weights.T
    total = weights[0] + weights[1]
    if (uneven and rows is None) or (rows is not None and count_clusters(rows) == 1):
        return total * np.nan, total * np.nan
    room = weights[::-1] / total
    squares, added = weights, np.ones((2, 1))
    if uneven:
        squares = tallies.squares.calibration.weights.T
        counts = tallies.rows.calibration.weights.T
        of_class = row_weight(weights.sum(1), squares.sum(1), counts.sum(1), squares.sum() / weights.sum())
        added = row_weight(weights, squares, counts, of_class[:, None])
    parts = squares / total / total * room * room
    variance, shift, effect = parts[0] + parts[1], room * added / (total + added), None
    if rows is not None and rows.cluster is not None:
        effect = np.ones_like(shift)
        for index, clustering in _clusterings(rows, tallies.tally.options.edges, room[0]):
            effect[:, index] = [
                clustering.design_effect(z_for(level), variance[index], s) for s in shift[:, index]
            ]
    return padded_ends(room, variance, shift, level, effect=effect)


def _clusterings(rows: Rows, edges: Array, shares: Array) -> Iterator[tuple[int, Clustering]]:
    """Of each bin that has rows."""
    scores, hits = rows.given_scores, rows.truth
    if scores.ndim > 1:
        scores, hits = scores.max(1), scores.argmax(1) == rows.truth
    bins = round_down(edges[1:], scores).searchsorted(scores)
    plain = Rows("binary", hits, hits, None, rows.count, rows.weight, cluster=rows.cluster)
    for index, members in enumerate(split_by(bins, len(shares))):
        if len(members):
            inside = plain.take(members)
            influence = (inside.truth - shares[index]) / inside.weigh(inside.repeats).sum()
            yield index, clustering_of(variance_ratio(influence, inside), all_rows(inside), inside)
