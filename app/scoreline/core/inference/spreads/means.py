"""The spread of a mean over rows."""

from functools import partial

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.spreads.spread import UNKNOWN, Spread, row_weight
from scoreline.core.metrics import Metric
from scoreline.core.metrics.forms import Moments, RowMean
from scoreline.core.tallies.tallier import Tallier


def of_row_mean(metric: Metric, form: RowMean, value: Array, sample: Sample) -> Spread:
    tallies = sample.tallies
    layers = [form.moments(layer) for layer in tallies.layers[:2]]
    plain, squares = layers[0], layers[-1]
    if plain is None or squares is None:
        if sample.tallier is None:
            return UNKNOWN
        plain, squares = _from_rows(form, sample.tallier)
    deviations = squares.second - value * (2 * squares.first - value * squares.weight)
    variance = np.maximum(deviations, 0) / plain.weight / plain.weight
    row: Array | float = 1.0
    if tallies.weighted:
        # The worst and the best row are of the heaviest class.
        weight, squared, rows = (layer.classes.positives for layer in tallies.layers)
        of_classes = row_weight(weight, squared, rows, 0)
        row = of_classes.max(-1, initial=0).clip(squares.weight / plain.weight)
    share = row / (plain.weight + row)
    floor, ceiling = metric.range_on(tallies.tally)
    largest = form.largest(tallies.tally) if form.largest else ceiling
    influence = partial(_influence, form, value, plain.weight)
    return Spread(variance, (value - floor) * share, np.maximum(largest - value, 0) * share, influence)


def _from_rows(form: RowMean, tallier: Tallier) -> tuple[Moments, Moments]:
    values, rows = form.of_rows(tallier), tallier.rows
    powers = np.array([~np.isnan(values), np.nan_to_num(values), np.nan_to_num(values) ** 2])
    weights = rows.weigh(rows.repeats)
    return Moments(*dot(powers, weights)), Moments(*dot(powers, rows.weigh(weights)))


def _influence(form: RowMean, value: Array, weight: Array, tallier: Tallier) -> Array:
    influence: Array = np.nan_to_num(form.of_rows(tallier) - value) / weight
    return influence
