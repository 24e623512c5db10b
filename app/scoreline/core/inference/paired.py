"""The difference between two models on the same unique rows: its interval and its test."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.inference.estimands import Estimand, Estimator, draw, why_unusable
from scoreline.core.inference.intervals import Interval
from scoreline.core.inference.significance import normal_tail, sign_test, z_for
from scoreline.core.inference.textbook import NO_VARIANCE, delong_variance, percentiles
from scoreline.core.metrics import Metric
from scoreline.core.metrics.ranking import roc_auc
from scoreline.core.tallies.tallier import Tallier
from scoreline.core.tallies.tally import BinaryTally, WeightedTallies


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

    def applies(self, estimand: Estimand) -> bool:
        raise NotImplementedError

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        """The test of a's value less b's, which is `gap`, or the reason that there is none."""
        raise NotImplementedError


class McNemar(PairedMethod):
    """McNemar's test and Tango's score interval, for a paired proportion."""

    def applies(self, estimand: Estimand) -> bool:
        metric = estimand.metric
        if not metric.paired or estimand.at is not None:
            return False
        # The standard comparison resamples the rates within one class.
        return estimand.keep_level if metric.prevalence_free else estimand.prevalence is None

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        return _mcnemar(a.estimand.metric, a.tallier, b.tallier, a.estimand.level)


class PairedDeLong(PairedMethod):
    def applies(self, estimand: Estimand) -> bool:
        return estimand.metric is roc_auc

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        return _delong(a.tallier, b.tallier, a.estimand.level)


class PairedBootstrap(PairedMethod):
    resamples = True

    def applies(self, estimand: Estimand) -> bool:
        return True

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        draws, level = draw([a, b]), a.estimand.level
        if problem := why_unusable(draws, level):
            return problem
        low, high, doubtful = percentiles(draws, level)
        defined = draws[~np.isnan(draws)]
        # The slack keeps rounding from turning a tie into a win.
        against = min(np.count_nonzero(defined <= 1e-13), np.count_nonzero(defined >= -1e-13))
        p_value = min(1.0, 2 * (int(against) + 1) / (len(defined) + 1))
        return PairedTest(
            Interval(float(low), float(high), "bootstrap", bool(doubtful)), "bootstrap", p_value
        )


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

    return Interval(_edge(plausible, gap, -1.0), _edge(plausible, gap, 1.0), "tango")


def _edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(64):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def _delong(a: Tallier, b: Tallier, level: float) -> PairedTest | str:
    tallies: WeightedTallies[Any] = a.tallies
    unique, cells = a.rows, tallies.tally.cells
    (auc_a, placements_a), (auc_b, placements_b) = _placements(a), _placements(b)
    gap = auc_a - auc_b
    spread = unique.weigh(unique.weigh(unique.repeats)) * np.square(placements_a - placements_b - gap)
    sides = dot(spread, unique.truth) / cells.positives**2, dot(spread, ~unique.truth) / cells.negatives**2
    variance = float(delong_variance(tallies.rows.cells, *sides))
    if math.isnan(variance):
        return "too_few_rows"
    if variance < NO_VARIANCE:
        # Every row gains the same. A class of m rows shows that by luck once in 2^(m - 1) batches.
        smaller = int(min(tallies.rows.cells.positives, tallies.rows.cells.negatives))
        same = abs(gap) < 1e-13
        p_value = 1.0 if same else min(1.0, 2 * sign_test(smaller, 0))
        return PairedTest(Interval(gap, gap, "delong"), "delong", p_value, 0.0 if same else None)
    z, half_width = gap / math.sqrt(variance), z_for(level) * math.sqrt(variance)
    return PairedTest(
        Interval(gap - half_width, gap + half_width, "delong"), "delong", 2 * normal_tail(abs(z)), z
    )


def _placements(model: Tallier) -> tuple[float, Array]:
    """The AUC, and for each unique row the share of the other class that is on the right side of it."""
    tally, truth, scores = model.tallies.tally, model.rows.truth, model.rows.scores
    assert isinstance(tally, BinaryTally) and scores is not None
    ranking = tally.ranking

    def share_above(other_scores: Array, weight_from: Array, own: Array) -> Array:
        lower, upper = np.searchsorted(other_scores, own), np.searchsorted(other_scores, own, side="right")
        share: Array = (weight_from[lower] + weight_from[upper]) / (2 * weight_from[0])
        return share

    placements = np.empty(len(scores))
    placements[truth] = 1 - share_above(ranking.scale.negative, ranking.negatives_from, scores[truth])
    placements[~truth] = share_above(ranking.scale.positive, ranking.positives_from, scores[~truth])
    return float(ranking.auc), placements
