"""The strata of rows of which only some have the truth. Within a stratum, those stand for the others.

Strata come from what every row has: the caller's `strata`, each model's prediction, each judge's label, and
what `selection.py` finds. Rows that agree on all of these have the same *profile*. Most of the work is on the
few profiles.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import Array, count_codes, rank_pairs, rank_rows, sum_by

# Labels that fall at random seldom miss a stratum in which this many are expected.
_FEWEST_EXPECTED = 5
# A band of scores needs more, since it may tell little, and uneven weights would then widen the intervals.
FEWEST_IN_BAND = 16
# Chance leaves rows without a label about once in 1,000 batches if this many labels are expected among them.
MISSED_LABELS = 7
# Labelled proportions differ clearly if they do so by more than this fraction of their common value, and by
# this many standard deviations of Pearson's statistic. For two proportions that is a p-value of 0.005.
_TOLERANCE, _DEVIATIONS = 0.02, 5
# NumPy's limit on the axes of an array.
_MOST_AXES = 32


@dataclass(frozen=True)
class Design:
    """How the rows of a batch came to be labelled. At first the arrays have an entry for each profile."""

    # What decided which rows were labelled, and so always divides them.
    required: Array
    # What only makes the estimate more precise, and so divides them where there are labels enough.
    optional: Sequence[Array]
    # Bands of scores. They correct for a labelled proportion that changes with a score too slowly to detect.
    bands: Sequence[Array]
    has_judge: bool
    # Whether the unknown part of a row is its `predicted`, as for graded rows, and not its `truth`.
    is_graded: bool
    # Once the rows are weighted, `required` and these have an entry for each stratum: the proportion of its
    # rows that is labelled, and whether they may differ in their predictions.
    rates: Array | None = None
    mixed: Array | bool = True

    def strata(self, rows: Array, labels: Array) -> tuple[Array, "Design"]:
        """Each profile's stratum, from its numbers of rows and of labelled rows.

        Also returns the design that requires every factor on which the labelling was found to depend.
        A slice has too few labels to find that out again.
        """
        strata = required = self.required
        for factor in self.optional:
            finer = crossed(strata, factor)
            if _rates_differ(strata, finer, rows, labels):
                strata, required = finer, crossed(required, factor)
            else:
                # The labels fell at random, so strata that are too small can stay together without bias.
                expected = sum_by(finer, _expected(strata, rows, labels), 0)
                strata = crossed(strata, np.where(expected.take(finer) >= _FEWEST_EXPECTED, factor + 1, 0))
        for band in self.bands:
            expected = sum_by(finer := crossed(strata, band), _expected(strata, rows, labels), 0)
            # A band that is too small joins the highest one that is not.
            large, highest = expected.take(finer) >= FEWEST_IN_BAND, np.zeros(len(strata), np.intp)
            np.maximum.at(highest, strata, band * large)
            strata = crossed(strata, np.where(large, band, highest.take(strata)))
        return strata, replace(self, required=required)


class Crosstab(NamedTuple):
    """The rows in cells, one for each combination of values. Some cells may be empty."""

    # Each row's cell.
    codes: Array
    # By cell: its value in each column, its rows, and its labelled rows.
    values: list[Array]
    rows: Array
    labels: Array

    def rates_differ(self, bar: float = _DEVIATIONS) -> bool:
        """Whether the labelled proportion differs clearly between cells that share their first value."""
        return _rates_differ(self.values[0], np.arange(len(self.rows)), self.rows, self.labels, bar)

    def passed_over(self) -> Array:
        """The cells with no label, although those that share their first value make several likely."""
        return passed_over(self.values[0], self.rows, self.labels)


def crosstab(columns: Sequence[Array], known: Array, count: Array | None) -> Crosstab:
    """Counts the rows by columns of small whole numbers. `known` has the indices of the labelled rows."""
    ranges, length = [range(int(column.min()), int(column.max()) + 1) for column in columns], len(columns[0])
    if (size := math.prod(map(len, ranges))) <= max(length // 8, 255) and len(columns) <= _MOST_AXES:
        # A cell's number has a digit for each column, and mostly fits one byte.
        codes = np.zeros(length, np.min_scalar_type(size))
        for column, digits in zip(columns, ranges, strict=True):
            codes *= len(digits)
            codes += (column - digits.start if digits.start else column).astype(codes.dtype, copy=False)
        places = np.unravel_index(np.arange(size), [len(digits) for digits in ranges])
        values = [place + digits.start for place, digits in zip(places, ranges, strict=True)]
    else:
        codes, examples = rank_rows(columns, length)
        size, values = len(examples), [column[examples].astype(np.intp) for column in columns]
    rows = count_codes(codes, size, count).astype(np.float64)
    return Crosstab(codes, values, rows, count_labels(codes, known, count, size))


def count_labels(codes: Array, known: Array, count: Array | None, size: int) -> Array:
    """How many of the rows with the indices `known` have each code."""
    return sum_by(codes[known], None if count is None else count[known], size)


def crossed(strata: Array, factor: Array) -> Array:
    """A code for each pair of values that occurs."""
    return rank_pairs(strata, factor)[0]


def _expected(strata: Array, rows: Array, labels: Array) -> Array:
    """The labels of each entry, if those of its stratum were spread evenly."""
    expected: Array = rows * (sum_by(strata, labels, 0) / sum_by(strata, rows, 0).clip(1)).take(strata)
    return expected


def passed_over(strata: Array, rows: Array, labels: Array) -> Array:
    """Which entries have no label, although chance would hardly have left them without one."""
    found: Array = (labels == 0) & (_expected(strata, rows, labels) > MISSED_LABELS)
    return found


def _rates_differ(strata: Array, finer: Array, rows: Array, labels: Array, bar: float = _DEVIATIONS) -> bool:
    """Whether, within the strata, the labelled proportion differs clearly between the finer ones."""
    sizes, found, expected = (sum_by(finer, x, 0) for x in (rows, labels, _expected(strata, rows, labels)))
    variances = expected * (1 - expected / sizes.clip(1))
    varies = variances > 1e-9
    gaps = (np.abs(found - expected) - _TOLERANCE * expected).clip(0)[varies]
    degrees = np.count_nonzero(varies) - len(np.unique(strata[varies.take(finer)]))
    # Cells that expect few labels make the statistic vary more than chi-square does.
    deviation = np.sqrt(2 * degrees + (1 / variances[varies]).sum())
    return bool((gaps * gaps / variances[varies]).sum() > degrees + bar * deviation)
