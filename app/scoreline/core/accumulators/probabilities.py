"""Sums over scores in [0, 1]: losses, and calibration bins. The last axis is (negatives, positives).

The same sums are made in three ways, each the fastest for its input: from one long ranking (`sum_losses` and
`calibrate`), from many short ones (`sum_few`), and from an unsorted matrix (`sum_columns`).
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from scoreline.core.accumulators.rankings import Ranking, Steps
from scoreline.core.arrays import Array, cached_property, cells_in, dot, row_blocks, side_by_side, sum_by
from scoreline.core.precision import round_down

# Up to this many distinct scores, `sum_few` costs a lone ranking at most 30 microseconds more, and saves each
# ranking of a stack about 90.
FEW_SCORES = 400
# Comparing with every edge beats a binary search up to this many edges, from this many values.
_FEW_EDGES, _MANY_VALUES = 32, 4096
# The sums that each side of each column gets. Resamples need only the first three.
_LOG, _SQUARED, _IMPOSSIBLE, _LOG_SQUARES, _SQUARED_SQUARES = range(5)


@dataclass(frozen=True)
class Losses:
    log: Array
    squared: Array
    # Weight whose true class was given probability 0, kept apart so that the other sums stay finite.
    impossible: Array

    def scaled(self, factors: Array) -> "Losses":
        return Losses(self.log * factors, self.squared * factors, self.impossible * factors)


@dataclass(frozen=True)
class LossSquares:
    """What the variance of a loss needs. Summaries do not keep it, so there it comes from their bins."""

    # The sums of weight times the square of each loss, and of weight times the loss over the same scores.
    log: Array
    squared: Array
    losses: Losses
    # The largest -ln min(p, 1 - p) among the scores strictly between 0 and 1, or 0. It has no last axis.
    largest: Array


@dataclass(frozen=True)
class Calibration:
    """Per bin, the weight and the sum of the scores."""

    weights: Array
    score: Array


@dataclass(frozen=True)
class ProbabilitySums:
    """Of one column of scores, or of a stack. Resamples have only the losses."""

    losses: Losses
    squares: LossSquares | None = None
    calibration: Calibration | None = None

    def take(self, members: int | Array) -> "ProbabilitySums":
        axis = self.losses.log.ndim - 2
        taken: ProbabilitySums = _field_by_field(lambda arrays: arrays[0].take(members, axis), [self])
        return taken


def _field_by_field(combine: Callable[[Sequence[Array]], Array], parts: Sequence[Any]) -> Any:
    """Combines the arrays that lie at the same place in each of these nested dataclasses."""
    if isinstance(parts[0], np.ndarray | np.generic):
        return combine(parts)
    if parts[0] is None:
        return None
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*(_field_by_field(combine, field) for field in fields))


def sum_losses(ranking: Ranking) -> tuple[Losses, LossSquares | None]:
    """Resamples get no squares, because their variance is measured and needs no formula."""
    negatives, positives = ranking.negatives, ranking.positives
    negative = ranking.scale.negative.astype(np.float64, copy=False)
    positive = ranking.scale.positive.astype(np.float64, copy=False)
    # Scores are sorted and distinct, so only the end of each side can be an impossible one.
    below_one, above_zero = negative.searchsorted(1.0), positive.searchsorted(0.0, "right")
    log, squared, impossible, log_squares, squared_squares = np.zeros((5, *negatives.shape[:-1], 2))
    terms = (
        (log, log_squares, 0, negatives[..., :below_one], np.log1p(-negative[:below_one])),
        (log, log_squares, 1, positives[..., above_zero:], np.log(positive[above_zero:])),
        (squared, squared_squares, 0, negatives, np.square(negative)),
        (squared, squared_squares, 1, positives, np.square(1 - positive)),
    )
    for sums, squares, side, weights, values in terms:
        sums[..., side] = abs(dot(weights, values))
        if weights.ndim == 1:
            squares[side] = dot(weights, np.square(values, out=values))
    if below_one < len(negative):
        impossible[..., 0] = negatives[..., -1]
    if above_zero:
        impossible[..., 1] = positives[..., 0]
    losses = Losses(log, squared, impossible)
    if negatives.ndim > 1:
        return losses, None
    largest = np.array(max(_largest_loss(negative), _largest_loss(positive)))
    return losses, LossSquares(log_squares, squared_squares, losses, largest)


def _largest_loss(rising: Array) -> float:
    inside = [score for score in (*rising[:2].tolist(), *rising[-2:].tolist()) if 0 < score < 1]
    return -math.log(min(min(inside), 1 - max(inside))) if inside else 0.0


def calibrate(ranking: Ranking, edges: Array) -> Calibration:
    """The first bin is closed; the others leave out their lower edge."""
    weights, score = np.zeros((2, len(edges) - 1, 2))
    edges = round_down(edges, ranking.scale.positive)
    sides = (ranking.scale.negative, ranking.negatives), (ranking.scale.positive, ranking.positives)
    for side, (scores, side_weights) in enumerate(sides):
        bounds = scores.searchsorted(edges, "right")
        bounds[0] = 0
        (filled,) = (bounds[:-1] < bounds[1:]).nonzero()
        starts = bounds.take(filled)
        weights[filled, side] = np.add.reduceat(side_weights, starts)
        score[filled, side] = np.add.reduceat(side_weights * scores, starts)
    return Calibration(weights, score)


@np.errstate(divide="ignore")
def sum_few(rankings: Sequence[Ranking], edges: Array) -> ProbabilitySums:
    """The sums of a stack. Each member is summed score by score, so no bit of it depends on the others."""
    sides = [side for ranking in rankings for side in (ranking.scale.negative, ranking.scale.positive)]
    own_type = np.concatenate(sides)
    scores = own_type.astype(np.float64, copy=False)
    weights = np.concatenate([side for r in rankings for side in (r.negatives, r.positives)])
    owners = np.arange(len(sides)).repeat([len(side) for side in sides])
    members, positive = np.divmod(owners, 2)

    def total(codes: Array, values: Array, *shape: int) -> Array:
        size = len(sides) * (shape[0] if shape else 1)
        return np.bincount(codes, values, size).reshape(len(rankings), *shape, 2)

    if_positive, if_negative = -np.log(scores), -np.log1p(-scores)
    log, squared = np.where(positive, if_positive, if_negative), np.square(positive - scores)
    impossible = np.isinf(log)
    log[impossible] = 0
    terms = log, squared, impossible, np.square(log), np.square(squared)
    *losses, log_squares, squared_squares = (total(owners, weights * term) for term in terms)

    worse, largest = np.maximum(if_positive, if_negative), np.zeros(len(rankings))
    worse[np.isinf(worse)] = 0
    np.maximum.at(largest, members, worse)

    bins = len(edges) - 1
    codes = 2 * (members * bins + round_down(edges[1:], own_type).searchsorted(own_type)) + positive
    return ProbabilitySums(
        Losses(*losses),
        LossSquares(log_squares, squared_squares, Losses(*losses), largest),
        Calibration(total(codes, weights, bins), total(codes, weights * scores, bins)),
    )


def sum_columns(
    scores: Array, positives: Array, weights: Array | None, edges: Array, usable: Array
) -> ProbabilitySums:
    """A stack of all columns. Those that are not `usable` leave [0, 1], and their sums mean nothing."""
    weights = np.ones(len(scores)) if weights is None else weights.astype(np.float64, copy=False)
    if not usable.all():
        scores = np.where(usable, scores, 0)
    sides = _of_negatives(scores, positives, weights), _of_positives(scores, positives, weights)
    sums = np.stack(sides, axis=-1)
    losses = Losses(sums[_LOG], sums[_SQUARED], sums[_IMPOSSIBLE])
    if weights.ndim > 1:
        return ProbabilitySums(losses)
    squares = LossSquares(sums[_LOG_SQUARES], sums[_SQUARED_SQUARES], losses, _largest_losses(scores))
    return ProbabilitySums(losses, squares, _calibrate_columns(scores, positives, weights, edges))


def _of_negatives(scores: Array, positives: Array, weights: Array) -> Array:
    sums = np.zeros((5, *weights.shape[:-1], scores.shape[1]))
    for rows in row_blocks(scores):
        block, weight = scores[rows].astype(np.float64), weights[..., rows]
        # A negative scored 0 loses nothing, so zeros take cells out of the sums.
        block.ravel()[cells_in(rows, positives, scores.shape[1])] = 0
        squared = np.square(block)
        if block.max() == 1:
            impossible = block == 1
            sums[_IMPOSSIBLE] += weight @ impossible
            block[impossible] = 0
        log = np.log1p(np.negative(block, out=block), out=block)
        sums[_LOG] -= weight @ log
        sums[_SQUARED] += weight @ squared
        if weights.ndim == 1:
            sums[_LOG_SQUARES] += weight @ np.square(log, out=log)
            sums[_SQUARED_SQUARES] += weight @ np.square(squared, out=squared)
    return sums


def _of_positives(scores: Array, positives: Array, weights: Array) -> Array:
    rows, columns = np.divmod(positives, scores.shape[1])
    own, weight = scores.take(positives).astype(np.float64), weights.take(rows, axis=-1)
    impossible = own == 0
    log, squared = -np.log(np.where(impossible, 1, own)), np.square(1 - own)
    terms = log, squared, impossible, np.square(log), np.square(squared)
    return np.array([sum_by(columns, weight * term, scores.shape[1]) for term in terms])


def _largest_losses(scores: Array) -> Array:
    low, high = np.ones(scores.shape[1]), np.zeros(scores.shape[1])
    for rows in row_blocks(scores):
        # NumPy is slow along a short last axis.
        block = scores[rows] if scores.shape[1] > 32 else np.asfortranarray(scores[rows])
        low = np.minimum(low, (block if block.min() > 0 else np.where(block > 0, block, 1)).min(axis=0))
        high = np.maximum(high, (block if block.max() < 1 else np.where(block < 1, block, 0)).max(axis=0))
    largest: Array = np.abs(np.log(np.minimum(low, 1 - high)))
    return largest


def _calibrate_columns(scores: Array, positives: Array, weights: Array, edges: Array) -> Calibration:
    columns, upper = scores.shape[1], round_down(edges[1:], scores)
    sums = np.zeros((2, columns, len(upper), 2))

    def add(cells: Array, side: int) -> None:
        # Only plain division by one number is vectorised; `divmod` is not.
        rows = cells // columns
        column = cells - rows * columns
        values, weight = scores.take(cells), weights.take(rows)
        codes = 2 * (column * len(upper) + count_lower(upper, values)) + side
        np.add.at(sums[0].ravel(), codes, weight)
        np.add.at(sums[1].ravel(), codes, weight * values)

    add(positives, 1)
    for rows in row_blocks(scores):
        # With many classes nearly all negatives lie in the first bin, which products sum far faster.
        block, positive = scores[rows], cells_in(rows, positives, columns)
        first = block <= upper[0]
        others = ~first
        first.ravel()[positive] = others.ravel()[positive] = False
        inside = first.astype(np.float64)
        sums[0, :, 0, 0] += weights[rows] @ inside
        sums[1, :, 0, 0] += weights[rows] @ np.multiply(inside, block, out=inside)
        add(np.flatnonzero(others) + rows.start * columns, 0)
    return Calibration(sums[0], sums[1])


def count_lower(edges: Array, values: Array) -> Array:
    """How many of the rising edges are lower than each value."""
    if len(edges) > _FEW_EDGES or len(values) < _MANY_VALUES:
        return edges.searchsorted(values)
    lower: Array = (edges[:, None] < values).sum(0, dtype=np.uint8)
    return lower


def _steps_only() -> NoReturn:
    raise LookupError("These scores are kept as steps only")


@dataclass(frozen=True)
class Scored:
    """What one column of scores adds to an accumulator, or a stack of columns on a leading axis."""

    steps: Steps
    summed: ProbabilitySums | None = None
    # Gives the whole ranking, which may cost a sort. A stack has none.
    rank: Callable[[], Ranking] = _steps_only
    # The calibration edges of a short column whose sums are put off, because a whole stack of such columns is
    # summed in the time of one.
    put_off: Array | None = None

    @staticmethod
    def of(ranking: Ranking, edges: Array | None = None) -> "Scored":
        """Given the `edges` of calibration bins, it has the sums over probabilities too."""
        if edges is None or not ranking.scale.holds_probabilities:
            return Scored(ranking, rank=lambda: ranking)
        if ranking.positives.ndim > 1:
            return Scored(ranking, ProbabilitySums(*sum_losses(ranking)), lambda: ranking)
        scores = len(ranking.positives) + len(ranking.negatives)
        if scores <= FEW_SCORES:
            return Scored(ranking, rank=lambda: ranking, put_off=edges)
        # The ranking keeps its AUC, and the steps behind it, for the metrics that follow.
        _, sums = side_by_side(
            lambda: ranking.auc,
            lambda: ProbabilitySums(*sum_losses(ranking), calibrate(ranking, edges)),
            scores,
        )
        return Scored(ranking, sums, lambda: ranking)

    @property
    def has_sums(self) -> bool:
        return self.summed is not None or self.put_off is not None

    @cached_property
    def sums(self) -> ProbabilitySums | None:
        """None unless the scores are probabilities."""
        return self.summed if self.put_off is None else sum_few([self.ranking], self.put_off).take(0)

    @cached_property
    def ranking(self) -> Ranking:
        return self.rank()

    @property
    def shape(self) -> Hashable:
        """Columns stack when they agree in this. Padding would make a sum depend on its neighbours."""
        return self.steps.size, self.summed is None, self.put_off is None

    @staticmethod
    def stack(members: Sequence["Scored"]) -> "Scored":
        steps = Steps.stack([member.steps for member in members])
        if (edges := members[0].put_off) is not None:
            return Scored(steps, sum_few([member.ranking for member in members], edges))
        sums = [member.summed for member in members if member.summed]
        return Scored(steps, _field_by_field(np.array, sums) if sums else None)


def group_equal(keys: Iterable[Hashable]) -> list[Array]:
    """The indices that hold each key."""
    groups: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return [np.array(indices) for indices in groups.values()]
