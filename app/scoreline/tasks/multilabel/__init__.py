"""The multilabel task: each row has any number of labels."""

from collections.abc import Mapping

import numpy as np

from scoreline.core.accumulators import MultilabelAccumulator
from scoreline.core.metrics import metrics_of
from scoreline.data.columns import Columns as Columns
from scoreline.render import breakdowns, prose, words
from scoreline.render.document import Section
from scoreline.schemas.reports import Notice, Result
from scoreline.schemas.requests import ReportOptions
from scoreline.tasks import warnings as warn
from scoreline.tasks.measures import SliceStats
from scoreline.tasks.multilabel.encoding import encode_multilabel
from scoreline.tasks.multilabel.schemas import (
    LabelThresholds,
    MultilabelBaseline,
    MultilabelOutput,
    MultilabelReport,
    MultilabelRequest,
    MultilabelResult,
    MultilabelScores,
    MultilabelTruth,
)
from scoreline.tasks.results import Setup, as_amounts, binary_matrix, class_results, result_of
from scoreline.tasks.task import Example, Search, Shared, SideBySide, Task


class Multilabel(Task[MultilabelTruth, MultilabelReport]):
    name = target_type = "multilabel"
    truth, output, request, report = MultilabelTruth, MultilabelOutput, MultilabelRequest, MultilabelReport
    example = Example(
        {
            "y_true": [["news"], ["news", "sport"], ["sport"]],
            "labels": ["news", "sport"],
            "count": [50, 10, 40],
        },
        {"y_score": [[0.9, 0.1], [0.4, 0.7], [0.2, 0.8]]},
        {"y_pred": [["news"], ["news"], []]},
        {"metric": "recall", "label": "sport", "min": 0.9},
    )
    decision_option = LabelThresholds
    search = Search(
        MultilabelScores,
        metrics_of("binary", "matrix"),
        "youden_j",
        "Give each label from its own threshold up: {}",
        {"objective": "f1"},
        per_label=True,
    )

    accuracy, auc = "subset_accuracy", "roc_auc_macro"
    compared_metrics = diagnosed_metrics = ("subset_accuracy",)
    main_metrics = ("recall_micro", "precision_micro", "f1_macro", "roc_auc_macro")
    slice_metrics = (
        ("f1_micro", "recall_micro", "precision_micro", auc),
        ("subset_accuracy", "baseline_subset_accuracy", "f1_macro"),
    )

    encode = staticmethod(encode_multilabel)

    def results(self, parts: list[SliceStats], setup: Setup) -> list[MultilabelResult]:
        results: list[MultilabelResult] = []
        for part, found in self.measure(parts, setup):
            counts, measures, test = part.weightings.by_weight, found.measures, found.baseline
            warnings = warn.about_direction(measures) + warn.about_classes_left_out(counts, setup.names)
            warnings += _about_rows_left_out(counts)
            baseline: MultilabelBaseline | None = None
            if test and counts.label_set_members is not None:
                members = zip(setup.names, counts.label_set_members[test[0]], strict=True)
                baseline = {"labels": [name for name, member in members if member], "p_value": test[1]}
                values = (
                    measures["metrics"][name] for name in ("subset_accuracy", "baseline_subset_accuracy")
                )
                warnings += warn.about_baseline(test[1], *values)
            cells = as_amounts(np.array(counts.pooled.cells.in_order), part.weightings.weighted)
            results.append(
                {
                    **result_of(part, found, warnings),
                    "confusion_matrix": binary_matrix(cells, ["0", "1"]),
                    "baseline": baseline,
                }
            )
        return results

    def complete(self, result: Result, whole: SliceStats, setup: Setup) -> Mapping[str, object]:
        return {
            **result,
            "labels": setup.names,
            "threshold": setup.threshold,
            "shortest_threshold": setup.shortest_threshold,
            "thresholds": setup.thresholds,
            "classes": class_results(whole, setup),
        }

    def sentences(self, report: MultilabelReport, options: ReportOptions) -> list[str]:
        if report["confusion_matrix"] is None:
            return prose.ranking(report, "roc_auc_macro")
        commonest_set = report["baseline"]["labels"] if report["baseline"] else []
        guess = words.listed([words.quoted(label) for label in commonest_set]) or "no label"
        return [
            *prose.catches(report["confusion_matrix"], "labels that apply", "labels that do not apply"),
            *prose.against_guessing(report, "subset_accuracy", guess, options),
            *prose.weakest(report["classes"]),
        ]

    def facts(self, report: MultilabelReport) -> list[str]:
        return [words.counted(len(report["classes"]), "label")]

    def sections(self, report: MultilabelReport, options: ReportOptions, shared: Shared) -> list[Section]:
        return [shared.metrics, breakdowns.by_class(report["classes"], "label"), *shared.slices]

    def side_by_side(self, reports: Mapping[str, MultilabelReport]) -> SideBySide:
        return SideBySide(prose.of_matrices(reports))


def _about_rows_left_out(counts: MultilabelAccumulator) -> list[Notice]:
    return warn.warning_if(
        "rows_left_out",
        "Some rows have no true label. The row average of recall leaves them out, and so do the other row "
        "averages if no label was predicted either. If those rows were never labelled, remove them.",
        (counts.outcomes.keys[:, 0] + counts.outcomes.keys[:, 2] == 0).any(),
    )
