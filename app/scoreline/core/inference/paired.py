"""The difference between two models on the same unique rows: its interval and its test."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference import rule_of_three, small_samples
from scoreline.core.inference.estimands import Estimand, Estimator, draw, why_unusable
from scoreline.core.inference.intervals import Interval
from scoreline.core.inference.significance import normal_tail, sign_test, z_for
from scoreline.core.inference.spreads.ranked import has_pairs, of_ranked
from scoreline.core.inference.spreads.spread import variance_of
from scoreline.core.inference.textbook import NO_VARIANCE, percentiles
from scoreline.core.metrics import Metric
from scoreline.core.metrics.ranking import AUC, roc_auc
from scoreline.core.tallies.tallier import Tallier


@dataclass(frozen=True)
class PairedTest:
    """About a - b."""

    interval: Interval
    name: str
    p_value: float
    statistic: float | None = None


class PairedMethod:
    """A way to test the difference of two models on the same rows. `estimates.PAIRED_METHODS` lists them."""

    resamples = False

    def applies(self, estimand: Estimand, plain: bool) -> bool:
        """`plain` rows are independent, and of equal weight."""
        raise NotImplementedError

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        """The test of a's value less b's, which is `gap`, or the reason that there is none."""
        raise NotImplementedError


class McNemar(PairedMethod):
    """McNemar's test and Tango's score interval, for a paired proportion."""

    def applies(self, estimand: Estimand, plain: bool) -> bool:
        metric = estimand.metric
        if not metric.paired or estimand.at is not None or (estimand.keep_level and not plain):
            return False
        # The standard comparison resamples the rates within one class.
        return estimand.keep_level if metric.prevalence_free else estimand.prevalence is None

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        return _mcnemar(a.estimand.metric, a.tallier, b.tallier, a.estimand.level)


class PairedDeLong(PairedMethod):
    def applies(self, estimand: Estimand, plain: bool) -> bool:
        return estimand.metric is roc_auc and not estimand.keep_level

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        return _checked(_delong(a, b, gap), a, b, gap) if has_pairs(a.sample.tallies) else "too_few_rows"


class PairedBootstrap(PairedMethod):
    resamples = True

    def applies(self, estimand: Estimand, plain: bool) -> bool:
        return not estimand.keep_level

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        draws, level = draw([a, b]), a.estimand.level
        if problem := why_unusable(draws, level):
            return problem
        low, high, doubtful, _ = percentiles(draws, level)
        defined = draws[~np.isnan(draws)]
        # The slack keeps rounding from turning a tie into a win.
        against = min(np.count_nonzero(defined <= 1e-13), np.count_nonzero(defined >= -1e-13))
        p_value = min(1.0, 2 * (int(against) + 1) / (len(defined) + 1))
        interval = Interval(float(low), float(high), "bootstrap", bool(doubtful))
        return _checked(PairedTest(interval, "bootstrap", p_value), a, b, gap)


def _checked(test: PairedTest, a: Estimator, b: Estimator, gap: float) -> PairedTest:
    """Doubts an interval that a few unseen disagreements could leave. A point gives way to their range."""
    metric, interval = a.estimand.metric, test.interval
    rows = rule_of_three.unseen_rows((1 - a.estimand.level) / 2)
    down, up = rule_of_three.shifts_of_difference(metric, a.sample, b.sample, rows)
    widened = interval.covering(gap - down, gap + up)
    few = any(small_samples.few_rows(metric, side.sample) for side in (a, b))
    doubtful = interval.doubtful or few or widened != interval
    is_point = rule_of_three.is_point(np.array(interval.low), np.array(interval.high))
    return replace(test, interval=replace(widened if is_point else interval, doubtful=doubtful))


def _mcnemar(metric: Metric, a: Tallier, b: Tallier, level: float) -> PairedTest:
    share, unique = metric.share, a.rows
    assert share is not None
    # Where the predictions differ, at most one model has a hit.
    differ = (unique.predicted != b.rows.predicted).reshape(len(unique), -1).any(axis=1)

    def split(weights: Array) -> tuple[float, float, float]:
        wins, losses = (float(share(model.tally(weights * differ, "matrix"))[0]) for model in (a, b))
        return wins, losses, float(sum(share(a.tally(weights, "matrix"))))

    if not a.tallies.weights_differ:
        wins, losses, total = split(unique.repeats)
        p_value = min(1.0, 2 * sign_test(int(max(wins, losses)), int(min(wins, losses))))
        return PairedTest(
            tango(wins / total, losses / total, total, level), "mcnemar_exact", p_value, min(wins, losses)
        )
    weights = unique.weigh(unique.repeats)
    wins, losses, total = split(weights)
    win_squares, loss_squares, squares = (value / total / total for value in split(unique.weigh(weights)))
    wins, losses = wins / total, losses / total
    gap, agreed = wins - losses, max(squares - win_squares - loss_squares, 0)
    variance = win_squares * (1 - gap) ** 2 + loss_squares * (1 + gap) ** 2 + agreed * gap**2
    spread = wins + losses - gap**2
    size = spread / variance if variance > 0 and spread > 1e-12 else 1 / squares
    z = gap / math.sqrt(win_squares + loss_squares) if win_squares + loss_squares else 0.0
    return PairedTest(tango(wins, losses, size, level), "mcnemar_score", 2 * normal_tail(abs(z)), z)


def tango(wins: float, losses: float, size: float, level: float) -> Interval:
    """From the shares of `size` rows on which only the first, or only the second, model has a hit."""
    gap, z = wins - losses, z_for(level)

    def plausible(difference: float) -> bool:
        # The likeliest share of losses, given this difference, solves a quadratic.
        linear = -wins - losses + (2 - gap) * difference
        root = math.sqrt(max(linear**2 + 8 * losses * difference * (1 - difference), 0))
        variance = (root - linear) / 2 + difference * (1 - difference)
        return size * (gap - difference) ** 2 <= z * z * variance

    return Interval(edge(plausible, gap, -1.0), edge(plausible, gap, 1.0), "tango")


def edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(64):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def _delong(a: Estimator, b: Estimator, gap: float) -> PairedTest:
    rows, cells = a.tallier.rows, a.sample.tallies.rows.cells
    first, second = (
        of_ranked(roc_auc, AUC, np.array(gap), side.sample).influence(side.tallier) for side in (a, b)
    )
    of_class = np.where(rows.truth, cells.positives, cells.negatives)
    variance = float(variance_of((first - second) * np.sqrt(of_class / (of_class - 1)), rows))
    if variance < NO_VARIANCE:
        # Every row gains the same. A class of m rows shows that by luck once in 2^(m - 1) batches.
        same = abs(gap) < 1e-13
        p_value = 1.0 if same else min(1.0, 2 * sign_test(int(of_class.min()), 0))
        return PairedTest(Interval(gap, gap, "delong"), "delong", p_value, 0.0 if same else None)
    z, half_width = gap / math.sqrt(variance), z_for(a.estimand.level) * math.sqrt(variance)
    return PairedTest(
        Interval(gap - half_width, gap + half_width, "delong"), "delong", 2 * normal_tail(abs(z)), z
    )
