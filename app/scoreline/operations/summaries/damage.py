"""Refusing a damaged summary. Checks run on many of its parts at once, and name the first that fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array
from scoreline.errors import InputError, Loc

# Far above the rounding in any sum, and above that of stores that keep 15 digits.
_SLACK = 1e-8


def damaged(problem: str) -> str:
    return f"This summary is damaged: {problem}. Give it as it was returned, or summarise the rows again."


def require(holds: bool | np.bool_, loc: Loc, problem: str) -> None:
    if not holds:
        raise InputError(loc, damaged(problem), "summary_invalid")


@dataclass(frozen=True)
class Places:
    """Where in the summary each entry along the first axis of an array came from."""

    of: Callable[[int], Loc]

    def require(self, holds: Array, problem: str) -> None:
        if not holds.all():
            require(False, self.of(int(np.argwhere(~holds)[0, 0])), problem)

    def inside(self, field: str) -> "Places":
        return Places(lambda index: (*self.of(index), field))

    def chosen(self, indices: Sequence[int]) -> "Places":
        return Places(lambda index: self.of(indices[index]))

    def repeated(self, lengths: Sequence[int]) -> "Places":
        """For tables of these lengths, laid end to end."""
        return Places(lambda index: self.of(int(np.cumsum(lengths).searchsorted(index, "right"))))

    def listed(self, field: str, lengths: Sequence[int]) -> "Places":
        """For the elements of each one's list `field`, of these lengths, laid end to end."""

        def of(index: int) -> Loc:
            owner = int(np.cumsum(lengths).searchsorted(index, "right"))
            return (*self.of(owner), field, index - sum(lengths[:owner]))

        return Places(of)


def agree(found: Array, expected: Array, scale: Array) -> Array:
    close: Array = np.abs(found - expected) <= _SLACK * np.abs(scale)
    return close


def at_most(part: Array, whole: Array) -> Array:
    within: Array = (part >= 0) & (part <= whole * (1 + _SLACK))
    return within


def whole(values: Array) -> Array:
    is_whole: Array = values == np.floor(values)
    return is_whole
