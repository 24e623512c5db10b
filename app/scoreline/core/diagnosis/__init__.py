"""The search for slices in which a model is worse, beyond chance, than elsewhere or than an old model.

Every candidate is tested from its sums, with Holm's correction over all. The slices that pass are then listed
one at a time, so that none is listed only because it overlaps another.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from scoreline.core.accumulators import MetricOptions
from scoreline.core.arrays import TINY, Array, rank_rows
from scoreline.core.diagnosis.candidates import Candidates, Span, rows_in
from scoreline.core.diagnosis.proportions import (
    design_effect,
    effective_tables,
    first_is_higher,
    hits_and_misses,
    log_fisher,
    log_p_higher,
    outcomes_of,
    padded_proportions,
    sign_tables,
    sums_of,
    trials_of,
)
from scoreline.core.inference.estimates import Estimand, estimate, estimators
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.padded import Padded, z_for
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows, only_labelled, unique_rows

# The part of the rows that lie in several listed slices, and are no evidence for another.
_SPENT = -1
# With few labels, a slice that looks worse may not be once it is estimated. So many are tried in turn.
_SUSPECTS = 10


@dataclass(frozen=True)
class _Trials:
    """The rows that one metric is a proportion of, with their codes in each column.

    `rows.truth` is 1 for a failure and 0 for a success. Against an old model it is 1 for a row that was
    broken, 2 for one that was fixed, and 0 for any other.
    """

    rows: Rows
    codes: Sequence[Array]
    # By how much a slice must be worse than the old model. None compares it with the other rows.
    margin: float | None

    def take(self, index: Array) -> "_Trials":
        return _Trials(self.rows.take(index), [column.take(index) for column in self.codes], self.margin)

    @property
    def outcomes(self) -> int:
        return 2 if self.margin is None else 3

    def total(self) -> Array:
        return sums_of(self.rows, self.outcomes)[..., None]

    def sums(self, candidates: Candidates, numbers: Array) -> Array:
        """Layers by outcomes by these candidates. A last entry has the sums of all rows."""
        return np.concatenate(
            [candidates.sums(self.rows, self.outcomes, self.codes, numbers), self.total()], -1
        )

    def tables(self, sums: Array, against_others: bool = False) -> Array:
        """Each candidate's table for Fisher's test, as if rows were independent."""
        if self.margin is not None:
            if not against_others:
                return sign_tables(sums[..., :-1], self.margin)
            sums = np.stack([sums[:, 0] + sums[:, 2], sums[:, 1]], axis=1)
        return effective_tables(sums[..., :-1], sums[..., -1:] - sums[..., :-1])

    def events(self, chosen: Array, outcome: int = 1) -> Rows:
        """The chosen rows, as trials of whether they have this outcome."""
        rows = self.rows.take(np.flatnonzero(chosen))
        return trials_of(rows, rows.truth == outcome)

    def log_p(self, inside: Array, others: Array, z: float, against_others: bool = False) -> float:
        """One slice's test on the rows themselves, which also show the clusters."""
        if self.margin is None or against_others:
            has_sides = inside.any() and others.any()
            return log_p_higher(self.events(inside), self.events(others), z) if has_sides else 0.0
        if not len(flips := self.events(inside & (self.rows.truth > 0))):
            return 0.0
        table = sign_tables(self.take(np.flatnonzero(inside)).total(), self.margin)
        return float(log_fisher(table / design_effect(flips, z))[0])


class Finding(NamedTuple):
    where: list[Span]
    metric: Metric
    # The slice's rows, and those of them that the metric is a proportion of.
    n: int
    support: int
    # The metric on the slice, and what it is compared with: the other rows, or the old model on the slice.
    value: float
    reference: float
    # Of their difference. Only a slice that cannot be proven worse may have none.
    interval: Sequence[float] | None
    p_adjusted: float


def is_sampled(rows: Rows) -> bool:
    """With uneven weights or few labels, the rows are a sample that may lack what matters most."""
    return bool(rows.design or (rows.weight is not None and np.ptp(rows.weight)))


class Search:
    """Searches one model's rows for `metrics`, or a new model's and an old one's.

    With two models, the metrics must be paired ones. The risk of any false finding is 1 - `level`, and is
    shared with the other searches, if there are several.
    """

    def __init__(
        self,
        models: Sequence[Rows],
        metrics: Sequence[Metric],
        candidates: Candidates,
        options: MetricOptions,
        level: float,
        searches: int = 1,
        margin: float = 0.0,
    ) -> None:
        self._models, self._metrics, self._candidates, self._options = models, metrics, candidates, options
        self._level, self._risk, self._margin = level, 1 - level, margin
        first, codes = models[0], candidates.codes
        self._is_sampled = is_sampled(first)
        if first.labelled is not None:
            models, codes = only_labelled(models), [column[first.labelled] for column in codes]
        outcomes, examples = outcomes_of(models, options)
        rows, codes = _in_order(trials_of(models[0], outcomes), codes)
        kinds = [each.take(examples) for each in models]
        self._trials = [self._trials_for(metric, kinds, rows, codes) for metric in metrics]
        numbers = np.arange(len(candidates))
        self._tables = [each.tables(each.sums(candidates, numbers)) for each in self._trials]
        # A slice counts if it has rows on both sides, or some row that flipped.
        self.tried = int(sum(np.count_nonzero((each.sum(1) > 0).all(0)) for each in self._tables))
        self.tests = max(self.tried, 1) * searches
        # The level of an interval whose one limit is a slice's test, with Bonferroni's correction.
        self.strict_level = max(shared_level(1 - 2 * self._risk, self.tests), 0.5)
        # Few clusters cost more, the further into the tail a test must reach.
        self._z = z_for(self.strict_level)

    def _trials_for(self, metric: Metric, kinds: list[Rows], rows: Rows, codes: Sequence[Array]) -> _Trials:
        """`kinds` has each model's rows, one for each kind of outcome. `rows.truth` is each row's kind."""
        splits = [hits_and_misses(metric, each, self._options) for each in kinds]
        new, *old = (misses if metric.direction == "higher" else hits for hits, misses in splits)
        outcome = ((new & ~old[0]) + 2 * (old[0] & ~new)).astype(np.uint8) if old else new
        members = np.flatnonzero(np.logical_or(*splits[0]).take(rows.truth))
        trials = _Trials(trials_of(rows, outcome.take(rows.truth)), codes, self._margin if old else None)
        return trials.take(members)

    def proven(self, limit: int) -> Iterator[Finding]:
        """The slices that are worse beyond chance, the strongest evidence first."""
        # Holm's cutoff rises with each rejection, and only a slice that is worse can be rejected.
        worse = sum(np.count_nonzero(first_is_higher(each)) for each in self._tables)
        below = math.log(self._risk / (self.tried - worse + 1))
        log_p = np.array([log_fisher(each, below) for each in self._tables])
        adjusted, factors = (each.reshape(log_p.shape) for each in self._holm(log_p.ravel()))
        if clustered := self._models[0].cluster is not None:
            # With clusters most tests are never finished, so their ranks are unknown. Bonferroni needs none.
            factors[:] = math.log(self.tests)
        listed = []
        for line, trials in enumerate(self._trials):
            if not len(numbers := np.flatnonzero(adjusted[line] <= math.log(self._risk))):
                continue
            cutoffs = math.log(self._risk) - factors[line, numbers]
            sieve = _Sieve(trials, self._candidates, numbers, cutoffs, self._risk, self._z)
            for number, evidence in islice(sieve.distinct(), limit):
                corrected = evidence + factors[line, number] if clustered else -np.inf
                listed.append((evidence, line, number, max(adjusted[line, number], corrected)))
        found = (self._finding(*each[1:]) for each in sorted(listed, key=lambda each: each[0]))
        return islice((each for each in found if each.p_adjusted <= self._risk * (1 + 1e-12)), limit)

    @np.errstate(all="ignore")
    def most_suspect(self) -> Finding | None:
        """The slice that is nearest to being proven worse, by Yates's chi-squared statistic."""
        tables = np.concatenate(self._tables, axis=-1)
        worse = first_is_higher(tables)
        (b, a), (d, c), total = *tables, tables.sum((0, 1))
        chi = (a * d - b * c - total / 2) / np.sqrt(tables.sum(0).prod(0) * tables.sum(1).prod(0) / total)
        ranked = np.flatnonzero(worse)[np.argsort(-chi[worse], kind="stable")]
        for index in ranked[:_SUSPECTS].tolist():
            line, number = divmod(index, len(self._candidates))
            inside = rows_in(self._candidates.where(number), self._trials[line].codes)
            log_p = self._trials[line].log_p(inside, ~inside, self._z)
            found = self._finding(line, number, min(log_p + math.log(self.tests), 0))
            sign = 1 if found.metric.direction == "higher" else -1
            if found.interval and sign * found.value < sign * found.reference:
                return found
        return None

    def _finding(self, line: int, number: int, log_adjusted: float) -> Finding:
        """Measures a slice. In a sample, it is also tested again by its padded limits.

        Those allow for the rows that the sample may lack: a slice may look worse only because its labels are
        few, or because it holds the few heavy rows.
        """
        where, metric, trials = self._candidates.where(number), self._metrics[line], self._trials[line]
        inside, counted = rows_in(where, self._candidates.codes), rows_in(where, trials.codes)
        estimand, higher = Estimand(metric, self._options, self._level), metric.direction == "higher"
        if len(self._models) > 1:
            measured = _against_old(estimand, self._models, inside, self._margin)
        elif self._is_sampled:
            measured = _against_others(estimand, self._models[0], inside, self.strict_level)
        else:
            # The trials count failures, which are the metric's hits only if a lower value is better.
            own, others = (trials.events(side, outcome=0 if higher else 1) for side in (counted, ~counted))
            measured = _of_trials(own, others, self._level)
        p_adjusted = math.exp(log_adjusted)
        if self._is_sampled:
            p_adjusted = min(max(p_adjusted, measured.tail * self.tests), 1.0)
        n, support = self._models[0].repeats.sum(where=inside), trials.rows.repeats.sum(where=counted)
        return Finding(where, metric, int(n), int(support), *measured[:3], p_adjusted)

    def _holm(self, log_p: Array) -> tuple[Array, Array]:
        """In logarithms: each adjusted p-value, and the factor by which its own was multiplied."""
        small = np.flatnonzero(log_p < 0)
        order = small[log_p[small].argsort(kind="stable")]
        adjusted, factors = np.zeros((2, len(log_p)))
        factors[order] = np.log(self.tests - np.arange(len(order)))
        adjusted[order] = np.maximum.accumulate(log_p[order] + factors[order])
        return adjusted, factors


class _Measured(NamedTuple):
    """A slice's value, its reference and the interval of their difference, as in a `Finding`."""

    value: float
    reference: float
    interval: Sequence[float] | None
    # The one-sided p-value that the slice is worse, by its padded limits.
    tail: float = 1.0


def _against_old(estimand: Estimand, models: Sequence[Rows], inside: Array, margin: float) -> _Measured:
    new, old = both = estimators(estimand, [rows.take(np.flatnonzero(inside)) for rows in models])
    found, higher = estimate(both), estimand.metric.direction == "higher"
    tail = found.padded.tails(-margin if higher else margin)[int(higher), 0] if found.padded else 1
    return _Measured(new.value or 0.0, old.value or 0.0, (found.interval or (-1.0, 1.0))[:2], float(tail))


def _against_others(estimand: Estimand, rows: Rows, inside: Array, strict_level: float) -> _Measured:
    sides = (estimate(estimators(estimand, [rows.take(np.flatnonzero(each))])) for each in (inside, ~inside))
    if len(parts := [each.padded for each in sides if each.padded]) < 2:
        return _Measured(0.0, 0.0, None)
    padded, higher = Padded.join(parts), estimand.metric.direction == "higher"
    value, rest = padded.value.tolist()
    shortfall = max(rest - value if higher else value - rest, 0)
    error = _margins(padded, strict_level)[int(higher)] / z_for(strict_level)
    tail = math.erfc(shortfall / max(error, TINY) / math.sqrt(2)) / 2 if shortfall else 1.0
    return _Measured(value, rest, (value - rest + _margins(padded, estimand.level) * [-1, 1]).tolist(), tail)


def _of_trials(own: Rows, others: Rows, level: float) -> _Measured:
    value, rest = (float(np.average(each.truth, weights=each.count)) for each in (own, others))
    margins = _margins(padded_proportions(own, others, level), level)
    return _Measured(value, rest, (value - rest + margins * [-1, 1]).tolist())


def _margins(both: Padded, level: float) -> Array:
    """Below and above the difference of two estimates. Their own margins join by their squares (MOVER)."""
    first, second = np.abs(both.limits(level) - both.value).reshape(2, 2).T
    joined: Array = np.hypot(first, second[::-1])
    return joined


def _in_order(rows: Rows, codes: Sequence[Array]) -> tuple[Rows, Sequence[Array]]:
    """Sums of weights depend on their order, so such rows get one that depends on their values alone."""
    if rows.weight is None and rows.cluster is None:
        return rows, codes
    profiles, examples = rank_rows(codes, len(rows))
    (unique,) = unique_rows([replace(rows, predicted=profiles)])
    return unique, [column.take(examples).take(unique.predicted) for column in codes]


class _Sieve:
    """Picks from the candidates that passed their test. Their `numbers` rise, and `cutoffs` limit their ln p.

    The rows are kept in parts. Part 0 has the rows in no listed slice, and each listed slice has a part for
    the rows in it alone. The next slice must still meet its cutoff within one part. So a second fault shows
    outside the listed slices, and a deeper fault against the other rows of one of them.
    """

    def __init__(
        self, trials: _Trials, candidates: Candidates, numbers: Array, cutoffs: Array, risk: float, z: float
    ) -> None:
        self._trials, self._candidates, self._numbers, self._cutoffs = trials, candidates, numbers, cutoffs
        self._risk, self._z = risk, z
        self._part_of = np.zeros(len(trials.rows), np.int16)
        self._sums: dict[int, Array] = {}
        self._evidence: dict[int, Array] = {}
        self._set_part(0, trials.sums(candidates, numbers))
        self._overall = self._evidence[0]
        self._open = np.ones(len(numbers), np.bool_)

    def distinct(self) -> Iterator[tuple[int, float]]:
        """Each slice to list, with the ln p of its test on all rows."""
        while found := self._next():
            index, log_p = found
            yield int(self._numbers[index]), log_p
            self._set_aside(self._inside(index))

    def _next(self) -> tuple[int, float] | None:
        evidence = np.array(list(self._evidence.values()))
        # What shows inside a listed slice speaks only for a slice that lies wholly in listed ones.
        evidence[1:, self._sums[0][-1, :, :-1].any(0)] = 0
        best, parts = evidence.min(0), evidence.argmin(0)
        passing = np.flatnonzero(self._open & (best <= self._cutoffs))
        for index in passing[np.lexsort((self._overall[passing], best[passing]))].tolist():
            if (log_p := self._confirm(index, part := int(parts[index]))) is None:
                continue
            for parent in self._parents_that_explain(index, part, evidence[part]):
                if (of_parent := self._confirm(parent, part)) is not None:
                    return parent, of_parent
            return index, log_p
        return None

    def _confirm(self, index: int, part: int) -> float | None:
        """Its ln p on all rows, if it meets its cutoff there and in this part, allowing for clusters."""
        if not self._open[index]:
            return None
        self._open[index], inside, among = False, self._inside(index), self._part_of == part
        if self._fails_by_own_clusters(index, part, inside & among):
            return None
        if self._trials.log_p(inside & among, ~inside & among, self._z, part > 0) > self._cutoffs[index]:
            return None
        log_p = self._trials.log_p(inside, ~inside, self._z)
        return log_p if log_p <= self._cutoffs[index] else None

    def _fails_by_own_clusters(self, index: int, part: int, inside: Array) -> bool:
        """Most candidates pass only as independent rows. This finds them without the other rows' clusters."""
        if self._trials.rows.cluster is None or self._trials.margin is not None:
            return False
        table = self._trials.tables(self._sums[part][..., [index, -1]])
        table[0] /= design_effect(self._trials.events(inside), self._z)
        return bool(log_fisher(table, self._cutoffs[index])[0] > self._cutoffs[index])

    def _parents_that_explain(self, index: int, part: int, evidence: Array) -> Iterator[int]:
        """A second condition must mark out rows that are worse than the first one's others, beyond chance."""
        inside, among = self._inside(index), self._part_of == part
        numbers = self._candidates.parents(int(self._numbers[index]))
        parents = np.flatnonzero(np.isin(self._numbers, numbers) & (evidence <= self._cutoffs))
        for parent in parents[evidence[parents].argsort(kind="stable")].tolist():
            log_p = self._trials.log_p(inside & among, self._inside(parent) & ~inside & among, self._z, True)
            if log_p > math.log(self._risk / self._candidates.singles):
                yield parent

    def _inside(self, index: int) -> Array:
        return rows_in(self._candidates.where(int(self._numbers[index])), self._trials.codes)

    def _set_aside(self, inside: Array) -> None:
        rows = np.flatnonzero(inside & (self._part_of != _SPENT))
        before = self._part_of[rows]
        for part in np.flatnonzero(np.bincount(before)).tolist():
            moved = rows[before == part]
            sums = self._trials.take(moved).sums(self._candidates, self._numbers)
            self._set_part(part, self._sums[part] - sums)
            self._part_of[moved] = _SPENT if part else len(self._sums)
            if not part:
                self._set_part(len(self._sums), sums)

    def _set_part(self, part: int, sums: Array) -> None:
        self._sums[part] = sums
        self._evidence[part] = log_fisher(self._trials.tables(sums, part > 0), self._cutoffs.max())
