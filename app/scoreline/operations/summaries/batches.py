"""Batches: summaries in memory. This makes one from rows, and adds up several."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scoreline.core.accumulators import ACCUMULATORS, Accumulator, Stored, accumulate, canonical
from scoreline.core.accumulators.counts import ROWS
from scoreline.core.rows import Rows
from scoreline.data.columns import TRUTH
from scoreline.data.dataset import Dataset, in_slice_order
from scoreline.data.missing import Dropped
from scoreline.data.spellings import Spellings
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.progress import tracked
from scoreline.schemas.base import MAX_COUNT
from scoreline.schemas.columns import in_label_order
from scoreline.schemas.reports import Notice, without_repeats
from scoreline.schemas.requests import Truth
from scoreline.settings import Limits
from scoreline.tasks.registry import TASKS

SliceId = tuple[str, str | None]
# These warnings describe a batch as a whole, so those of its pieces must not be passed on.
_OF_THE_WHOLE = ("rows_dropped", "labels_merged", "lookalike_labels", "times_as_group")


@dataclass(frozen=True)
class Batch:
    """A summary in memory. `stored` writes and reads it."""

    task: str
    labels: list[str | None]
    threshold: float | None
    mixed_thresholds: bool
    default_threshold: bool
    edges: list[float]
    top_k: int
    weighted: bool
    total: Stored
    slices: dict[SliceId, Stored]
    dropped: Dropped
    # Of the labels, and of each group's values. They are not stored, and a merge finds them again.
    spellings: Mapping[Loc, Spellings] = field(default_factory=dict)
    # What the readers said of the files, such as which encoding they assumed.
    warnings: Sequence[Notice] = ()

    @property
    def kind(self) -> type[Accumulator]:
        return TASKS[self.task].accumulator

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

    def __init__(self, index: int, name: str, message: str) -> None:
        super().__init__((name,), message, "summary_mismatch")
        self.index = index


def summarize(dataset: Dataset, request: Truth) -> Batch:
    if request.no_answer_is_wrong and not getattr(request, "labels", None):
        message = "Give `labels`: a batch that lacks a class would take predictions of it for unknown ones."
        raise InputError(("labels",), message, "missing")
    model, rows = dataset.models[0], dataset.models[0].rows
    for name, column, harm in (
        ("row_cost", rows.row_cost, "they could not give the cost"),
        ("cluster_id", rows.cluster, "their intervals would be too narrow"),
        ("strata", rows.strata, "their intervals would be too wide"),
    ):
        if column is not None:
            message = f"Summaries do not keep `{name}`, so {harm}. Score the rows."
            raise InputError((name,), message, "not_in_summaries")

    def stored(part: Rows) -> Stored:
        return accumulate(canonical(part), dataset.options).stored()

    by_default = model.threshold is not None and getattr(request, "threshold", None) is None
    return Batch(
        task=dataset.task,
        labels=dataset.labels,
        threshold=model.threshold,
        mixed_thresholds=False,
        default_threshold=by_default or not rows.has_predictions,
        edges=dataset.options.edges.tolist(),
        top_k=dataset.options.top_k,
        weighted=rows.weight is not None,
        total=stored(rows) if len(rows) else ACCUMULATORS[rows.target_type].empty(),
        slices={
            (by, value): stored(rows.take(index))
            for by in dataset.groups
            for value, index in tracked(dataset.slices(by), "slices", len(dataset.groups[by].present))
        },
        dropped=dataset.dropped,
        spellings=dataset.spellings,
        warnings=[each for each in dataset.warnings if each["code"] not in _OF_THE_WHOLE],
    )


def with_spellings(batch: Batch, normalize: bool | None, distinct: frozenset[str]) -> Batch:
    """Gives a batch that was read from a summary its spellings. The `distinct` labels are never merged."""
    if not batch.n:
        return batch
    cells = batch.kind.cells_of(batch.total.matrix, batch.classes)
    actual, predicted = cells.positives[ROWS], cells.predicted_positives[ROWS]
    if not batch.kind.HAS_CLASSES:
        actual, predicted = (np.append(batch.n - rows, rows) for rows in (actual, predicted))
    # A label with no rows counts as one, so that it keeps its place among the spellings.
    counted = zip(batch.labels, np.maximum(actual + predicted, 1).tolist(), strict=True)
    rows = Counter({label: int(count) for label, count in counted if label is not None})
    true = frozenset(label for label, count in zip(batch.labels, actual, strict=True) if label and count)
    values = {by: Counter[str]() for by in batch.group_names}
    for (by, value), stored in batch.slices.items():
        if value is not None:
            values[by][value] = int(stored.totals[ROWS])
    spellings: dict[Loc, Spellings] = {
        ("groups", by): Spellings(each, normalize) for by, each in values.items()
    }
    spellings[TRUTH] = Spellings(rows, normalize, distinct, true, one_truth=False)
    return replace(batch, spellings=spellings)


def merge(batches: Sequence[Batch], limits: Limits) -> Batch:
    # A batch without rows agrees with anything: a quiet hour knows neither its labels nor its columns.
    filled = {index: batch for index, batch in enumerate(batches) if batch.n}
    dropped = Dropped()
    for batch in batches:
        dropped.update({key: min(rows, MAX_COUNT - dropped[key]) for key, rows in batch.dropped.items()})
    if not filled:
        return replace(batches[0], dropped=dropped)
    spellings: dict[Loc, Spellings] = {}
    for batch in filled.values():
        for loc, found in batch.spellings.items():
            spellings[loc] = spellings[loc] + found if loc in spellings else found
    renames = {loc: found.renames for loc, found in spellings.items()}
    filled = {index: _respelt(batch, renames.get(TRUTH, {}), index) for index, batch in filled.items()}
    first, total = next(iter(filled.values())), 0
    for index, batch in filled.items():
        _check_alike(first, batch, index)
        if (total := total + batch.n) > MAX_COUNT:
            message = f"With this one there are over {MAX_COUNT} rows, too many to count."
            raise MismatchError(index, "total", message)
    labels = _merged_labels(filled)
    limits.check("max_classes", len(labels), ("summaries",))
    totals, slices = _lined_up(filled.values(), labels, renames)
    limits.check("max_slices", sum(map(len, slices.values())), ("summaries",))
    weighted = any(batch.weighted for batch in filled.values())
    decided = all(batch.has_predictions for batch in filled.values())
    mixed = any(batch.mixed_thresholds or batch.threshold != first.threshold for batch in filled.values())
    return replace(
        first,
        labels=labels,
        threshold=first.threshold if decided and not mixed else None,
        mixed_thresholds=decided and mixed,
        default_threshold=any(batch.default_threshold for batch in filled.values()),
        weighted=weighted,
        dropped=dropped,
        spellings=spellings,
        warnings=without_repeats(each for batch in batches for each in batch.warnings),
        total=first.kind.merge(totals, weighted),
        slices={
            (by, value): first.kind.merge(slices[by][value], weighted)
            for by in sorted(slices)
            for value in in_slice_order(list(slices[by]))
        },
    )


def _respelt(batch: Batch, renames: Mapping[str, str], index: int) -> Batch:
    """The batch with its labels renamed. A label may then occur twice, until `_lined_up` joins the two."""
    if not renames:
        return batch
    labels = [label and renames.get(label, label) for label in batch.labels]
    if len(set(labels)) < len(labels) and not batch.kind.can_join_classes(batch.total):
        alike = [old for old, new in zip(batch.labels, labels, strict=True) if labels.count(new) > 1]
        message = (
            f"This summary counts {listing(alike)} apart, and only its rows can make them one label. "
            "Summarise the rows again with `normalize_labels`, or merge without it."
        )
        raise MismatchError(index, "labels", message)
    return replace(batch, labels=labels)


def _lined_up(
    batches: Iterable[Batch], labels: list[str | None], renames: Mapping[Loc, Mapping[str, str]]
) -> tuple[list[Stored], dict[str, dict[str | None, list[Stored]]]]:
    """Every total, and every slice by its group and value, with their classes in the order of `labels`."""
    totals: list[Stored] = []
    slices: dict[str, dict[str | None, list[Stored]]] = {}
    place = {label: index for index, label in enumerate(labels)}
    for batch in batches:
        parts = [batch.total, *batch.slices.values()]
        if batch.kind.HAS_CLASSES and batch.labels != labels:
            moves = np.array([place[label] for label in batch.labels], np.intp)
            parts = [batch.kind.relabel(part, moves, len(labels)) for part in parts]
        totals.append(parts[0])
        for (by, value), part in zip(batch.slices, parts[1:], strict=True):
            spelling = value and renames.get(("groups", by), {}).get(value, value)
            slices.setdefault(by, {}).setdefault(spelling, []).append(part)
    return totals, slices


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

    # The default threshold is 0 for two logits, and 0.5 for probabilities.
    if {each.threshold for each in (first, batch) if each.default_threshold} == {0, 0.5}:
        message = "Some batches hold probabilities and others logits. Give all the same kind of score."
        raise MismatchError(index, "threshold", message)
    for ((loc, name), ours), theirs in zip(traits(batch).items(), traits(first).values(), strict=True):
        if ours != theirs:
            message = (
                f"The batches differ in {name}: {listing(ours, 12)} here, {listing(theirs, 12)} before. "
                "Summarise them all alike."
            )
            raise MismatchError(index, loc, message)


def _merged_labels(batches: dict[int, Batch]) -> list[str | None]:
    first = next(iter(batches.values()))
    if all(batch.labels == first.labels for batch in batches.values()):
        return list(dict.fromkeys(first.labels))
    if first.kind.HAS_CLASSES:
        names = {label for batch in batches.values() for label in batch.labels if label is not None}
        return [*in_label_order(names)]
    negative = None
    for index, batch in batches.items():
        if negative is not None and batch.labels[0] not in (None, negative):
            message = (
                f"{quote(batch.labels[0])} is a third label, after {listing([negative, first.labels[1]])}."
            )
            raise MismatchError(index, "labels", message)
        negative = batch.labels[0] if negative is None else negative
    return [negative, first.labels[1]]
