"""The model's errors by name: the largest confusions, and the mistakes with their lines and other columns."""

import heapq
import math
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.diagnosis.mistakes import Mistakes, largest_confusions, surest_mistakes
from scoreline.core.precision import as_written
from scoreline.data.columns import TRUTH, Labels
from scoreline.data.dataset import Dataset
from scoreline.errors import listing, quote
from scoreline.operations.diagnose.schemas import ConfusedPair, Mistake
from scoreline.operations.search import ids_of, input_rows
from scoreline.render import words
from scoreline.render.document import Records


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
