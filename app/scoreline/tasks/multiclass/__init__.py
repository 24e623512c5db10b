"""The multiclass task: each row is of one class among several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scoreline.core.accumulators import MulticlassAccumulator
from scoreline.core.thresholds import HANDOFF_METRICS
from scoreline.data.columns import Columns as Columns
from scoreline.data.spellings import normal_form
from scoreline.errors import InputError, Loc, listing
from scoreline.schemas.reports import Notice, Result
from scoreline.tasks import warnings as warn
from scoreline.tasks.measures import SliceStats
from scoreline.tasks.multiclass import costs, document
from scoreline.tasks.multiclass.encoding import (
    are_rising_numbers,
    doubt_about_scale,
    encode_multiclass,
    with_one_hot_as_labels,
)
from scoreline.tasks.multiclass.schemas import (
    MulticlassColumns,
    MulticlassMatrix,
    MulticlassOutput,
    MulticlassReport,
    MulticlassRequest,
    MulticlassResult,
    MulticlassTruth,
    refuse_binary_costs,
)
from scoreline.tasks.results import (
    Setup,
    as_amounts,
    baseline_result,
    calibration_rows,
    class_results,
    result_of,
)
from scoreline.tasks.task import Example, Search, Task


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

    def results(self, parts: list[SliceStats], setup: Setup) -> list[MulticlassResult]:
        results: list[MulticlassResult] = []
        for part, found in self.measure(parts, setup):
            counts = part.weightings.by_weight
            baseline, warnings = baseline_result(found, part.weightings.n, setup.labels)
            # Accuracy counts no row that is handed off as right, so it is then no match for guessing.
            warnings = warnings if setup.threshold is None else []
            warnings += warn.about_direction(found.measures) + warn.about_classes_left_out(
                counts, setup.names
            )
            results.append(
                {
                    **result_of(part, found, warnings),
                    "confusion_matrix": _matrix(counts, setup.names, part.weightings.weighted),
                    "baseline": baseline,
                }
            )
        return results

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
