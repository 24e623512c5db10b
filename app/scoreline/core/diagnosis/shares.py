"""A metric that is a share of rows, as trials: rows whose `truth` says whether the event happened."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.accumulators import MetricOptions, accumulate
from scoreline.core.accumulators.multiclass import Guesses
from scoreline.core.arrays import Array, rank_rows, sum_by
from scoreline.core.diagnosis.fisher import log_fisher
from scoreline.core.inference.padded import student_factor
from scoreline.core.inference.sample import Clusters
from scoreline.core.inference.tables import proportion
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows


def outcomes_of(rows: Rows, options: MetricOptions) -> tuple[Array, Array]:
    """A code for each row, and a row for each code. Every share treats the rows of one code alike."""
    traits = [rows.truth == rows.predicted]
    if rows.target_type == "binary":
        traits.append(rows.truth)
    elif rows.target_type == "multiclass":
        traits.append(rows.predicted == rows.classes)
        if rows.scores is not None:
            traits.append(Guesses(rows, options.top_k).in_top_k)
    packed = np.zeros(len(rows), np.uint8)
    for trait in traits:
        packed = 2 * packed + trait
    return rank_rows([packed], len(rows))


def hits_and_misses(metric: Metric, examples: Rows, options: MetricOptions) -> tuple[Array, Array]:
    """Whether the metric counts each of a few rows as a hit, and as a miss. A row may be neither."""
    if metric.split is None:
        raise LookupError(f"{metric.name} is not a share of rows")
    hits, misses = metric.split(accumulate(examples, options).reweighted(np.eye(len(examples))))
    return hits > 0, misses > 0


def trials_of(rows: Rows, event: Array) -> Rows:
    return Rows("binary", event, event, None, rows.count, rows.weight, cluster=rows.cluster)


def sums_of(trials: Rows) -> Array:
    """Layers by (other rows, events)."""
    return np.array([sum_by(trials.truth, layer, 2) for layer in trials.layers])


def effective_tables(first: Array, second: Array) -> Array:
    """From two sides' sums, the tables of as many equal rows as would tell as much.

    A side's weights are divided by Kish's sum(w^2) / sum(w); or, if it is larger, by (1 - p) u1 + p u0, where
    u1 and u0 are that ratio among its events and its other rows, and p is the share of events on both sides.
    The second matches the variance when heavy rows fail more often, and lets no heavy row pass for many.
    """
    if len(first) == 1:
        return np.array([first[0], second[0]])
    # Sums that came of a subtraction may hold dust where no row is.
    weights, squares = (
        np.array([side[i].clip(0) * (side[2] > 0) for side in (first, second)]) for i in (0, 1)
    )
    with np.errstate(all="ignore"):
        pooled = weights.sum(0) / weights.sum((0, 1))
        kish = squares.sum(1, keepdims=True) / weights.sum(1, keepdims=True)
        mixed = (np.where(weights > 0, squares / weights, kish) * pooled[::-1]).sum(1, keepdims=True)
        tables: Array = np.nan_to_num(weights / np.maximum(kish, mixed), posinf=0)
    return tables


@dataclass(frozen=True)
class Contrast:
    """Has the first of two sets of trials the higher share of events? Neither is empty."""

    first: Rows
    second: Rows

    def table(self, z: float) -> Array:
        """The effective rows, for a test or an interval that reaches z standard errors."""
        table = effective_tables(sums_of(self.first), sums_of(self.second))
        table /= np.array([[_design_effect(self.first, z)], [_design_effect(self.second, z)]])
        return table

    def log_p(self, z: float) -> float:
        return float(log_fisher(self.table(z)[..., None])[0])

    def interval(self, level: float, z: float) -> tuple[float, float]:
        """Of the difference: the margins of the two padded intervals join by their squares (MOVER)."""
        cells = self.table(z).T
        with np.errstate(all="ignore"):
            sides = proportion(np.array([cells, cells]), np.ones((2, 2)))
        (down, up), (first, second) = np.abs(sides.limits(level) - sides.value)[:, 0], sides.value[0]
        return float(first - second - np.hypot(down[0], up[1])), float(
            first - second + np.hypot(up[0], down[1])
        )


@np.errstate(all="ignore")
def _design_effect(trials: Rows, z: float) -> float:
    """For a test that reaches z standard errors. A side never counts as less than one row."""
    if trials.cluster is None:
        return 1.0
    from scipy.special import stdtrit

    (others, events), rows = sums_of(trials)[0], float(trials.repeats.sum())
    clusters = Clusters([replace(trials, truth=np.zeros(len(trials), np.bool_))], ())
    effect, degrees = clusters.design_effect((trials.truth - events / (others + events)) / (others + events))
    # The effect allows for few clusters at 95%, and they cost more further into the tail.
    further = stdtrit(degrees, math.erfc(z / math.sqrt(2)) / 2) / z / student_factor(degrees)
    return float(np.fmin(effect * further * further, rows))
