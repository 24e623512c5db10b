"""The model's errors by name: the largest confusions, and the most confident mistakes."""

import heapq
import math

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.diagnosis.mistakes import Mistakes, largest_confusions, surest_mistakes
from scoreline.core.precision import as_written
from scoreline.data.dataset import Dataset
from scoreline.operations.diagnose.schemas import ConfusedPair, Mistake
from scoreline.operations.diagnose.sentences import about_confusion, about_mistake


def list_confusions(dataset: Dataset, limit: int) -> list[ConfusedPair]:
    found, names = largest_confusions(dataset.models[0].rows, limit), [*dataset.labels, None]
    pairs: list[ConfusedPair] = [
        {
            "actual": names[actual],
            "predicted": names[predicted],
            "n": int(n),
            "share": float(share),
            "message": "",
        }
        for actual, predicted, n, share in zip(
            found.actual, found.predicted, found.rows, found.share, strict=True
        )
    ]
    return [
        pair | {"message": about_confusion(pair, dataset.models[0].rows.target_type == "multilabel")}
        for pair in pairs
    ]


def list_mistakes(dataset: Dataset, limit: int) -> list[Mistake]:
    model, ids, names = dataset.models[0], dataset.columns.labels("id"), [*dataset.labels, None]
    found = surest_mistakes(model.rows, model.threshold, limit)
    places = _first(found, dataset, limit)

    def answer(code: int) -> str | list[str] | None:
        if dataset.models[0].rows.target_type != "multilabel":
            return names[code]
        return [names[label] or "" for label in model.rows.sets.cells(np.array([code]))]

    mistakes: list[Mistake] = [
        {
            "row": row if dataset.input_rows is None else int(dataset.input_rows[row]),
            "id": None if ids is None else ids.names[ids.codes[row]],
            "actual": answer(int(model.rows.truth[row])),
            "predicted": answer(int(model.rows.predicted[row])),
            "score": None if math.isnan(score) else score,
            "message": "",
        }
        for row, score in zip(
            found.rows[places].tolist(), as_written(found.scores[places]).tolist(), strict=True
        )
    ]
    return [mistake | {"message": about_mistake(mistake)} for mistake in mistakes]


def _first(found: Mistakes, dataset: Dataset, limit: int) -> Array:
    """Ties go by the classes and then by id, so that the order of the rows decides as little as it can."""
    rows, ids = dataset.models[0].rows, dataset.columns.labels("id")
    keys = np.array([rows.predicted[found.rows], rows.truth[found.rows], -found.confidence])
    order = np.lexsort(keys)
    if ids is None or not len(order):
        return order[:limit]
    changes = np.flatnonzero((keys[:, order[1:]] != keys[:, order[:-1]]).any(0)) + 1
    chosen: list[int] = []
    for tied in np.split(order, changes[: limit + 1]):
        names = map(ids.names.__getitem__, ids.codes[found.rows[tied]].tolist())
        chosen += [place for _, place in heapq.nsmallest(limit - len(chosen), zip(names, tied, strict=True))]
    return np.array(chosen, np.intp)
