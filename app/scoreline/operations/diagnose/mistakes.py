"""The model's errors by name: the largest confusions, and the mistakes with their lines and other columns."""

import heapq
import math
from dataclasses import replace
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, rank_rows, starts_of_runs, sum_by
from scoreline.core.precision import as_written
from scoreline.core.rows import Rows, unique_rows
from scoreline.data.columns import TRUTH, Labels
from scoreline.data.dataset import Dataset
from scoreline.errors import listing, quote
from scoreline.operations.diagnose.answer import ConfusedPair, Mistake
from scoreline.operations.search import ids_of, input_rows
from scoreline.render import words
from scoreline.render.document import Records


def list_confusions(dataset: Dataset, limit: int) -> list[ConfusedPair]:
    """The heaviest first. In every array of classes, the number of classes stands for none."""
    if TRUTH not in dataset.columns:
        return []
    rows, names = dataset.models[0].rows, [*dataset.labels, None]
    (rows,) = unique_rows([replace(rows, scores=None, confidence=None, row_cost=None, cluster=None)])
    none, weights = len(dataset.labels), rows.weigh(rows.repeats)
    if rows.target_type == "multilabel":
        owners, actual, predicted = _swapped_labels(rows)
        holders, labels = np.divmod(rows.sets.cells(rows.truth), none)
        support = sum_by(labels, weights[holders], none + 1)
    else:
        owners = _wrong_rows(rows)
        actual, predicted = rows.truth[owners].astype(np.intp), rows.predicted[owners].astype(np.intp)
        support = sum_by(rows.truth, weights, none + 1)
    places, examples = rank_rows([actual, predicted], len(owners))
    weight, count = (sum_by(places, each[owners], len(examples)) for each in (weights, rows.repeats))
    pairs: list[ConfusedPair] = []
    for place in np.argsort(-weight, kind="stable")[:limit]:
        true, given = actual[examples[place]], predicted[examples[place]]
        whole = weights.sum() - support[given] if true == none else support[true]
        n, share = int(count[place]), float(weight[place] / max(whole, weight[place]))
        message = _about_confusion(names[true], names[given], n, share, rows.target_type)
        pairs.append(
            {"actual": names[true], "predicted": names[given], "n": n, "share": share, "message": message}
        )
    return pairs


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


def _wrong_rows(rows: Rows) -> Array:
    """A row that was handed off to a person is no mistake."""
    return np.flatnonzero((rows.truth != rows.predicted) & (rows.predicted == rows.answers))


def _wrong_cells(rows: Rows, wrong: Array) -> tuple[Array, Array]:
    """The labels missed and those wrongly given, as rising indices into the flat matrix of the wrong rows."""
    actual, predicted = rows.sets.cells(rows.truth[wrong]), rows.sets.cells(rows.predicted[wrong])
    return np.setdiff1d(actual, predicted, True), np.setdiff1d(predicted, actual, True)


def _swapped_labels(rows: Rows) -> tuple[Array, Array, Array]:
    """Each label missed with each wrongly given in the same row: that row, and the two labels."""
    wrong = _wrong_rows(rows)
    (missed_in, missed), (given_in, given) = (
        _or_none(cells, len(wrong), rows.classes) for cells in _wrong_cells(rows, wrong)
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


def list_mistakes(dataset: Dataset, limit: int) -> list[Mistake]:
    model, names = dataset.models[0], [*dataset.labels, None]
    rows, surest = _surest_first(dataset, limit)
    scores, positions = as_written(surest).tolist(), input_rows(dataset, rows).tolist()
    ids, others, has_truth = ids_of(dataset, rows), _other_cells(dataset, rows), TRUTH in dataset.columns
    origin = next(iter(dataset.source.origins.values()), None)
    several_files = origin is not None and len({lines.table for lines in origin.lines}) > 1

    def answer(code: int) -> str | list[str] | None:
        if model.rows.target_type != "multilabel":
            return names[code] if has_truth else None
        return [names[label] or "" for label in model.rows.sets.cells(np.array([code]))]

    mistakes: list[Mistake] = []
    for index, (row, position) in enumerate(zip(rows.tolist(), positions, strict=True)):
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


def _surest_first(dataset: Dataset, limit: int) -> tuple[Array, Array]:
    """The wrong rows of which the model was surest, and their scores.

    Ties go by the classes and then by id, so that the order of the rows decides as little as it can.
    """
    rows = dataset.models[0].rows
    wrong, scores, confidence = _rate_mistakes(rows, dataset.models[0].threshold, limit)
    near = _near_the_top(confidence, limit)
    keys = np.array([rows.predicted[wrong[near]], rows.truth[wrong[near]], -confidence[near]])
    order = np.lexsort(keys)
    ties = np.cumsum((keys[:, order] != keys[:, np.roll(order, 1)]).any(0))
    first = near[order[ties <= ties[:limit].max(initial=0)]]
    if (ids := ids_of(dataset, wrong[first])) is not None:
        ranked = heapq.nsmallest(limit, zip(ties.tolist(), ids, first.tolist(), strict=False))
        first = np.array([place for _, _, place in ranked], np.intp)
    return wrong[first[:limit]], scores[first[:limit]]


def _near_the_top(confidence: Array, limit: int, slack: float = 0.0) -> Array:
    """The places of the `limit` highest, and of all that are within `slack` of the last of those."""
    if len(confidence) <= limit:
        return np.arange(len(confidence))
    return np.flatnonzero(confidence >= np.partition(confidence, -limit)[-limit] - slack)


def _rate_mistakes(rows: Rows, threshold: float | None, limit: int) -> tuple[Array, Array, Array]:
    """Wrong rows that include the `limit` surest, each with its score or NaN, and its confidence or -inf."""
    wrong = _wrong_rows(rows)
    if rows.scores is None or not len(wrong):
        return wrong, np.full(len(wrong), np.nan), np.full(len(wrong), -np.inf)
    if rows.target_type == "multiclass":
        answered = rows.predicted[wrong] < rows.classes
        scores = rows.scores[wrong, rows.predicted[wrong] * answered]
        return wrong, np.where(answered, scores, np.nan), np.where(answered, scores, -np.inf)
    lowest, highest = float(rows.scores.min()), float(rows.scores.max())
    # The score that leans neither way is a half for a probability, wherever the threshold is.
    undecided, scores = 0.5 if lowest >= 0 and highest <= 1 else threshold or 0.0, rows.scores[wrong]
    if scores.dtype != np.float64:
        # Rounding decides between 0.1 and 0.9, so those near the top are rated by their decimals.
        slack = 2 * float(np.finfo(scores.dtype).eps) * max(highest, -lowest, abs(undecided), 1.0)
        near = _near_the_top(_leaning(rows, wrong, scores, undecided)[1], limit, slack)
        distinct, places = np.unique(scores[near], return_inverse=True)
        wrong, scores = wrong[near], as_written(distinct)[places].reshape(len(near), *scores.shape[1:])
    return wrong, *_leaning(rows, wrong, scores, undecided)


def _leaning(rows: Rows, wrong: Array, scores: Array, undecided: float) -> tuple[Array, Array]:
    """Of each wrong row's `scores`, that of its most wrong label, and how far that leans the wrong way."""
    if rows.target_type == "binary":
        return scores, (scores.astype(np.float64) - undecided) * np.where(rows.predicted[wrong], 1, -1)
    missed, given = _wrong_cells(rows, wrong)
    owners, labels = np.divmod(np.concatenate([missed, given]), rows.classes)
    scores = scores[owners, labels]
    leaning = (scores.astype(np.float64) - undecided) * np.repeat([-1, 1], [len(missed), len(given)])
    order = np.lexsort((-leaning, owners))
    worst = order[starts_of_runs(owners[order])]
    return scores[worst], leaning[worst]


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
