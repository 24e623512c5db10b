"""Batches: summaries in memory. This makes one from rows, and adds up several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoreline.core.accumulators import ACCUMULATORS, Accumulator, Stored, accumulate, canonical
from scoreline.core.accumulators.counts import ROWS
from scoreline.core.progress import tracked
from scoreline.core.rows import Rows, Task
from scoreline.data.dataset import Dataset, in_slice_order
from scoreline.errors import InputError, listing, quote
from scoreline.schemas.base import MAX_COUNT
from scoreline.schemas.labels import in_label_order
from scoreline.schemas.options import MulticlassOptions, RowOptions
from scoreline.settings import Limits

SliceId = tuple[str, str | None]


@dataclass(frozen=True)
class Batch:
    """A summary in memory. `stored` writes and reads it."""

    task: Task
    labels: list[str | None]
    threshold: float | None
    mixed_thresholds: bool
    default_threshold: bool
    edges: list[float]
    top_k: int
    weighted: bool
    total: Stored
    slices: dict[SliceId, Stored]
    dropped: int = 0

    @property
    def kind(self) -> type[Accumulator]:
        return ACCUMULATORS[self.task]

    @property
    def n(self) -> int:
        return int(self.total.totals[ROWS])

    @property
    def classes(self) -> int:
        return len(self.labels) if self.kind.HAS_CLASSES else 1

    @property
    def has_predictions(self) -> bool:
        """False if some scores needed a default threshold and had none. The matrix then means nothing."""
        return self.threshold is not None or self.mixed_thresholds or not self.default_threshold

    @property
    def group_names(self) -> list[str]:
        return sorted({by for by, _ in self.slices})


class MismatchError(InputError):
    """Batches that cannot be added. `index` is that of the odd one, and `loc` the field that differs."""

    def __init__(self, index: int, field: str, message: str) -> None:
        super().__init__((field,), message, "summary_mismatch")
        self.index = index


def summarize(dataset: Dataset, request: RowOptions, limits: Limits) -> Batch:
    if (
        isinstance(request, MulticlassOptions)
        and request.unknown_predictions == "wrong"
        and not request.labels
    ):
        message = "Give `labels`: a batch that lacks a class would take predictions of it for unknown ones."
        raise InputError(("labels",), message, "missing")
    model, options = dataset.models[0], dataset.options
    if model.rows.cluster is not None:
        message = (
            "Summaries do not keep `cluster_id`, so their intervals would be too narrow. Score the rows."
        )
        raise InputError(("cluster_id",), message, "not_in_summaries")

    def stored(rows: Rows) -> Stored:
        return accumulate(canonical(rows), options).stored() if len(rows) else ACCUMULATORS[rows.task].empty()

    return Batch(
        dataset.task,
        dataset.labels,
        model.threshold,
        False,
        not model.rows.has_predictions or (model.threshold is not None and model.default_threshold),
        options.edges.tolist(),
        options.top_k,
        model.rows.weight is not None,
        stored(model.rows),
        {
            (by, value): stored(model.rows.take(index))
            for by in dataset.groups
            for value, index in tracked(dataset.slices(by), "slices", len(dataset.groups[by].present))
        },
        dataset.dropped,
    )


def merge(batches: Sequence[Batch], limits: Limits) -> Batch:
    # A batch without rows agrees with anything: a quiet hour knows neither its labels nor its columns.
    filled = {index: batch for index, batch in enumerate(batches) if batch.n}
    dropped = min(sum(batch.dropped for batch in batches), MAX_COUNT)
    if not filled:
        return replace(batches[0], dropped=dropped)
    first, total = next(iter(filled.values())), 0
    for index, batch in filled.items():
        _check_alike(first, batch, index)
        if (total := total + batch.n) > MAX_COUNT:
            raise MismatchError(
                index, "total", f"With this one there are over {MAX_COUNT} rows, too many to count."
            )
    labels = _merged_labels(filled)
    limits.check("max_classes", len(labels), ("summaries",))
    weighted = any(batch.weighted for batch in filled.values())
    parts: dict[SliceId | None, list[Stored]] = {}
    place = {label: index for index, label in enumerate(labels)}
    for batch in filled.values():
        moves = (
            None
            if not first.kind.HAS_CLASSES or batch.labels == labels
            else np.array([place[x] for x in batch.labels])
        )
        for key, stored in [(None, batch.total), *batch.slices.items()]:
            moved = stored if moves is None else first.kind.relabel(stored, moves, len(labels))
            parts.setdefault(key, []).append(moved)
    limits.check("max_slices", len(parts) - 1, ("summaries",))
    decided = all(batch.has_predictions for batch in filled.values())
    mixed = any(batch.mixed_thresholds or batch.threshold != first.threshold for batch in filled.values())
    values: dict[str, list[str | None]] = {by: [] for by in first.group_names}
    for by, value in filter(None, parts):
        values[by].append(value)
    order = [(by, value) for by, found in values.items() for value in in_slice_order(found)]
    return replace(
        first,
        labels=labels,
        threshold=first.threshold if decided and not mixed else None,
        mixed_thresholds=decided and mixed,
        default_threshold=any(batch.default_threshold for batch in filled.values()),
        weighted=weighted,
        dropped=dropped,
        total=first.kind.merge(parts[None], weighted),
        slices={key: first.kind.merge(parts[key], weighted) for key in order},
    )


def _check_alike(first: Batch, batch: Batch, index: int) -> None:
    def traits(of: Batch) -> dict[tuple[str, str], Sequence[Any]]:
        scored = bool(of.total.columns)
        return {
            ("labels", "`pos_label`"): [] if of.kind.HAS_CLASSES else of.labels[1:],
            ("total", "having `y_score`"): [scored],
            ("total", "having `confidence`"): [not scored and of.total.top_label is not None],
            ("bins", "`bins`"): of.edges,
            ("top_k", "`top_k`"): [of.top_k],
            ("slices", "the columns of `groups`"): of.group_names,
            ("labels", "the `labels` of the scores"): sorted(map(str, of.labels))
            if scored and of.kind.HAS_CLASSES
            else [],
        }

    for ((field, name), ours), theirs in zip(traits(batch).items(), traits(first).values(), strict=True):
        if ours != theirs:
            message = (
                f"The batches differ in {name}: {listing(ours, 12)} here, {listing(theirs, 12)} before. "
                "Summarise them all alike."
            )
            raise MismatchError(index, field, message)


def _merged_labels(batches: dict[int, Batch]) -> list[str | None]:
    first = next(iter(batches.values()))
    if all(batch.labels == first.labels for batch in batches.values()):
        return first.labels
    if first.kind.HAS_CLASSES:
        return [
            *in_label_order(
                {label for batch in batches.values() for label in batch.labels if label is not None}
            )
        ]
    negative = None
    for index, batch in batches.items():
        if negative is not None and batch.labels[0] not in (None, negative):
            message = (
                f"{quote(batch.labels[0])} is a third label, after {listing([negative, first.labels[1]])}."
            )
            raise MismatchError(index, "labels", message)
        negative = batch.labels[0] if negative is None else negative
    return [negative, first.labels[1]]
