"""The multiclass task: each row is of one class among several."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from scoreline.core.accumulators import MulticlassAccumulator
from scoreline.core.arrays import Array, highest_scoring
from scoreline.core.rows import Rows
from scoreline.core.thresholds import HANDOFF_METRICS
from scoreline.data.columns import TRUTH, Columns, Labels, names_in
from scoreline.data.encoding import (
    Encoded,
    Thresholds,
    check_widths,
    confidence_of,
    found_labels,
    label_indices,
    labels_by_place,
    score_columns,
)
from scoreline.data.spellings import normal_form
from scoreline.errors import InputError, Loc, listing
from scoreline.schemas.columns import are_whole_numbers
from scoreline.schemas.reports import Notice, Result
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.measures import Measured, SliceStats
from scoreline.tasks.multiclass import costs, document
from scoreline.tasks.multiclass.costs import handed_off
from scoreline.tasks.multiclass.schemas import (
    MulticlassColumns,
    MulticlassMatrix,
    MulticlassOptions,
    MulticlassOutput,
    MulticlassReport,
    MulticlassRequest,
    MulticlassResult,
    MulticlassTruth,
    refuse_binary_costs,
)
from scoreline.tasks.results import Setup, as_amounts, baseline_of, calibration_rows, class_results, result_of
from scoreline.tasks.task import Example, Search, Task


def encode_multiclass(
    request: MulticlassOptions, columns: Columns, thresholds: Thresholds, limits: Limits
) -> Encoded:
    truth, matrices = columns.labels(*TRUTH), score_columns(columns, thresholds)
    assert truth is not None
    lenient = request.unknown_predictions == "wrong"
    labels = request.labels or _numbered_classes(truth, matrices)
    if labels is None:
        labels = found_labels({TRUTH: truth} if lenient else labels_by_place(columns, thresholds), limits)
    check_widths(matrices, len(labels), minimum=2)
    if request.ordinal and not request.labels and not are_rising_numbers(labels):
        message = (
            "`ordinal` needs `labels`, from lowest to highest. Only whole numbers have an order of their own."
        )
        raise InputError(("labels",), message, "missing")
    if "top_k" in request.model_fields_set and labels and request.top_k > max(len(labels), 2):
        raise InputError(("top_k",), f"There are only {len(labels)} classes. Ask for no more guesses.")
    actual, rows = label_indices(truth, labels, TRUTH), list[tuple[Rows, float | None]]()
    for model, min_confidence in thresholds.items():
        scores, answers = columns.numbers(*model, "y_score"), columns.labels(*model, "y_pred")
        scores = None if scores is None else scores.reshape(len(truth), len(labels))
        if answers is None:
            predicted = highest_scoring(scores) if scores is not None and len(scores) else actual
        elif lenient:
            predicted = answers.recode(labels, missing=len(labels))
        else:
            advice = 'To count such answers as misses, set `unknown_predictions` to "wrong".'
            if None in answers.present:
                message = f"There is no prediction. `missing` can drop such rows. {advice}"
                raise InputError((*model, "y_pred", answers.first_of([None])[0]), message, "label_type")
            predicted = label_indices(answers, labels, (*model, "y_pred"), advice)
        confidence = confidence_of(columns, model)
        own = Rows("multiclass", actual, predicted, scores, classes=len(labels), confidence=confidence)
        rows.append(
            (own if min_confidence is None else handed_off(own, min_confidence, model), min_confidence)
        )
    return list(labels), rows


def _numbered_classes(truth: Labels, matrices: dict[Loc, Array]) -> list[str] | None:
    """The column numbers, where scores come without `labels`."""
    scores = next(iter(matrices.values()), None)
    if scores is None:
        return None
    numbers = [str(column) for column in range(scores.shape[1])]
    if scores.shape[1] > 1 and not set(names_in(truth)) <= set(numbers):
        message = (
            "Give `labels`, the class of each score column in order. It can be left out only when "
            f"`y_true` holds numbers from 0 to {len(numbers) - 1}, and it holds {listing(names_in(truth))}."
        )
        raise InputError(("labels",), message, "missing")
    if truth.from_strings and numbers != sorted(numbers):
        message = (
            "Give `labels`, the class of each score column in order. The labels in `y_true` are text, which "
            'scikit-learn sorts as "0", "1", "10", "2", so the columns may be in either order.'
        )
        raise InputError(("labels",), message, "missing")
    return numbers


def with_one_hot_as_labels(request: MulticlassTruth, columns: Columns) -> MulticlassTruth:
    """Turns a multiclass truth with a 0/1 column for each class into labels, which the request gains."""
    flags = columns.numbers(*TRUTH)
    if flags is None:
        return request
    labels = request.labels or [str(number) for number in range(flags.shape[1])]
    if len(labels) != flags.shape[1]:
        message = f"Each row has {flags.shape[1]} values for {len(labels)} labels. Give one for each."
        raise InputError(TRUTH, message, "length_mismatch")
    columns[TRUTH] = Labels([*labels], flags.argmax(axis=1))
    return request.model_copy(update={"labels": labels})


def are_rising_numbers(labels: Sequence[str | None]) -> bool:
    names = [label for label in labels if label is not None]
    return are_whole_numbers(names) and names == sorted(names, key=int)


def doubt_about_scale(labels: Sequence[str | None]) -> str | None:
    names = [label for label in labels if label is not None]
    if are_rising_numbers(names):
        steps = {int(higher) - int(lower) for lower, higher in pairwise(names)}
        if len(steps) > 1:
            return f"The labels {listing(names)} count as one step apart. List any absent ones in `labels`."
    elif names == sorted(names):
        return f"The scale is taken to be {listing(names)}. If not, summarise with `labels`."
    return None


class Multiclass(Task[MulticlassTruth, MulticlassReport]):
    name = target_type = "multiclass"
    truth, output, request, report = MulticlassTruth, MulticlassOutput, MulticlassRequest, MulticlassReport
    example = Example(
        {"y_true": ["cat", "dog", "fox"], "labels": ["cat", "dog", "fox"], "count": [60, 50, 10]},
        {"y_score": [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.5, 0.4]]},
        {"y_pred": ["cat", "cat", "dog"]},
        {"metric": "accuracy", "margin": 0.01},
    )
    merge_options = (costs.CostOptions,)
    decision_option = costs.MinConfidence
    search = Search(
        MulticlassColumns,
        HANDOFF_METRICS,
        "coverage",
        "Hand off the rows whose confidence is under {}",
        {"constraints": [{"metric": "selective_accuracy", "min": 0.95}]},
        plotted=("coverage", "selective_accuracy"),
    )

    auc = "roc_auc_macro"
    main_metrics = ("balanced_accuracy", "f1_macro", "roc_auc_macro")
    slice_metrics = ("accuracy", "baseline_accuracy", "f1_macro", auc), ("balanced_accuracy", "mcc")

    prepare = staticmethod(with_one_hot_as_labels)
    encode = staticmethod(encode_multiclass)
    with_costs = staticmethod(costs.with_costs)
    sentences = staticmethod(document.sentences)
    facts = staticmethod(document.facts)
    sections = staticmethod(document.sections)
    side_by_side = staticmethod(document.side_by_side)

    def can_tune(self, request: MulticlassTruth, columns: Columns, model: Loc) -> bool:
        """Only a cost for it shows that rows can be handed off."""
        confident = (*model, "y_score") in columns or (*model, "confidence") in columns
        return confident and request.cost_handoff is not None

    def result(self, part: SliceStats, found: Measured, setup: Setup) -> MulticlassResult:
        counts = part.sample.counts
        # Accuracy counts no row that is handed off as right, so it is then no match for guessing.
        warnings = warn.about_baseline(part, found) if setup.threshold is None else []
        warnings += warn.about_direction(found) + warn.about_classes_left_out(counts, setup.names)
        return {
            **result_of(part, found, warnings),
            "confusion_matrix": _matrix(counts, setup.names, part.weightings.weighted),
            "baseline": baseline_of(part, found, setup.labels),
        }

    def complete(self, result: Result, whole: SliceStats, setup: Setup) -> Mapping[str, object]:
        calibration = calibration_rows(whole.sample, setup)
        return {
            **result,
            "min_confidence": setup.threshold,
            "classes": class_results(whole, setup),
            "calibration": calibration,
        }

    def about_labels(self, request: Any, labels: Sequence[str | None]) -> list[Notice]:
        """An `ordinal` scale that the caller did not list may have gaps, or be in alphabetical order."""
        doubt = doubt_about_scale(labels) if request.ordinal and not self.listed_labels(request) else None
        return warn.warning_if("check_label_order", doubt or "", doubt)

    def check_merge(self, request: Any, labels: Mapping[int, Sequence[str | None]]) -> None:
        """A merge sorts labels that differ between summaries, and only numbers survive that as a scale."""
        refuse_binary_costs(request)
        if not request.ordinal or all(map(are_rising_numbers, labels.values())):
            return
        first, spell = next(iter(labels.values())), str if request.normalize_labels is False else normal_form
        for index, own in labels.items():
            if [*map(spell, filter(None, own))] != [*map(spell, filter(None, first))]:
                message = (
                    f"`ordinal` needs one scale: {listing(own)} here, {listing(first)} before. "
                    "Summarise them all with the same `labels`."
                )
                raise InputError(("summaries", index, "labels"), message, "summary_mismatch")


def _matrix(counts: MulticlassAccumulator, labels: list[str], weighted: bool) -> MulticlassMatrix:
    matrix = np.zeros((counts.size, counts.size + 1))
    matrix[tuple(counts.pairs.keys.T)] = counts.pairs.weights
    unassigned = matrix[:, counts.size]
    return {
        "labels": labels,
        "matrix": as_amounts(matrix[:, :-1], weighted),
        "unassigned": as_amounts(unassigned, weighted),
    }
