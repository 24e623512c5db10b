"""Cuts a numeric feature near its deciles, at round numbers."""

import sys
from decimal import Decimal
from itertools import count as count_from

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.core.precision import as_written, at_least, round_up

BINS = 10
# A cut may move this share of the rows from its decile, to reach a round number.
_LEEWAY = 0.01


def cut(values: Array, count: Array | None) -> tuple[list[float], Array]:
    """Rising edges, and each row's bin, which holds its lower edge. NaN gets the code after the last bin."""
    absent = np.isnan(values)
    if absent.all():
        return [0.0], np.zeros(len(values), np.uint8)
    edges = _edges(values[~absent], None if count is None else count[~absent])
    codes = np.zeros(len(values), np.uint8)
    for edge in edges[1:-1]:
        codes += at_least(values, edge)
    codes[absent] = len(edges) - 1
    return edges, codes


def _edges(values: Array, count: Array | None) -> list[float]:
    if count is None:
        ordered, up_to = np.sort(values), np.arange(1, len(values) + 1)
    else:
        order = values.argsort()
        ordered, up_to = values[order], count[order].cumsum()
    last_of_run = np.roll(starts_of_runs(ordered), -1)
    distinct, up_to = ordered[last_of_run], up_to[last_of_run]

    def value(place: int) -> float:
        return float(as_written(distinct[[place]])[0])

    least, most = value(0), value(-1)
    cuts = np.array([_roundest(value(below), value(above)) for below, above in _windows(up_to)])
    # Of cuts that part the same values, one is enough.
    inner = cuts[np.unique(distinct.searchsorted(round_up(cuts, distinct)), return_index=True)[1]].tolist()
    # A step beyond the last value, so that whole numbers get whole edges.
    room = max(most / 20 - least / 20, most - value(-2)) if len(distinct) > 1 else max(abs(most), 1)
    first = _roundest(max(least - room, -sys.float_info.max), least)
    return [first, *inner, _roundest(most, min(most + room, sys.float_info.max))]


def _windows(up_to: Array) -> list[tuple[int, int]]:
    """The places of two distinct values that each cut must part. `up_to` counts the rows up to each."""
    if len(up_to) <= BINS:
        return [(place, place + 1) for place in range(len(up_to) - 1)]
    deciles = np.arange(1, BINS) / BINS
    windows = set()
    for below, above in up_to.searchsorted(np.add.outer(deciles, [-_LEEWAY, _LEEWAY]) * up_to[-1]).tolist():
        # A value that fills the whole window gets a bin of its own.
        windows |= {(below, above)} if below < above else {(below - 1, below), (below, below + 1)}
    return sorted((below, above) for below, above in windows if below >= 0 and above < len(up_to))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    start = Decimal(repr(low)).as_integer_ratio()
    for exponent in count_from(Decimal(max(abs(low), abs(high))).adjusted() + 1, -1):
        numerator, denominator = start[0] * 10 ** max(-exponent, 0), start[1] * 10 ** max(exponent, 0)
        if low < (number := float(f"{numerator // denominator + 1}e{exponent}")) <= high:
            return number
        if float(f"1e{exponent}") <= (high - low) / 100:
            break
    return high
