"""Metrics of whole rows of labels."""

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, MetricOptions, MultilabelAccumulator
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import Array, dot
from scoreline.core.metrics.catalog import Metric, metric, proportion, register
from scoreline.core.metrics.forms import Moments, RowMean, pooled
from scoreline.core.metrics.matrix import f1, is_right, jaccard, precision, recall
from scoreline.core.metrics.reasons import NO_ACTUAL_POSITIVES, NO_POSITIVES, Reason, not_in_summaries

MULTILABEL = ("multilabel",)


@proportion(
    "Exact-match accuracy", "rows with every label right / n", is_right, target_types=MULTILABEL, paired=True
)
def subset_accuracy(t: MultilabelAccumulator) -> tuple[Array, Array]:
    """The proportion of rows predicted exactly. Read it beside `baseline_subset_accuracy`."""
    missed = t.outcomes.keys[:, 1] + t.outcomes.keys[:, 2] > 0
    return dot(t.outcomes.weights, ~missed), dot(t.outcomes.weights, missed)


@metric(
    "Exact-match accuracy of always guessing",
    "rows with the most common label set / n",
    target_types=MULTILABEL,
    direction="neutral",
    is_maximum=True,
    undefined=(not_in_summaries("by_truth"),),
)
def baseline_subset_accuracy(t: MultilabelAccumulator) -> Array:
    """The subset accuracy of a model that answers with the most common label set every time."""
    if t.by_truth is None:
        return np.full(np.shape(t.total), np.nan)
    largest: Array = (t.by_truth[0] + t.by_truth[1]).max(-1, initial=0)
    return largest / t.total


@metric(
    "Hamming loss",
    "wrong cells / (n * labels)",
    target_types=MULTILABEL,
    direction="lower",
    form=pooled(lambda t: t.wrong / t.total),
)
def hamming_loss(t: MultilabelAccumulator) -> Array:
    """The proportion of single label decisions that is wrong."""
    return t.pooled.wrong / t.pooled.total


def _declare_row_average(base: Metric, reason: Reason) -> None:
    def of_outcomes(outcomes: Array, options: MetricOptions) -> Array:
        """From each row's (tp, fp, fn). NaN for a row that does not count."""
        tp, fp, fn = outcomes.T.astype(np.float64)
        values = base.values(BinaryAccumulator(options, Confusion(tp, fp, fn, np.zeros_like(tp))))
        # As with classes: predicting nothing for a row that has labels scores 0.
        return np.where(np.isnan(values) & (tp + fn > 0), 0, values)

    def moments(t: MultilabelAccumulator) -> Moments:
        values = of_outcomes(t.outcomes.keys, t.options)
        counted = ~np.isnan(values)
        values[~counted] = 0
        return Moments(*(dot(t.outcomes.weights, power) for power in (counted, values, values * values)))

    def compute(t: MultilabelAccumulator) -> Array:
        sums = moments(t)
        return sums.first / sums.weight

    register(
        Metric(
            f"{base.name}_samples",
            f"{base.title}, row average",
            f"`{base.name}` within each row, averaged. A row with no true label counts where defined.",
            compute,
            f"mean of the rows' {base.name}",
            target_types=("multilabel",),
            undefined=(reason.of_pooled(),),
            form=RowMean(lambda t: of_outcomes(t.outcome_of_rows, t.options), moments),
        )
    )


_declare_row_average(precision, NO_POSITIVES)
_declare_row_average(recall, NO_ACTUAL_POSITIVES)
_declare_row_average(f1, NO_POSITIVES)
_declare_row_average(jaccard, NO_POSITIVES)
