"""The spread of each metric on a sample, by the metric's form."""

from collections.abc import Callable, Sequence

from scoreline.core.arrays import Array
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.spreads import class_sums, matrix, means, ranked
from scoreline.core.inference.spreads.spread import Spread
from scoreline.core.metrics import Metric, forms
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.tally import BinaryTally

# From metrics, their values and the sample.
_Together = Callable[[Sequence[Metric], Array, Sample], list[Spread]]

_ONE_BY_ONE: dict[type, Callable[..., Spread]] = {
    forms.RowMean: means.of_row_mean,
    forms.Ranked: ranked.of_ranked,
    forms.RankedMean: ranked.of_ranked_mean,
    forms.RankedPooled: ranked.of_ranked_pooled,
    forms.RankedBalanced: ranked.of_ranked_balanced,
}


def has_spread(metric: Metric) -> bool:
    """Whether `spreads_of` serves it. Other metrics must be resampled."""
    of_a_matrix = metric.needs == "matrix" and "multilabel" not in metric.tasks
    return not metric.is_maximum and (of_a_matrix or metric.form is not None)


def spreads_of(metrics: Sequence[Metric], values: Array, sample: Sample) -> list[Spread]:
    groups: dict[_Together, list[int]] = {}
    binary = isinstance(sample.tallies.tally, BinaryTally)
    for index, metric in enumerate(metrics):
        groups.setdefault(_way(metric, binary), []).append(index)
    found: dict[int, Spread] = {}
    for way, indices in groups.items():
        found.update(zip(indices, way([metrics[i] for i in indices], values[indices], sample), strict=True))
    return [found[index] for index in range(len(metrics))]


def _way(metric: Metric, binary: bool) -> _Together:
    if binary and metric.needs == "matrix":
        return matrix.of_cells
    if metric.form is None:
        return matrix.of_pairs
    return class_sums.of_class_sums if isinstance(metric.form, forms.ClassSum) else _one_by_one


def _one_by_one(metrics: Sequence[Metric], values: Array, sample: Sample) -> list[Spread]:
    spreads = []
    for metric, value in zip(metrics, values, strict=True):
        checkpoint()
        spreads.append(_ONE_BY_ONE[type(metric.form)](metric, metric.form, value, sample))
    return spreads
