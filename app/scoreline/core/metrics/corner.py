"""The corner of a ROC curve that lies left of a limit on the false positives."""

from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import TINY, Array, dot
from scoreline.core.tallies.steps import Steps

# A vectorised sum keeps every bit when a multiple of this many leading zeros is left out. So a member of a
# stack gets the area that it would get alone.
_ALIGNMENT = 256


class Corner(NamedTuple):
    """Only the highest steps begin left of the limit. The arrays by step start at `first`."""

    # In the negatives' weight.
    limit: Array
    first: int
    # A tie rises along a slope, which the limit may cut. This is the share of it that lies left.
    inside: Array
    # How far the step's positives reach to the limit, on average.
    widths: Array
    # In the positives' weight times the negatives'.
    area: Array


def corner_of(steps: Steps, max_fpr: float) -> Corner:
    if (Corner, max_fpr) not in steps.memo:
        steps.memo[Corner, max_fpr] = _corner(steps, max_fpr * steps.actual_negatives)
    corner: Corner = steps.memo[Corner, max_fpr]
    return corner


def first_step_under(steps: Steps, limit: Array) -> int:
    """No step before this one begins left of the limit, in any member of a stack."""
    if steps.size <= _ALIGNMENT:
        return 0
    beyond = steps.step_fp_before[..., _ALIGNMENT::_ALIGNMENT] >= limit[..., None]
    return _ALIGNMENT * int(np.count_nonzero(beyond.all(axis=tuple(range(beyond.ndim - 1)))))


def _corner(steps: Steps, limit: Array) -> Corner:
    first = first_step_under(steps, limit)
    begin, end = steps.step_fp_before[..., first:], steps.step_fp[..., first:]
    room = np.maximum(limit[..., None] - begin, 0)
    if steps.may_tie:
        span = end - begin
        inside = np.minimum(room / (span + TINY), 1)
        widths = np.maximum(room - span, 0) + span * inside * inside / 2
    else:
        inside, widths = np.sign(room), room
    return Corner(limit, first, inside, widths, dot(steps.positives[..., first:], widths))
