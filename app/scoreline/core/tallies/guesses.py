"""What each row of multiclass scores says on its own."""

from collections.abc import Callable

import numpy as np

from scoreline.core.arrays import Array, row_blocks
from scoreline.core.caching import cached_property
from scoreline.core.rows import Rows
from scoreline.core.tallies.ranking import SortedScores


class Guesses:
    def __init__(self, rows: Rows, top_k: int) -> None:
        self._rows, self._scores, self._top_k = rows, rows.given_scores, top_k
        self._own = np.take_along_axis(self._scores, rows.truth[:, None], axis=1)

    @property
    def own(self) -> Array:
        """The score of each row's true class."""
        return self._own.ravel().astype(np.float64)

    @cached_property
    def squared_errors(self) -> Array:
        """Each row's Brier score."""

        def of(rows: slice) -> Array:
            errors = self._scores[rows].astype(np.float64)
            errors[np.arange(len(errors)), self._rows.truth[rows]] -= 1
            squared: Array = np.einsum("ij,ij->i", errors, errors)
            return squared

        return self._by_block(of)

    @cached_property
    def in_top_k(self) -> Array:
        """Of tied scores, the earlier column comes first."""

        def of(rows: slice) -> Array:
            scores, own = self._scores[rows], self._own[rows]
            ahead, tied = scores > own, scores == own
            if np.count_nonzero(tied) > len(own):
                ahead |= tied & (np.arange(self._rows.classes) < self._rows.truth[rows, None])
            inside: Array = np.einsum("ij->i", ahead, dtype=np.int32) < self._top_k
            return inside

        return self._by_block(of)

    @cached_property
    def highest(self) -> SortedScores:
        """Each row's highest score, against whether its class is the true one."""
        top = self._scores.argmax(axis=1)
        highest = np.take_along_axis(self._scores, top[:, None], axis=1).ravel()
        return SortedScores(top == self._rows.truth, highest, self._rows.has_weights)

    @cached_property
    def are_probabilities(self) -> bool:
        if self._scores.min() < 0 or self._scores.max() > 1:
            return False
        # Rounding errors add up like a random walk over the classes.
        slack = min(max(0.01, 0.005 * self._rows.classes**0.5), 0.1) + 1e-9
        sums = self._by_block(lambda rows: np.einsum("ij->i", self._scores[rows], dtype=np.float64))
        return bool((np.abs(sums - 1) <= slack).all())

    def _by_block(self, compute: Callable[[slice], Array]) -> Array:
        return np.concatenate([compute(rows) for rows in row_blocks(self._scores)])
