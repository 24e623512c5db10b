"""The binary task: each row is positive or negative."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator
from scoreline.core.metrics import metrics_of
from scoreline.data.columns import TRUTH, Columns, label_columns, names_in
from scoreline.data.dataset import Dataset
from scoreline.data.spellings import PLAIN_BINARY, lookalikes, spelt_as_in
from scoreline.errors import quote
from scoreline.schemas.reports import Notice, Result
from scoreline.schemas.requests import PrevalenceOption, ThresholdOption
from scoreline.tasks import warnings as warn
from scoreline.tasks.binary import document
from scoreline.tasks.binary.encoding import encode_binary
from scoreline.tasks.binary.extras import add_extras
from scoreline.tasks.binary.schemas import (
    AtPrevalence,
    BinaryOutput,
    BinaryReport,
    BinaryRequest,
    BinaryResult,
    BinaryScores,
    BinaryTruth,
)
from scoreline.tasks.measures import SliceStats, measure_parts
from scoreline.tasks.results import (
    Setup,
    as_amounts,
    baseline_result,
    binary_matrix,
    calibration_rows,
    curve_rows,
    result_of,
    widen_auc,
)
from scoreline.tasks.task import Example, Search, Task


class Binary(Task[BinaryTruth, BinaryReport]):
    name = target_type = "binary"
    truth, output, request, report = BinaryTruth, BinaryOutput, BinaryRequest, BinaryReport
    example = Example(
        {"y_true": [1, 1, 0, 0], "count": [90, 10, 15, 85]},
        {"y_score": [0.9, 0.4, 0.6, 0.1]},
        {"y_score": [0.7, 0.2, 0.8, 0.3]},
        {"metric": "recall", "min": 0.8},
    )
    merge_options = (PrevalenceOption,)
    decision_option = ThresholdOption
    search = Search(
        BinaryScores,
        metrics_of("binary", "matrix"),
        "youden_j",
        "Flag the rows that score {} or more",
        {"objective": "specificity", "constraints": [{"metric": "recall", "min": 0.95}]},
    )
    has_operating_point = True
    # Its two score columns may have any names, such as "no" and "yes" where the labels are 0 and 1.
    column_names_are_labels = False

    auc = "roc_auc"
    compared_metrics = ("accuracy", "roc_auc")
    diagnosed_metrics = ("recall", "specificity")
    gap_metrics = ("selection_rate", "roc_auc")
    estimated_metric = "recall"
    main_metrics = ("recall", "precision", "specificity", "roc_auc")
    slice_metrics = ("recall", "specificity", "precision", "roc_auc"), ("accuracy", "baseline_accuracy", "f1")

    encode = staticmethod(encode_binary)
    add_from_rows = staticmethod(add_extras)
    sentences = staticmethod(document.sentences)
    facts = staticmethod(document.facts)
    sections = staticmethod(document.sections)
    side_by_side = staticmethod(document.side_by_side)

    def prepare(self, request: BinaryTruth, columns: Columns) -> BinaryTruth:
        """Spells `pos_label` as `labels` does."""
        if not request.labels or not request.pos_label or request.normalize_labels is False:
            return request
        positive = spelt_as_in(request.pos_label, request.labels) or request.pos_label
        return request.model_copy(update={"pos_label": positive})

    def listed_labels(self, request: BinaryTruth) -> set[str]:
        return set(request.labels or ([] if request.pos_label is None else [request.pos_label]))

    def true_classes(self, columns: Columns, listed: set[str]) -> set[str]:
        """Two spellings in a binary truth can be two classes only if there is no other label."""
        classes = set(names_in(columns[TRUTH]))
        names = listed.union(*map(names_in, label_columns(columns).values()))
        alone = len(classes) == 2 and not names & PLAIN_BINARY and lookalikes(names) == [sorted(names)]
        return classes if alone else set()

    def results(self, parts: list[SliceStats], setup: Setup) -> list[BinaryResult]:
        negative, positive = setup.labels
        labels = [{"1": "0", "0": "1"}.get(positive or "") if negative is None else negative, positive]
        results: list[BinaryResult] = []
        for (part, found), (shifted, doubtful) in zip(
            self.measure(parts, setup), _at_prevalence(parts, setup), strict=True
        ):
            widen_auc(found.measures, part.auc_error)
            found.doubtful += doubtful
            baseline, warnings = baseline_result(found, part.weightings.n, labels)
            cells = as_amounts(np.array(part.weightings.by_weight.cells.in_order), part.weightings.weighted)
            results.append(
                {
                    **result_of(part, found, warnings + warn.about_direction(found.measures)),
                    "confusion_matrix": binary_matrix(cells, labels),
                    "baseline": baseline,
                    "at_prevalence": shifted,
                }
            )
        return results

    def complete(self, result: Result, whole: SliceStats, setup: Setup) -> Mapping[str, object]:
        counts = whole.weightings.by_weight
        result["warnings"] += _about_scores(counts)
        result["warnings"] += _about_positive_label(setup.labels, counts.total and not counts.cells.positives)
        return {
            **result,
            "pos_label": setup.names[-1],
            "threshold": setup.threshold,
            "shortest_threshold": setup.shortest_threshold,
            "curve": curve_rows(whole.weightings, setup.max_points),
            "calibration": calibration_rows(whole.sample, setup),
            "calibration_fit": None,
            "decision_curve": [],
        }

    def about_truth(self, dataset: Dataset) -> list[Notice]:
        return _about_positive_label(dataset.labels, not dataset.models[0].rows.truth.any())


def _at_prevalence(parts: list[SliceStats], setup: Setup) -> Iterator[tuple[AtPrevalence | None, list[str]]]:
    """Also the names of its doubtful intervals."""
    if setup.prevalence is None:
        yield from ((None, []) for _ in parts)
        return
    metrics = [metric for metric in setup.metrics if metric.needs == "matrix"]
    for found in measure_parts(metrics, parts, setup.confidence, setup.prevalence):
        # The prevalence is given here, not estimated.
        found.measures["intervals"].pop("prevalence", None)
        names = [f"at_prevalence.{name}" for name in found.doubtful if name != "prevalence"]
        yield {"prevalence": setup.prevalence, **found.measures}, names


def _about_scores(counts: BinaryAccumulator) -> list[Notice]:
    if counts.scored is None or not counts.total:
        return []
    scale = counts.ranking.scale
    found = {*scale.positive[:3].tolist(), *scale.negative[:3].tolist()}
    return warn.warning_if(
        "scores_look_like_labels",
        "The scores look like predicted labels, since they take at most two values. The ROC AUC then says "
        "little. Use the model's real scores, or give this column as `y_pred`.",
        found <= {0, 1} or found <= {-1, 1},
    )


def _about_positive_label(labels: Sequence[str | None], absent: object) -> list[Notice]:
    negative, positive = labels
    # Among 0/1 labels, a batch without a 1 is no sign of a slip.
    usual = positive == "1" and negative in (None, "0", "-1")
    return warn.warning_if(
        "pos_label_not_found",
        f"No row has the positive label {quote(positive)}. Check that it is spelt as in the data.",
        absent and not usual,
    )
