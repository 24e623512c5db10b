"""The spread of an estimate that no formula serves, from resamples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.estimands import Estimator, draw, why_unusable
from scoreline.core.inference.spreads.spread import (
    UNKNOWN,
    Spread,
    all_rows,
    class_row_weights,
    classes_alike,
    no_influence,
    smaller_class,
)
from scoreline.core.rows import Rows, unique_rows

# The four kinds of binary row.
_TRUTH, _FLAGGED = np.array([True, True, False, False]), np.array([True, False, True, False])


def of_resamples(estimators: Sequence[Estimator], value: float) -> Spread:
    """Of one model's value, or of the first's less the second's. The estimators have unique rows."""
    estimand, rows = estimators[0].estimand, estimators[0].tallier.rows
    draws = draw(estimators)
    if problem := why_unusable(draws, estimand.level):
        return UNKNOWN._replace(undefined=problem)
    variance, ratio = float(np.nanvar(draws)), None
    if rows.cluster is not None:
        apart = unique_rows([replace(each.tallier.rows, cluster=None) for each in estimators])
        independent = draw([Estimator(estimand, model) for model in apart])
        if problem := why_unusable(independent, estimand.level):
            return UNKNOWN._replace(undefined=problem)
        clustered, variance = variance, float(np.nanvar(independent))
        ratio = clustered / variance if variance else 1.0
    (down, up), *others = map(_shifts, estimators)
    for other_down, other_up in others:
        down, up = down + other_up, up + other_down
    members = smaller_class if rows.task == "binary" else classes_alike if estimand.metric.macro else all_rows
    return Spread(variance, down, up, no_influence, members, float(np.nanmean(draws)) - value, 1.0, ratio)


def _shifts(estimator: Estimator) -> tuple[float, float]:
    """How far down and up one more row moves the estimate."""
    rows, tallies = estimator.tallier.rows, estimator.tallier.tallies
    if rows.task != "binary":
        # Nothing tells which row is the worst, so one row's share of the whole range stands in.
        floor, ceiling = estimator.estimand.metric.range_on(tallies.tally)
        value, share = estimator.value or 0.0, float(1 / (tallies.tally.total**2 / tallies.squares.total + 1))
        return (value - floor) * share, min(ceiling - value, 1 + abs(value)) * share
    padded = Estimator(estimator.estimand, _with_each_kind(rows, *class_row_weights(tallies)))
    # The rows as they are, then with one of each kind.
    counts = np.hstack([np.tile(rows.repeats, (5, 1)), np.eye(5, 4, -1, np.int64)])
    values = padded.redo(counts)
    moves = np.nan_to_num(values - values[0])
    return float(-moves.min()), float(moves.max())


def _with_each_kind(rows: Rows, positive: Array, negative: Array) -> Rows:
    """A flagged row gets the highest score, and one left alone the lowest."""
    scores, weight = rows.scores, rows.weight
    return Rows(
        "binary",
        np.append(rows.truth, _TRUTH),
        np.append(rows.predicted, _FLAGGED),
        None if scores is None else np.append(scores, np.where(_FLAGGED, scores.max(), scores.min())),
        np.append(rows.repeats, [1] * 4),
        None if weight is None else np.append(weight, np.where(_TRUTH, positive, negative)),
    )
