"""The search for slices that are worse than the rest beyond chance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from scoreline.core.accumulators import MetricOptions
from scoreline.core.arrays import Array, rank_rows
from scoreline.core.diagnosis.candidates import Candidates, Span, rows_in
from scoreline.core.diagnosis.proportions import (
    Contrast,
    effective_tables,
    first_is_higher,
    hits_and_misses,
    log_fisher,
    outcomes_of,
    sums_of,
    trials_of,
)
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.padded import z_for
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows, unique_rows

# The stratum of the rows that lie in several listed slices, and are no evidence for another.
_SPENT = -1


@dataclass(frozen=True)
class Trials:
    """The rows that one metric is a share of, with their codes in each column."""

    rows: Rows
    codes: Sequence[Array]

    def take(self, index: Array) -> "Trials":
        return Trials(self.rows.take(index), [column.take(index) for column in self.codes])

    def contrast(self, first: Array, second: Array) -> Contrast:
        return Contrast(self.rows.take(np.flatnonzero(first)), self.rows.take(np.flatnonzero(second)))


@dataclass(frozen=True)
class _Stratum:
    # Of its rows in each slice, and last of all its rows.
    sums: Array
    # Each slice against the others here, as if rows were independent.
    log_p: Array


class Sieve:
    """`numbers` are the candidates that test as weak, rising, and `cutoffs` their highest ln p."""

    def __init__(
        self,
        trials: Trials,
        candidates: Candidates,
        numbers: Array,
        cutoffs: Array,
        alpha: float,
        z: float,
    ) -> None:
        self._trials, self._candidates, self._numbers, self._cutoffs = trials, candidates, numbers, cutoffs
        self._alpha, self._z = alpha, z
        self._stratum_of = np.zeros(len(trials.rows), np.int16)
        self._strata = [self._stratum(self._sums(trials))]
        self._overall = self._strata[0].log_p
        self._open = np.ones(len(numbers), np.bool_)

    def distinct(self) -> Iterator[tuple[int, float]]:
        """Each slice to list, with its ln p against all other rows."""
        while found := self._next():
            index, log_p = found
            yield int(self._numbers[index]), log_p
            self._set_aside(self._inside(index))

    def _next(self) -> tuple[int, float] | None:
        evidence = np.array([stratum.log_p for stratum in self._strata])
        # What shows inside a listed slice speaks only for a slice that lies wholly in listed ones.
        evidence[1:, self._strata[0].sums[-1, :, :-1].any(0)] = 0
        best, strata = evidence.min(0), evidence.argmin(0)
        passing = np.flatnonzero(self._open & (best <= self._cutoffs))
        for index in passing[np.lexsort((self._overall[passing], best[passing]))].tolist():
            among = self._stratum_of == strata[index]
            if (log_p := self._confirm(index, among)) is None:
                continue
            for parent in self._parents_that_explain(index, evidence[strata[index]], among):
                if (of_parent := self._confirm(parent, among)) is not None:
                    return parent, of_parent
            return index, log_p
        return None

    def _confirm(self, index: int, among: Array) -> float | None:
        """Its ln p against all other rows, if it holds on the rows themselves, whose clusters tables lack."""
        if not self._open[index]:
            return None
        self._open[index], inside = False, self._inside(index)
        if self._log_p(inside & among, ~inside & among) > self._cutoffs[index]:
            return None
        log_p = self._log_p(inside, ~inside)
        return log_p if log_p <= self._cutoffs[index] else None

    def _parents_that_explain(self, index: int, evidence: Array, among: Array) -> Iterator[int]:
        """A second condition must mark out rows that are worse than the first one's others, beyond chance."""
        inside = self._inside(index)
        numbers = self._candidates.parents(int(self._numbers[index]))
        parents = np.flatnonzero(np.isin(self._numbers, numbers) & (evidence <= self._cutoffs))
        for parent in parents[evidence[parents].argsort(kind="stable")].tolist():
            others = self._inside(parent) & ~inside & among
            if self._log_p(inside & among, others) > math.log(self._alpha / self._candidates.singles):
                yield parent

    def _log_p(self, first: Array, second: Array) -> float:
        return self._trials.contrast(first, second).log_p(self._z) if first.any() and second.any() else 0.0

    def _inside(self, index: int) -> Array:
        return rows_in(self._candidates.where(int(self._numbers[index])), self._trials.codes)

    def _set_aside(self, inside: Array) -> None:
        rows = np.flatnonzero(inside & (self._stratum_of != _SPENT))
        before = self._stratum_of[rows]
        for stratum in np.flatnonzero(np.bincount(before)).tolist():
            moved = rows[before == stratum]
            sums = self._sums(self._trials.take(moved))
            self._strata[stratum] = self._stratum(self._strata[stratum].sums - sums)
            self._stratum_of[moved] = _SPENT if stratum else len(self._strata)
            if not stratum:
                self._strata.append(self._stratum(sums))

    def _sums(self, trials: Trials) -> Array:
        sums = self._candidates.sums(trials.rows, trials.codes, self._numbers)
        return np.concatenate([sums, sums_of(trials.rows)[..., None]], axis=-1)

    def _stratum(self, sums: Array) -> _Stratum:
        inside, total = sums[..., :-1], sums[..., -1:]
        return _Stratum(sums, log_fisher(effective_tables(inside, total - inside), self._cutoffs.max()))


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
