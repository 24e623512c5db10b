"""Of the slices that test as weak, those that are not weak only because they overlap another.

The rows are kept in strata: those in no listed slice, and for each listed slice those in it alone. A slice is
listed if, within one stratum, it is still worse than the others by its own cutoff. So a second fault shows
outside the listed slices, and a deeper fault inside one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.diagnosis.candidates import Candidates, rows_in
from scoreline.core.diagnosis.fisher import log_fisher
from scoreline.core.diagnosis.shares import Contrast, effective_tables, sums_of
from scoreline.core.rows import Rows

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
