"""Finds what decided which rows were labelled, among columns that nobody named as the cause.

A stratum is cut in two where its labelled proportion changes most, and so are its parts, until no change is
clear. The truth plays no part in this. Columns of floats are scores, and columns of integers are groups.

A range of scores with no label becomes a stratum, since its rows are known to differ from the others. A group
with no label, such as the latest day, stays with its neighbours, so that asking for slices does not get the
request refused.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from scoreline.core.arrays import Array, side_by_side, sum_by
from scoreline.core.rows import split_by
from scoreline.core.strata import FEWEST_IN_BAND, count_labels, crosstab, passed_over

# Where labels fell at random, the best cut of one column has such a G statistic about once in 200 batches.
_CLEAR = 16
# Each cut of a cut reads the rows again, so this bounds the time.
_DEEPEST = 24
# A part in which no change is clear has up to this many bands of each score, with equally many labels.
_BANDS = 4
# The standard deviations of Pearson's statistic that chance exceeds in about one batch in 20.
_WEAK_EVIDENCE = 2


class _Cut(NamedTuple):
    statistic: float
    # The rows on one side.
    side: Array
    # The highest score of each band but the last.
    edges: Iterable[float] = ()


def divide(
    strata: Array, columns: Sequence[Array], labelled: Array, count: Array | None
) -> tuple[Array, list[Array], list[Array]]:
    """The strata after all cuts, the groups by which the labelling may still vary, and each score's bands."""
    size = int(strata.max()) + 1
    clear = _CLEAR + 2 * np.log(size * len(columns))
    # Most batches are one stratum, and indexing that with `slice(None)` copies nothing.
    parts: list[tuple[Array | slice, int]] = [(slice(None), 0)]
    if size > 1:
        parts = [(part, 0) for part in split_by(strata, size)]
    bands = np.zeros((len(columns), len(strata)), np.uint8)
    while parts:
        part, depth = parts.pop()
        has_label = labelled[part]
        if has_label.all() or not has_label.any():
            continue
        known, repeats = np.flatnonzero(has_label), None if count is None else count[part]
        values = [column[part] for column in columns]
        cuts = [
            _cut_of_scores(x, known, repeats)
            if x.dtype.kind == "f"
            else _cut_of_groups(x, known, repeats, clear)
            for x in values
        ]
        best = max(cuts, key=lambda cut: cut.statistic)
        if best.statistic >= clear and depth < _DEEPEST:
            rows = np.arange(len(strata)) if isinstance(part, slice) else part
            sides = rows.compress(best.side), rows.compress(~best.side)
            strata = strata.astype(np.min_scalar_type(size), copy=False)
            strata[sides[0]], size = size, size + 1
            parts += [(side, depth + 1) for side in sides]
            continue
        for band, each, cut in zip(bands, values, cuts, strict=True):
            band[part] = sum((each > edge).view(np.uint8) for edge in cut.edges)
    groups = [x for x in columns if x.dtype.kind != "f" and _may_differ_by(x, strata, labelled, count)]
    return strata, groups, [band for band in bands if band.any()]


def _may_differ_by(group: Array, strata: Array, labelled: Array, count: Array | None) -> bool:
    """Whether the labelled proportion seems to differ by the group, although no one cut was clear."""
    cells = crosstab([strata, group], np.flatnonzero(labelled), count)
    return not cells.passed_over().any() and cells.rates_differ(_WEAK_EVIDENCE)


def _cut_of_scores(values: Array, known: Array, count: Array | None) -> _Cut:
    # Between two labelled scores, the best cut is next to one of them.
    points = np.unique(values[known])
    rows, all_rows = _up_to(points, values, count)
    labels, all_labels = _up_to(points, values[known], None if count is None else count[known])
    statistics = _g_statistic(rows, labels, all_rows, all_labels)
    inclusive, place = np.unravel_index(statistics.argmax(), statistics.shape)
    side = values <= points[place] if inclusive else values < points[place]
    # A band is made a quarter larger than the least size, since its expected labels may fall short.
    bands = min(_BANDS, int(all_labels // (1.25 * FEWEST_IN_BAND)))
    edges = points[labels[1].searchsorted(np.arange(1, bands) * all_labels / bands)]
    return _Cut(statistics.max(), side, edges)


def _cut_of_groups(values: Array, known: Array, count: Array | None, clear: float) -> _Cut:
    rows = sum_by(values, count, 0)
    labels = count_labels(values, known, count, len(rows))
    rows = np.where(passed_over(np.zeros(len(rows), np.intp), rows, labels), 0, rows)
    all_rows, all_labels = rows.sum(), labels.sum()

    def statistics(n: Array, k: Array) -> Array:
        return np.where((k > 0) & (k < all_labels), _g_statistic(n, k, all_rows, all_labels), 0)

    in_order = statistics(rows.cumsum(), labels.cumsum())
    # Groups may have no order, so each is also tried against the rest. All that stand out alike go together.
    alone, is_high = statistics(rows, labels) - 2 * np.log(len(rows)), labels * all_rows > rows * all_labels
    together = (alone >= clear) & (is_high == is_high[alone.argmax()])
    if alone.max() > in_order.max() and labels[~together].any():
        return _Cut(alone.max(), together.take(values))
    return _Cut(in_order.max(), values <= in_order.argmax())


def _up_to(points: Array, values: Array, count: Array | None) -> tuple[Array, float]:
    """The rows below each point, and on a second line those at or below it. Then the number of all rows."""

    def of_half(half: int) -> Array:
        """Counts add up, so the even rows and the odd rows are sorted on a core each."""
        own = values[half::2]
        ordered = np.sort(own)
        places = np.array([ordered.searchsorted(points), ordered.searchsorted(points, "right")])
        return places if count is None else np.append(0, count[half::2][own.argsort()].cumsum())[places]

    found = np.add(*side_by_side(of_half, len(values)), dtype=np.float64)
    return found, len(values) if count is None else float(count.sum())


def _g_statistic(rows: Array, labels: Array, all_rows: float, all_labels: float) -> Array:
    """Twice the log likelihood ratio for these rows having another labelled proportion than the rest."""

    def entropy(n: Array | float, k: Array | float) -> Array:
        found: Array = entr(k) + entr(n - k) - entr(n)
        return found

    apart = entropy(rows, labels) + entropy(all_rows - rows, all_labels - labels)
    statistic: Array = 2 * (entropy(all_rows, all_labels) - apart)
    return statistic
