"""Slices that are worse than the rest beyond chance: Fisher's test, with Holm's correction over all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from scoreline.core.accumulators import MetricOptions
from scoreline.core.arrays import Array, rank_rows
from scoreline.core.diagnosis.candidates import Candidates, Span, rows_in
from scoreline.core.diagnosis.fisher import first_is_higher, log_fisher
from scoreline.core.diagnosis.overlaps import Sieve, Trials
from scoreline.core.diagnosis.shares import effective_tables, hits_and_misses, outcomes_of, sums_of, trials_of
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.padded import z_for
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows, unique_rows


@dataclass(frozen=True)
class Weakness:
    where: list[Span]
    metric: Metric
    rows: int
    # Those in the metric's denominator.
    support: int
    value: float
    rest: float
    # Of value - rest.
    interval: tuple[float, float]
    # Before and after the correction.
    log_p: float
    p_adjusted: float


class Search:
    """`codes` has a column for each axis."""

    def __init__(
        self,
        rows: Rows,
        codes: Sequence[Array],
        candidates: Candidates,
        options: MetricOptions,
    ) -> None:
        self._candidates, self._options = candidates, options
        outcomes, examples = outcomes_of(rows, options)
        self._examples = rows.take(examples)
        self._rows, self._codes = _in_order(trials_of(rows, outcomes), codes)

    def run(self, metrics: Sequence[Metric], level: float, limit: int) -> tuple[list[Weakness], int]:
        """The weak slices, the strongest evidence first, and how many were tried."""
        trials = [self._trials(metric) for metric in metrics]
        log_p, tried = self._test(trials, 1 - level)
        if not tried:
            return [], 0
        adjusted, cutoffs = (each.reshape(log_p.shape) for each in _holm(log_p.ravel(), tried, 1 - level))
        # Few clusters cost more, the further into the tail a test must reach.
        z = z_for(max(shared_level(2 * level - 1, tried), 0.5))
        found = []
        for line, metric in enumerate(metrics):
            numbers = np.flatnonzero(adjusted[line] <= math.log(1 - level))
            if not len(numbers):
                continue
            # With clusters most tests are never finished, so their ranks are unknown: Bonferroni it is.
            clustered = self._rows.cluster is not None
            own = (
                np.full(len(numbers), math.log((1 - level) / tried)) if clustered else cutoffs[line, numbers]
            )
            sieve = Sieve(trials[line], self._candidates, numbers, own, 1 - level, z)
            for number, evidence in islice(sieve.distinct(), limit):
                corrected = max(
                    adjusted[line, number], evidence + math.log(tried) if clustered else -math.inf
                )
                found.append(
                    self._weakness(metric, trials[line], number, level, evidence, math.exp(corrected))
                )
        return sorted(found, key=lambda weakness: weakness.log_p)[:limit], tried

    def _trials(self, metric: Metric) -> Trials:
        """The event is the outcome that makes the metric worse."""
        hits, misses = hits_and_misses(metric, self._examples, self._options)
        members = np.flatnonzero((hits | misses).take(self._rows.truth))
        failed = (misses if metric.direction == "higher" else hits).take(self._rows.truth)
        return Trials(trials_of(self._rows, failed), self._codes).take(members)

    def _test(self, trials: Sequence[Trials], alpha: float) -> tuple[Array, int]:
        """ln p by metric and candidate, as if rows were independent, and how many have rows on both sides."""
        tables = list(self._tables(trials))
        tried = sum(np.count_nonzero((each.sum(1) > 0).all(0)) for each in tables)
        # Holm's cutoff rises with each rejection, and only a slice that is worse can be rejected.
        worse = sum(np.count_nonzero(first_is_higher(each)) for each in tables)
        below = math.log(alpha / (tried - worse + 1))
        return np.array([log_fisher(each, below) for each in tables]), int(tried)

    def _tables(self, trials: Sequence[Trials]) -> Iterator[Array]:
        for each in trials:
            sums = self._candidates.sums(each.rows, each.codes, np.arange(len(self._candidates)))
            yield effective_tables(sums, sums_of(each.rows)[..., None] - sums)

    def _weakness(
        self, metric: Metric, trials: Trials, number: int, level: float, log_p: float, p_adjusted: float
    ) -> Weakness:
        where = self._candidates.where(number)
        inside = rows_in(where, trials.codes)
        contrast = trials.contrast(inside, ~inside)
        own, others = sums_of(contrast.first), sums_of(contrast.second)
        low, high = contrast.interval(level, z_for(level))
        hit = int(metric.direction == "lower")
        return Weakness(
            where,
            metric,
            int(self._rows.repeats.sum(where=rows_in(where, self._codes))),
            int(own[-1].sum()),
            float(own[0, hit] / own[0].sum()),
            float(others[0, hit] / others[0].sum()),
            (low, high) if hit else (-high, -low),
            log_p,
            p_adjusted,
        )


def _in_order(rows: Rows, codes: Sequence[Array]) -> tuple[Rows, Sequence[Array]]:
    """Sums of weights depend on their order, so such rows get one that depends on their values alone."""
    if rows.weight is None and rows.cluster is None:
        return rows, codes
    profiles, examples = rank_rows(codes, len(rows))
    (unique,) = unique_rows([replace(rows, predicted=profiles)])
    return unique, [column.take(examples).take(unique.predicted) for column in codes]


def _holm(log_p: Array, tried: int, alpha: float) -> tuple[Array, Array]:
    """In logarithms: each adjusted p-value, and the cutoff that its own had to meet."""
    small = np.flatnonzero(log_p < 0)
    order = small[log_p[small].argsort(kind="stable")]
    factors = np.log(tried - np.arange(len(order)))
    adjusted, cutoffs = np.zeros((2, len(log_p)))
    adjusted[order], cutoffs[order] = np.maximum.accumulate(log_p[order] + factors), math.log(alpha) - factors
    return adjusted, cutoffs
