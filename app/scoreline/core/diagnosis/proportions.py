"""Tests on metrics that are proportions of rows: Fisher's exact test, with weights and clusters too.

Such a metric's rows are trials: binary rows whose `truth` says whether the event happened. The p-values are
logarithms, so that the strongest evidence still ranks.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.accumulators import MetricOptions, accumulate
from scoreline.core.accumulators.multiclass import Guesses
from scoreline.core.arrays import Array, rank_rows, row_blocks, sum_by
from scoreline.core.inference.clusters import Clusters
from scoreline.core.inference.estimates import Estimand, Gap
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.padded import Padded, student_factor, z_for
from scoreline.core.inference.tables import proportion
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows

# The rows in each cell of a sample that stands for a fair coin. No batch comes near it.
_COIN = 1e18


def outcomes_of(models: Sequence[Rows], options: MetricOptions) -> tuple[Array, Array]:
    """A code for each row, and a row for each code. Every proportion treats the rows of one code alike."""
    packed = np.zeros(len(models[0]), np.uint8)
    for rows in models:
        traits = [rows.truth == rows.predicted]
        if rows.target_type == "binary":
            traits.append(rows.truth)
        elif rows.target_type == "multiclass":
            traits += [rows.predicted == rows.classes, rows.predicted == rows.answers]
            if rows.scores is not None:
                traits.append(Guesses(rows, options.top_k).in_top_k)
        for trait in traits:
            packed = 2 * packed + trait
    return rank_rows([packed], len(packed))


def hits_and_misses(metric: Metric, examples: Rows, options: MetricOptions) -> tuple[Array, Array]:
    """Whether the metric counts each of a few rows as a hit, and as a miss. A row may be neither."""
    if metric.split is None:
        raise LookupError(f"{metric.name} is not a proportion of rows")
    hits, misses = metric.split(accumulate(examples, options).reweighted(np.eye(len(examples))))
    return hits > 0, misses > 0


def trials_of(rows: Rows, event: Array) -> Rows:
    return Rows("binary", event, event, None, rows.count, rows.weight, cluster=rows.cluster)


def sums_of(trials: Rows, outcomes: int = 2) -> Array:
    """Layers by outcomes. Two outcomes are the other rows and the events."""
    return np.array([sum_by(trials.truth, layer, outcomes) for layer in trials.layers])


def effective_tables(first: Array, second: Array) -> Array:
    """From two sides' sums, the tables of as many equal rows as would tell as much.

    A side's weights are divided by Kish's sum(w^2) / sum(w); or, if it is larger, by (1 - p) u1 + p u0, where
    u1 and u0 are that ratio among its events and its other rows, and p is both sides' event rate.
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


def sign_tables(sums: Array, margin: float) -> Array:
    """From the sums of unchanged, broken and fixed rows, the tables that test "more broken than fixed".

    The other side is a fair coin, which turns Fisher's test into the sign test (McNemar's exact test). The
    excess that `margin` allows is first moved from the broken rows to the fixed, which keeps their variance.
    """
    flips = sums[:, :0:-1]
    fixed, broken = own = effective_tables(flips, flips[:, ::-1])[0]
    with np.errstate(all="ignore"):
        allowed = np.fmin(margin * sums[0].sum(0) * own.sum(0) / flips[0].sum(0) / 2, broken).clip(0)
    return np.array([[fixed + allowed, broken - allowed], np.full(own.shape, _COIN)])


def contrast(first: Rows, second: Rows, z: float) -> Array:
    """The effective table of two sets of trials, for a test or an interval that reaches z standard errors."""
    effects = np.array([[design_effect(first, z)], [design_effect(second, z)]])
    table: Array = effective_tables(sums_of(first), sums_of(second)) / effects
    return table


def log_p_higher(first: Rows, second: Rows, z: float) -> float:
    """Has the first of two sets of trials the higher proportion of events? Neither is empty."""
    return float(log_fisher(contrast(first, second, z)[..., None])[0])


@np.errstate(all="ignore")
def padded_proportions(first: Rows, second: Rows, level: float) -> Padded:
    """The proportion of events in each of two sets of trials."""
    cells = contrast(first, second, z_for(level)).T
    return proportion(np.array([cells, cells]), np.ones((2, 2)))


@np.errstate(all="ignore")
def design_effect(trials: Rows, z: float) -> float:
    """For a test that reaches z standard errors. A side never counts as less than one row."""
    if trials.cluster is None:
        return 1.0
    from scipy.special import stdtrit

    (others, events), rows = sums_of(trials)[0], float(trials.repeats.sum())
    clusters = Clusters([replace(trials, truth=np.zeros(len(trials), np.bool_))], ())
    influence = (trials.truth - events / (others + events)) / (others + events)
    effect, degrees = clusters.of_rows([influence])[:, 0]
    # The effect allows for few clusters at 95%, and they cost more further into the tail.
    further = stdtrit(degrees, math.erfc(z / math.sqrt(2)) / 2) / z / student_factor(degrees)
    return float(np.fmin(effect * further * further, rows))


_TERMS_AT_ONCE = 16
# Enough to finish any tail of under a million rows. What is left after them is bounded from above.
_MOST_TERMS = 4096
# From here Stirling's series, cut after 1 / (12 n), is closer than a difference of large logarithms.
_STIRLING_FROM = 1000


def first_is_higher(tables: Array) -> Array:
    higher: Array = tables[0, 1] * tables[1, 0] > tables[0, 0] * tables[1, 1]
    return higher


def log_fisher(tables: Array, below: float = 0.0) -> Array:
    """ln P(the first side has this many events or more), given the margins of each table.

    `tables` is sides by (other rows, events) by tables. Cells need not be whole. The result is 0 where the
    first side's proportion is not the higher one, and may be 0 where it would be above `below`.
    """
    result = np.zeros(tables.shape[2])
    higher = np.flatnonzero(first_is_higher(tables))
    cells = tables.reshape(4, -1).take(higher, axis=1)
    for block in row_blocks(cells.T):
        first = _log_hypergeometric(cells[:, block])
        small = first <= below
        result[higher[block][small]] = first[small] + np.log(_tail_over_first(cells[:, block][:, small]))
    return np.minimum(result, 0)


def _log_hypergeometric(cells: Array) -> Array:
    """With n ln n - n taken out of each ln n!, the large parts sum to the deviance, and nothing cancels."""
    from scipy.special import xlog1py

    b, a, d, c = cells
    total, margins = cells.sum(0), np.array([a + b, c + d, b + d, a + c])
    expected = margins[[0, 0, 1, 1]] * margins[[2, 3, 2, 3]] / total
    excess = np.array([[-1], [1], [1], [-1]]) * (a * d - b * c) / total
    deviance = xlog1py(cells, np.maximum(excess / expected, np.nextafter(-1, 0))).sum(0)
    result: Array = _remainder(margins).sum(0) - _remainder(cells).sum(0) - _remainder(total) - deviance
    return result


def _remainder(n: Array) -> Array:
    """ln n! - (n ln n - n)."""
    from scipy.special import gammaln, xlogy

    small, large = n < _STIRLING_FROM, np.maximum(n, 1)
    result: Array = np.log(2 * np.pi * large) / 2 + 1 / (12 * large)
    few = n[small]
    result[small] = gammaln(few + 1) - xlogy(few, few) + few
    return result


def _tail_over_first(cells: Array) -> Array:
    """Each term is the last times (b - j) (c - j) / ((a + j + 1) (d + j + 1)).

    Those ratios fall, so a geometric series bounds the terms that are not summed.
    """
    size = cells.shape[1]
    sums, last, unsummed, active = np.ones(size), np.ones(size), np.zeros(size), np.arange(size)
    for start in range(0, _MOST_TERMS, _TERMS_AT_ONCE):
        b, a, d, c = cells[:, active]
        j = np.arange(start, start + _TERMS_AT_ONCE)[:, None]
        ratios = np.maximum(b - j, 0) * np.maximum(c - j, 0) / ((a + j + 1) * (d + j + 1))
        terms = last[active] * ratios.cumprod(0)
        sums[active] += terms.sum(0)
        last[active], unsummed[active] = terms[-1], terms[-1] * ratios[-1] / (1 - ratios[-1])
        active = active[unsummed[active] > 1e-12 * sums[active]]
        if not len(active):
            break
    return sums + unsummed


def gap_p_value(gap: Gap, estimand: Estimand, groups: Sequence[Rows]) -> float:
    """Tests the two groups that differ most clearly, with a correction for all pairs.

    A proportion gets Fisher's test. Any other metric's is read off its interval, taken as a normal one.
    """
    z = z_for(shared_level(estimand.level, math.comb(len(groups), 2)))
    if estimand.metric.split and groups[0].design is None:
        higher, lower = (_hits(estimand, groups[index]) for index in gap.clearest)
        tail = math.exp(log_p_higher(higher, lower, z))
    else:
        tail = math.erfc(z * gap.clearance / math.sqrt(2)) / 2
    return min(2 * math.comb(len(groups), 2) * tail, 1.0)


def _hits(estimand: Estimand, rows: Rows) -> Rows:
    """The trials in which the event is a hit."""
    outcomes, examples = outcomes_of([rows], estimand.options)
    hits, misses = hits_and_misses(estimand.metric, rows.take(examples), estimand.options)
    members = np.flatnonzero((hits | misses).take(outcomes))
    return trials_of(rows, hits.take(outcomes)).take(members)
