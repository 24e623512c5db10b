"""Whether a summary's sums over scores fit its matrix. Each check takes many columns at once."""

from collections.abc import Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.tallies.binned import ROWS, WEIGHT, BinnedScores
from scoreline.core.tallies.score_bins import ScoreBins
from scoreline.operations.summaries.damage import Places, agree, at_most, whole

# -ln of the smallest float.
_WORST_LOG_LOSS = 745


def check_bins(rankings: Sequence[ScoreBins], sides: Array, places: Places) -> Array:
    """`sides` are rankings by layers by (negatives, positives). Returns the same of the bins' weights."""
    lengths = [len(bins.scores) for bins in rankings]
    starts, each_bin = np.cumsum(lengths) - lengths, places.repeated(lengths)
    scores = np.concatenate([bins.scores for bins in rankings])
    weights = np.concatenate([bins.weights for bins in rankings], axis=-1)
    finite = np.isfinite(scores) & np.isfinite(weights).all(axis=(0, 1))
    each_bin.inside("data").require(finite, "a number is not finite")
    rising = np.append(True, scores[1:] > scores[:-1])
    rising[starts] = True
    each_bin.require(rising, "the bins are out of order")
    weighted = len(weights) > 1
    possible = at_most(weights[-1], weights[0] ** 2) if weighted else whole(weights[0])
    possible = (possible & (weights >= 0)).all(axis=(0, 1)) & weights[0].any(axis=0)
    each_bin.require(possible, "a bin's weight is impossible")
    totals, expected = np.moveaxis(np.add.reduceat(weights, starts, axis=-1), -1, 0), sides[:, : len(weights)]
    # Counts must match exactly.
    matches = agree(totals, expected, expected) if weighted else totals == expected
    matches &= ((totals[:, WEIGHT] > 0) == (sides[:, ROWS] > 0))[:, None]
    places.require(matches, "the ranking holds other rows than `matrix`")
    return totals


def check_columns(columns: Sequence[BinnedScores], sides: Array, edges: list[float], places: Places) -> None:
    totals = check_bins([column.bins for column in columns], sides, places.inside("ranking"))
    complete = [
        (c.losses is not None)
        == (c.calibration is not None)
        == (c.bins.scores[0] >= 0 and c.bins.scores[-1] <= 1)
        for c in columns
    ]
    places.require(np.array(complete), "`losses` and `calibration` do not fit the range of the scores")
    if summed := [index for index, column in enumerate(columns) if column.losses is not None]:
        places = places.chosen(summed)
        losses = np.array([columns[index].losses for index in summed])
        ceilings = totals[summed, WEIGHT, :, None] * [_WORST_LOG_LOSS, 1, 1]
        places.inside("losses").require(at_most(losses, ceilings), "a loss is impossible for these rows")
        tables = np.array([columns[index].calibration for index in summed])
        check_calibration(tables, sides[summed], edges, places.inside("calibration"))


def check_calibration(tables: Array, expected: Array, edges: list[float], places: Places) -> None:
    """`expected` is tables by layers, and by (negatives, positives) where each side is known."""
    rows, weight, score = np.moveaxis(tables, -1, 0)
    axes = (1,) if expected.ndim == 3 else (1, 2)
    counted = (rows >= 0) & whole(rows) & ((rows > 0) == (weight > 0)) & (weight >= 0)
    weighed = agree(weight.sum(axes).T, expected[:, WEIGHT].T, weight.sum((1, 2))).T
    for holds in counted, rows.sum(axes) == expected[:, ROWS], weighed:
        places.require(holds, "the bins hold other rows than `matrix`")
    bounds = np.array(edges)[:, None]
    inside = at_most(score, weight * bounds[1:]) & at_most(weight * bounds[:-1], score)
    places.require(inside, "a bin's mean score lies outside it")
