"""Metrics that only multiclass has."""

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.metrics.catalog import metric, proportion
from scoreline.core.metrics.forms import RankedBalanced
from scoreline.core.metrics.ranking import AUC
from scoreline.core.metrics.reasons import CONSTANT_TRUTH, not_in_summaries
from scoreline.core.tallies.base import given
from scoreline.core.tallies.tally import MulticlassTally


@proportion(
    "Share answered (coverage)",
    "rows with a usable prediction / n",
    lambda tallier: tallier.rows.predicted < tallier.rows.classes,
    tasks=("multiclass",),
)
def coverage(t: MulticlassTally) -> tuple[Array, Array]:
    """The share of rows where the model named a known class."""
    return t.pooled.cells.predicted_positives, t.unassigned


@proportion(
    "Top-k accuracy",
    "rows whose class is among the top_k scores / n",
    lambda tallier: tallier.guesses.in_top_k,
    tasks=("multiclass",),
    needs="ranking",
)
def top_k_accuracy(t: MulticlassTally) -> tuple[Array, Array]:
    """Accuracy with `top_k` guesses. Of tied scores, the earlier column comes first."""
    top_k = given(t.top_k, "scores")
    return top_k[..., 1], top_k[..., 0]


@metric(
    "Ranking (AUC), class against class",
    "mean AUC over ordered pairs of classes",
    tasks=("multiclass",),
    needs="ranking",
    undefined=(not_in_summaries("balanced"), CONSTANT_TRUTH),
    macro=True,
    form=RankedBalanced(AUC),
)
def roc_auc_ovo(t: MulticlassTally) -> Array:
    """Hand and Till's AUC, which does not depend on the sizes of the classes."""
    if t.balanced is None:
        return np.full(np.shape(t.total), np.nan)
    # With the other classes at equal weight, one AUC is the mean of a class's pairwise AUCs.
    areas = np.concatenate([stack.auc for stack in t.balanced], -1)
    mean: Array = np.nansum(areas, -1) / np.count_nonzero(~np.isnan(areas), axis=-1)
    return mean
