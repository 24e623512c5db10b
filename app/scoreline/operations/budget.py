"""What a request would cost, counted before any of it is spent."""

from collections.abc import Iterable

import numpy as np

from scoreline.core.progress import reserve
from scoreline.core.rows import Rows, unique_rows
from scoreline.data.dataset import Dataset
from scoreline.errors import Loc
from scoreline.settings import Limits

# A unit is one unique row in one resample, some tens of nanoseconds. These are fixed costs in that unit.
_PER_RESULT = 30_000
_PER_RANKING = 10_000
_PER_CLASS = 200
_PER_RESAMPLED_CLASS = 20
_PER_SORTED_ROW = 10
# Numbers in the answer for one set of metrics with their intervals, and for one curve point.
_VALUES_PER_RESULT = 100
_VALUES_PER_POINT = 8
# Measured bytes of a number in an answer: in a row of a table, among metrics with intervals, in a matrix.
_BYTES_IN_ROW, _BYTES_IN_RESULT, _BYTES_IN_MATRIX = 110, 220, 16
_ADVICE = "Ask for fewer resamples, slices, models or curve points."


class Budget:
    """Adds up a request's work and the size of its answer, and refuses it when either passes its limit."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._work = self._values = 0

    def spend(self, work: int, loc: Loc) -> None:
        self._work += work
        self._limits.check("max_work", self._work, loc, _ADVICE)

    def answer(self, values: int, loc: Loc, bytes_each: int = _BYTES_IN_ROW) -> None:
        self._values += values
        self._limits.check("max_answer_values", self._values, loc, _ADVICE)
        reserve(bytes_each * values)

    def results(self, count: int, classes: int, scored: bool, square: bool, loc: Loc) -> None:
        """That many sets of metrics, each with a matrix of classes by classes if `square`."""
        self.answer(count * _VALUES_PER_RESULT, loc, _BYTES_IN_RESULT)
        if square:
            self.answer(count * classes**2, loc, _BYTES_IN_MATRIX)
        self.spend(count * (_PER_RESULT + classes * (_PER_RANKING if scored else _PER_CLASS)), loc)

    def curves(self, classes: int, points: int) -> None:
        self.answer(classes * (_VALUES_PER_RESULT + _VALUES_PER_POINT * points), ("max_points",))

    def resamples(self, models: list[Rows], resamples: int, parts: Iterable[int], passes: int = 1) -> None:
        """Resampling parts of these rows, of the given sizes, with `passes` tallies for each draw."""
        rows, sizes = models[0], np.fromiter(parts, np.int64)
        scored = any(model.scores is not None for model in models)
        # Each class of multiclass scores is ranked alone, pooled and pairwise.
        width = (
            3 * rows.classes
            if scored and rows.classes > 1
            else rows.classes
            if rows.task == "multilabel"
            else 1
        )

        def work(unique: int) -> int:
            each = np.minimum(sizes, unique) * width + _PER_RESAMPLED_CLASS * rows.classes
            return resamples * passes * int(each.sum())

        needed = work(len(rows))
        if self._work + needed > self._limits.max_work:
            # Equal rows are resampled as one unique row; finding them is only worth it here.
            needed = work(len(unique_rows(models)[0]))
        self.spend(needed, ("bootstrap",))

    def findings(self, models: list[Rows], resamples: int, parts: list[int], passes: int) -> None:
        """A test or a check on each of these parts of the rows."""
        scored = any(model.scores is not None for model in models)
        self.results(len(parts) * passes, models[0].classes, scored, False, ())
        self.spend(_PER_SORTED_ROW * passes * sum(parts) * (models[0].classes if scored else 1), ())
        if resamples:
            self.resamples(models, resamples, parts, passes)

    def report(self, dataset: Dataset, rows: Rows, points: int, resamples: int) -> None:
        scored, square = rows.scores is not None, rows.task == "multiclass"
        self.results(1, rows.classes, scored, square, ("y_true",))
        self.curves(rows.classes, min(points, len(rows) + 1) * scored)
        for by, column in dataset.groups.items():
            self.results(len(column.present), rows.classes, scored, square, ("groups", by))
            self.spend(_PER_SORTED_ROW * len(rows) * (rows.classes if scored else 1), ("groups", by))
        if resamples:
            # Every class's metrics are held for every resample.
            self._limits.check("max_cells", resamples * rows.classes * 20, ("bootstrap",), _ADVICE)
            parts = [len(rows), *(size for by in dataset.groups for size in slice_sizes(dataset, by))]
            self.resamples([rows], resamples, parts)


def slice_sizes(dataset: Dataset, by: str) -> list[int]:
    return [size for size in np.bincount(dataset.groups[by].codes).tolist() if size]
