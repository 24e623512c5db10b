"""One model's rows, and the unique rows that resampling works on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from scoreline.core.arrays import Array, as_words, rank_rows, sum_by
from scoreline.core.precision import at_least

Task = Literal["binary", "multiclass", "multilabel"]
TASKS: tuple[Task, ...] = ("binary", "multiclass", "multilabel")
_COLUMNS_AT_ONCE = 64


@dataclass(frozen=True)
class Rows:
    """Truth and one model's output. Every count and weight is above zero.

    `truth` and `predicted` hold a boolean per row (binary), a class index per row (multiclass, where
    the index `classes` means no usable prediction), or a boolean per row and class (multilabel).
    Rows with the same whole number in `cluster` are not independent of one another.
    """

    task: Task
    truth: Array
    predicted: Array
    scores: Array | None = None
    count: Array | None = None
    weight: Array | None = None
    classes: int = 1
    cluster: Array | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, index: Array) -> "Rows":
        def pick(column: Array | None) -> Array | None:
            return None if column is None else column.take(index, axis=0)

        return Rows(
            self.task,
            self.truth.take(index, axis=0),
            self.predicted.take(index, axis=0),
            pick(self.scores),
            pick(self.count),
            pick(self.weight),
            self.classes,
            pick(self.cluster),
        )

    def of_class(self, index: int) -> "Rows":
        """The binary problem of one class against the rest."""
        if self.task == "multiclass":
            truth, predicted = self.truth == index, self.predicted == index
        else:
            truth, predicted = self.truth[:, index], self.predicted[:, index]
        scores = None if self.scores is None else self.scores[:, index]
        return Rows("binary", truth, predicted, scores, self.count, self.weight, cluster=self.cluster)

    def cut_at(self, threshold: float) -> "Rows":
        return replace(self, predicted=at_least(self.given_scores, threshold))

    @property
    def given_scores(self) -> Array:
        """For work that is only asked of rows with scores."""
        if self.scores is None:
            raise LookupError("These rows have no scores")
        return self.scores

    @property
    def has_weights(self) -> bool:
        """Whether any row may count for other than 1."""
        return self.count is not None or self.weight is not None

    @property
    def layers(self) -> list[Array | None]:
        """Each row's weight, squared weight and count; or, without weights, its count alone."""
        if self.weight is None:
            return [self.count]
        return [self.repeats * self.weight, self.repeats * self.weight**2, self.repeats]

    @property
    def weights(self) -> Array | None:
        return self.count if self.weight is None else self.repeats * self.weight

    @property
    def repeats(self) -> Array:
        return np.ones(len(self), np.int64) if self.count is None else self.count

    def weigh(self, count: Array) -> Array:
        """The weight of these rows when each is taken `count` times."""
        return count if self.weight is None else count * self.weight


def unique_rows(models: Sequence[Rows]) -> list[Rows]:
    """Folds equal rows into one with a count, in an order that depends on their values alone.

    The models share their truth, counts, weights and clusters, and stay aligned.
    """
    first = models[0]
    ranks, examples = rank_rows(_columns(models), len(first))
    count = sum_by(ranks, first.count, len(examples)).astype(np.int64)
    return [replace(model.take(examples), count=count) for model in models]


def _columns(models: Sequence[Rows]) -> Iterator[Array]:
    outputs = [column for model in models for column in (model.scores, model.predicted)]
    for column in (models[0].truth, *outputs, models[0].weight, models[0].cluster):
        if column is None:
            continue
        if column.ndim == 1:
            yield column
        elif column.dtype == np.bool_:
            yield from np.packbits(column, axis=1).T
        else:
            # The first column of scores usually tells all rows apart. If not, many are sorted at once.
            yield column[:, 0]
            for start in range(1, column.shape[1], _COLUMNS_AT_ONCE):
                yield as_words(column[:, start : start + _COLUMNS_AT_ONCE])


def split_by(codes: Array, size: int) -> list[Array]:
    """The row numbers that hold each code, from one pass over the rows."""
    # NumPy sorts 16-bit keys by radix, in linear time.
    order = np.argsort(codes.astype(np.uint16) if size <= 2**16 else codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=size))[:-1])
