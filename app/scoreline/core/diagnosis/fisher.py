"""Fisher's exact test on many tables at once, in logarithms, so that the strongest evidence still ranks."""

import numpy as np

from scoreline.core.arrays import Array, row_blocks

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
    first side's share is not the higher one, and may be 0 where it would be above `below`.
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
