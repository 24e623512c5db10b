"""The model's errors by name: the largest confusions, and the mistakes with their lines and other columns."""

import heapq
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, rank_values, starts_of_runs, sum_by
from scoreline.core.precision import as_written
from scoreline.core.rows import Rows, unique_rows
from scoreline.data.columns import TRUTH, Labels
from scoreline.data.dataset import Dataset
from scoreline.errors import listing, quote
from scoreline.operations.diagnose.answer import ConfusedPair, Mistake
from scoreline.operations.search import ids_of, input_rows
from scoreline.render import words
from scoreline.render.document import Records


def largest_confusions(rows: Rows, limit: int) -> list[tuple[int, int, int, float]]:
    """The actual and predicted class, the rows, and their proportion of the class, heaviest first."""
    (rows,) = unique_rows([replace(rows, scores=None, confidence=None, row_cost=None, cluster=None)])
    none, weights = 2 if rows.target_type == "binary" else rows.classes, rows.weigh(rows.repeats)
    if rows.target_type == "multilabel":
        owners, actual, predicted = _swapped_labels(rows)
        holders, labels = np.divmod(rows.sets.cells(rows.truth), none)
        support = sum_by(labels, weights[holders], none + 1)
    else:
        owners = _wrong_rows(rows)
        actual, predicted = rows.truth[owners].astype(np.intp), rows.predicted[owners].astype(np.intp)
        support = sum_by(rows.truth, weights, none + 1)
    keys = actual * (none + 1) + predicted
    places, size = rank_values(keys)
    pairs = np.empty(size, np.intp)
    pairs[places] = keys
    weight, count = sum_by(places, weights[owners], size), sum_by(places, rows.repeats[owners], size)
    top = np.argsort(-weight, kind="stable")[:limit]
    actual, predicted = np.divmod(pairs[top], none + 1)
    whole = np.where(actual == none, weights.sum() - support[predicted], support[actual])
    columns = actual, predicted, count[top].astype(np.int64), weight[top] / np.maximum(whole, weight[top])
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _wrong_rows(rows: Rows) -> Array:
    """A row that was handed off to a person is no mistake."""
    return np.flatnonzero((rows.truth != rows.predicted) & (rows.predicted == rows.answers))


def _wrong_cells(rows: Rows) -> tuple[Array, Array]:
    """The labels missed and those wrongly given, as rising indices into the flat matrix."""
    actual, predicted = rows.sets.cells(rows.truth), rows.sets.cells(rows.predicted)
    return np.setdiff1d(actual, predicted, True), np.setdiff1d(predicted, actual, True)


def _swapped_labels(rows: Rows) -> tuple[Array, Array, Array]:
    """Each label missed with each wrongly given in the same row: that row, and the two labels."""
    wrong = _wrong_rows(rows)
    (missed_in, missed), (given_in, given) = (
        _or_none(cells, len(wrong), rows.classes) for cells in _wrong_cells(rows.take(wrong))
    )
    lengths = np.bincount(given_in)
    partners = lengths[missed_in]
    starts = (lengths.cumsum() - lengths)[missed_in] - (partners.cumsum() - partners)
    places = np.arange(partners.sum()) + starts.repeat(partners)
    return wrong[missed_in.repeat(partners)], missed.repeat(partners), given[places]


def _or_none(cells: Array, rows: int, labels: int) -> tuple[Array, Array]:
    """The row and the label of each cell, by row, with one entry of no label for a row that has no cell."""
    owners, found = np.divmod(cells, labels)
    empty = np.flatnonzero(np.bincount(owners, minlength=rows) == 0)
    places = owners.searchsorted(empty)
    return np.insert(owners, places, empty), np.insert(found, places, labels)


@dataclass(frozen=True)
class Mistakes:
    rows: Array
    # NaN where there is none.
    scores: Array
    # Higher is surer. It is -inf without a score.
    confidence: Array


def surest_mistakes(rows: Rows, threshold: float | None, limit: int) -> Mistakes:
    """The `limit` surest, and all that tie with the last of those, in the order of the rows."""
    wrong = _wrong_rows(rows)
    if rows.scores is None or not len(wrong):
        return Mistakes(wrong, np.full(len(wrong), np.nan), np.full(len(wrong), -np.inf))
    if rows.target_type == "multiclass":
        predicted = rows.predicted[wrong]
        answered = predicted < rows.classes
        scores = np.where(answered, rows.scores[wrong, predicted * answered], np.nan)
        return _surest(Mistakes(wrong, scores, np.where(answered, scores, -np.inf)), limit)
    undecided = _undecided(rows.scores, threshold)
    found = _rated(rows, wrong, rows.scores[wrong], undecided)
    if rows.scores.dtype != np.float64:
        # Rounding decides between 0.1 and 0.9, so those near the top are rated again by their decimals.
        largest = max(float(rows.scores.max()), -float(rows.scores.min()), abs(undecided), 1.0)
        near = _surest(found, limit, slack=2 * float(np.finfo(rows.scores.dtype).eps) * largest).rows
        distinct, places = np.unique(rows.scores[near], return_inverse=True)
        scores = as_written(distinct)[places].reshape(len(near), *rows.scores.shape[1:])
        found = _rated(rows, near, scores, undecided)
    return _surest(found, limit)


def _surest(found: Mistakes, limit: int, slack: float = 0.0) -> Mistakes:
    last = -min(limit, len(found.rows))
    kept = found.confidence >= np.partition(found.confidence, last)[last] - slack
    return Mistakes(found.rows[kept], found.scores[kept], found.confidence[kept])


def _rated(rows: Rows, wrong: Array, scores: Array, undecided: float) -> Mistakes:
    """`scores` are those of the wrong rows."""
    if rows.target_type == "binary":
        return Mistakes(wrong, scores, _confidence(scores, rows.predicted[wrong], undecided))
    return Mistakes(wrong, *_worst_labels(rows, wrong, scores, undecided))


def _undecided(scores: Array, threshold: float | None) -> float:
    """The score that leans neither way: for a probability a half, wherever the threshold is."""
    if scores.min() >= 0 and scores.max() <= 1:
        return 0.5
    return threshold or 0.0


def _confidence(scores: Array, flagged: Array, undecided: float) -> Array:
    leaning = scores.astype(np.float64) - undecided
    return np.where(flagged, leaning, -leaning)


def _worst_labels(rows: Rows, wrong: Array, matrix: Array, undecided: float) -> tuple[Array, Array]:
    """For each of these multilabel rows, the score and the confidence of its surest wrong label."""
    missed, given = _wrong_cells(
        Rows(rows.target_type, rows.truth[wrong], rows.predicted[wrong], sets=rows.sets)
    )
    owners, labels = np.divmod(np.concatenate([missed, given]), rows.classes)
    scores = matrix[owners, labels]
    confidence = _confidence(scores, np.arange(len(scores)) >= len(missed), undecided)
    order = np.lexsort((-confidence, owners))
    worst = order[starts_of_runs(owners[order])]
    return scores[worst], confidence[worst]


def list_confusions(dataset: Dataset, limit: int) -> list[ConfusedPair]:
    if TRUTH not in dataset.columns:
        return []
    rows, names = dataset.models[0].rows, [*dataset.labels, None]
    return [
        {
            "actual": names[actual],
            "predicted": names[predicted],
            "n": n,
            "share": share,
            "message": _about_confusion(names[actual], names[predicted], n, share, rows.target_type),
        }
        for actual, predicted, n, share in largest_confusions(rows, limit)
    ]


def _about_confusion(
    actual: str | None, predicted: str | None, n: int, share: float, target_type: str
) -> str:
    true, given = quote(actual), quote(predicted)
    size = f"in {words.counted(n, 'row')}, which is {words.percent(share)} of"
    if target_type != "multilabel":
        what = "gets no usable prediction" if predicted is None else f"is taken for {given}"
        return f"{'The negative class' if actual is None else true} {what} {size} that class."
    if actual is None:
        return f"{given} is wrongly added, with no label missed, {size} those without it."
    instead = "with no label in its place" if predicted is None else f"and {given} wrongly given"
    return f"{true} is missed, {instead}, {size} those that have it."


def list_mistakes(dataset: Dataset, limit: int) -> list[Mistake]:
    model, names = dataset.models[0], [*dataset.labels, None]
    found = surest_mistakes(model.rows, model.threshold, limit)
    order = _first(found, dataset, limit)
    rows, scores = found.rows[order], as_written(found.scores[order]).tolist()
    ids, others, has_truth = ids_of(dataset, rows), _other_cells(dataset, rows), TRUTH in dataset.columns
    origin = next(iter(dataset.source.origins.values()), None)
    several_files = origin is not None and len({lines.table for lines in origin.lines}) > 1

    def answer(code: int) -> str | list[str] | None:
        if model.rows.target_type != "multilabel":
            return names[code] if has_truth else None
        return [names[label] or "" for label in model.rows.sets.cells(np.array([code]))]

    mistakes: list[Mistake] = []
    for index, (row, position) in enumerate(
        zip(rows.tolist(), input_rows(dataset, rows).tolist(), strict=True)
    ):
        place = None if origin is None else origin.place(position)
        mistake: Mistake = {
            "row": position,
            # A data frame has no lines.
            "line": place.number if place and (place.source or place.unit == "line") else None,
            "file": place.source if place and several_files else None,
            "id": None if ids is None else ids[index],
            "actual": answer(int(model.rows.truth[row])),
            "predicted": answer(int(model.rows.predicted[row])),
            "score": None if math.isnan(scores[index]) else scores[index],
            "columns": {name: cells[index] for name, cells in others.items()},
            "message": "",
        }
        mistakes.append(mistake | {"message": _about_mistake(mistake, has_truth)})
    return mistakes


def _first(found: Mistakes, dataset: Dataset, limit: int) -> Array:
    """Ties go by the classes and then by id, so that the order of the rows decides as little as it can."""
    rows = dataset.models[0].rows
    keys = np.array([rows.predicted[found.rows], rows.truth[found.rows], -found.confidence])
    order = np.lexsort(keys)
    ties = np.cumsum((keys[:, order] != keys[:, np.roll(order, 1)]).any(0))
    order = order[ties <= ties[:limit].max(initial=0)]
    if (ids := ids_of(dataset, found.rows[order])) is None:
        return np.asarray(order[:limit])
    ranked = heapq.nsmallest(limit, zip(ties.tolist(), ids, order.tolist(), strict=False))
    return np.array([place for _, _, place in ranked], np.intp)


def _other_cells(dataset: Dataset, rows: Array) -> dict[str, list[str | None]]:
    """A table's other columns, or else the groups and features of a request that holds its own rows."""
    if dataset.source.others:
        from scoreline.readers.cells import texts_at

        return texts_at(dataset.source.others, input_rows(dataset, rows))
    return {
        str(loc[1]): [column.names[code] for code in column.codes[rows].tolist()]
        if isinstance(column, Labels)
        else [
            None if math.isnan(x) else words.exact(x) for x in as_written(np.asarray(column)[rows]).tolist()
        ]
        for loc, column in dataset.columns.items()
        if loc[0] in ("groups", "features")
    }


def _about_mistake(mistake: Mistake, has_truth: bool) -> str:
    def answer(labels: str | list[str] | None) -> str:
        if isinstance(labels, list):
            return listing(labels) if labels else "without a label"
        return "nothing usable" if labels is None else quote(labels)

    name = f"Row {mistake['row']}" + ("" if mistake["id"] is None else f" (id {quote(mistake['id'])})")
    if not has_truth:
        return f"{name} is wrong."
    score = "" if mistake["score"] is None else f", with a score of {mistake['score']:.6g}"
    return f"{name} is {answer(mistake['actual'])}, but was predicted {answer(mistake['predicted'])}{score}."


def all_mistakes(dataset: Dataset) -> Records:
    """Every mistake, whatever the request's `limit`, as a table to export."""
    dataset = dataset.only_labelled()
    mistakes: list[Any] = list_mistakes(dataset, len(dataset.models[0].rows))
    own = ["row", "line", "file", "id", "actual", "predicted", "score"]
    others = _other_cells(dataset, np.empty(0, np.intp))
    rows = [
        ["; ".join(cell) if isinstance(cell, list) else cell for cell in map(each.get, own)]
        + list(each["columns"].values())
        for each in mistakes
    ]
    return Records([*own, *(f"{name} (column)" if name in own else name for name in others)], rows)
