"""Sums over scores in [0, 1], for the losses and the calibration bins.

All sums lie in one table. Its first axis runs over the five sums of `Losses` and the two of `Calibration`.
Then come any resamples, any members of a stack, the calibration bins, and (negatives, positives).
Only a loss's sum over all bins is read.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.accumulators.rankings import Ranking, Steps
from scoreline.core.arrays import Array, add_by, cached_property, cells_in, row_blocks, side_by_side
from scoreline.core.precision import round_down

# Where each kind of term lies in a table. Resamples get only the losses, without their squares.
LOSSES, LOSS_SUMS, CALIBRATION = slice(0, 3), slice(0, 5), slice(5, 7)


class Losses(NamedTuple):
    log: Array
    squared: Array
    # Weight whose true class was given probability 0, kept apart so that the other sums stay finite.
    impossible: Array
    # The sums of weight times the square of each loss, which its variance needs.
    log_squares: Any = None
    squared_squares: Any = None


class Calibration(NamedTuple):
    """Per bin, the weight and the sum of the scores."""

    weights: Array
    score: Array


def _terms(scores: Array, side: int) -> Iterator[tuple[int, Array]]:
    """What a unit of weight adds to each of the `Losses`, by its place. Later terms reuse the arrays."""
    log = np.log(scores) if side else np.log1p(negated := -scores, out=negated)
    if np.count_nonzero(impossible := np.isinf(log)):
        log[impossible] = 0
        yield 2, impossible
    yield 0, np.abs(log, out=log)
    yield 1, (squared := np.square(1 - scores if side else scores))
    yield 3, np.square(log, out=log)
    yield 4, np.square(squared, out=squared)


def _terms_of(table: Array, scores: Array, side: int) -> Iterator[tuple[int, Array]]:
    """Only those terms that the table has room for."""
    return takewhile(lambda term: term[0] < len(table), _terms(scores, side))


def _bins_of(scores: Array, upper: Array) -> Array:
    # With few bins, comparing with every edge is several times faster than a binary search.
    return (
        (upper[:, None] < scores).sum(0, dtype=np.uint8) if len(upper) <= 32 else upper.searchsorted(scores)
    )


def empty_table(resamples: tuple[int, ...], *shape: int) -> Array:
    return np.zeros(((LOSSES if resamples else CALIBRATION).stop, *resamples, *shape, 2))


def _joined(arrays: Sequence[Array]) -> Array:
    joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)
    return joined.astype(np.float64, copy=False)


@np.errstate(divide="ignore")
def sum_rankings(rankings: Sequence[Ranking], edges: Array) -> Array:
    """The table of a stack. Each bin is summed on its own, so no bit of a member depends on the others.

    The first bin is closed; the others leave out their lower edge.
    """
    upper = round_down(edges[1:], rankings[0].scale.positive)
    table = empty_table(rankings[0].positives.shape[:-1], len(rankings) * len(upper))

    def add(side: int) -> None:
        own = [each.scale.positive if side else each.scale.negative for each in rankings]
        weights = _joined([each.positives if side else each.negatives for each in rankings])
        scores, sums = _joined(own), table[..., side]
        if weights.ndim > 1:
            # Resamples are of one ranking and need no bins, and a product is faster.
            for place, term in _terms_of(table, scores, side):
                sums[place, :, 0] = np.vecdot(weights, term)
            return
        bounds = [0]
        for each in own:
            bounds += [bounds[-1] + end for end in each.searchsorted(upper, "right").tolist()]
        filled = [index for index in range(len(bounds) - 1) if bounds[index] < bounds[index + 1]]
        starts, found = np.array([bounds[index] for index in filled], np.intp), np.zeros((7, len(filled)))
        all_ones = not np.count_nonzero(weights != 1)
        for place, term in chain(_terms(scores, side), [(6, scores)]):
            np.add.reduceat(term if all_ones else weights * term, starts, dtype=np.float64, out=found[place])
        np.add.reduceat(weights, starts, out=found[5])
        sums[:, filled] = found

    side_by_side(add, len(rankings[0].scale.negative) + len(rankings[0].scale.positive))
    return table.reshape(*table.shape[:-2], len(rankings), len(upper), 2)


@np.errstate(divide="ignore")
def sum_columns(scores: Array, positives: Array, weights: Array | None, edges: Array) -> Array:
    """The same for the columns of an unsorted matrix. `positives` are indices into the flat matrix."""
    weights = np.ones(len(scores)) if weights is None else weights.astype(np.float64, copy=False)
    columns, upper = scores.shape[1], round_down(edges[1:], scores)
    table = empty_table(weights.shape[:-1], columns, len(upper))

    def add_cells(cells: Array, side: int) -> None:
        """Adds positives to every sum, or negatives to the calibration bins alone."""
        # Only plain division by one number is vectorised; `divmod` is not.
        rows, values = cells // columns, scores.take(cells)
        codes = 2 * ((cells - rows * columns) * len(upper) + _bins_of(values, upper)) + side
        weight, values = weights.take(rows, axis=-1), values.astype(np.float64)
        for place, term in _terms_of(table, values, 1) if side else ():
            add_by(table[place], codes, weight * term)
        for sums, amounts in zip(table[CALIBRATION], (weight, weight * values), strict=False):
            add_by(sums, codes, amounts)

    add_cells(positives, 1)
    first_bin = table[..., 0, 0]
    for rows in row_blocks(scores):
        block, positive = scores[rows].astype(np.float64), cells_in(rows, positives, columns)
        # A negative scored 0 loses nothing, so zeros take the positives out of the sums.
        block.ravel()[positive] = 0
        for place, term in _terms_of(table, block, 0):
            first_bin[place] += weights[..., rows] @ term
        if weights.ndim == 1:
            # With many classes nearly all negatives lie in the first bin, which products sum far faster.
            higher = block > upper[0]
            low = (~higher).astype(np.float64)
            low.ravel()[positive] = 0
            first_bin[CALIBRATION] += weights[rows] @ low, weights[rows] @ np.multiply(low, block, out=block)
            add_cells(np.flatnonzero(higher) + rows.start * columns, 0)
    return table


@dataclass
class Scored:
    """What a column of scores, or a stack of columns, adds to an accumulator. Its parts are lazy."""

    find_steps: Callable[[], Steps]
    # None unless the scores are probabilities.
    find_table: Callable[[], Array] | None = None
    # A summary's scores are binned, but it keeps the losses and calibration of the scores themselves.
    exact: Array | None = None

    @staticmethod
    def of(ranking: Ranking, edges: Array, exact: Array | None = None) -> "Scored":
        if not ranking.scale.holds_probabilities:
            return Scored(lambda: ranking)
        return Scored(lambda: ranking, lambda: sum_rankings([ranking], edges)[..., 0, :, :], exact)

    @staticmethod
    def stack(members: Sequence["Scored"], edges: Array) -> "Scored":
        """Of columns that have one `shape`."""
        rankings = [member.ranking for member in members]
        exact = [member.exact for member in members if member.exact is not None]
        return Scored(
            lambda: Steps.stack(rankings),
            members[0].find_table and (lambda: sum_rankings(rankings, edges)),
            np.stack(exact, axis=1) if exact else None,
        )

    @property
    def shape(self) -> Hashable:
        """Columns stack when they agree in this. Padding would make a sum depend on its neighbours."""
        return self.steps.size, self.find_table is None

    @cached_property
    def steps(self) -> Steps:
        return self.find_steps()

    @property
    def ranking(self) -> Ranking:
        if not isinstance(self.steps, Ranking):
            raise LookupError("These scores are kept as steps only")
        return self.steps

    @cached_property
    def table(self) -> Array:
        if self.find_table is None:
            raise LookupError("These scores are not probabilities")
        return self.find_table()

    @property
    def best_table(self) -> Array:
        return self.table if self.exact is None else self.exact

    @property
    def calibration(self) -> Calibration | None:
        sums = self.best_table[CALIBRATION] if self.find_table else ()
        return Calibration(*sums) if len(sums) else None
