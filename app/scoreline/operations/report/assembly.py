"""Tallies to a report, whether they come from rows or from merged summaries."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from scoreline.core.inference.sample import count_clusters
from scoreline.core.metrics import metrics_of
from scoreline.core.rows import Task
from scoreline.errors import InputError
from scoreline.operations import warnings as warn
from scoreline.operations.report.measures import (
    Confidence,
    Measured,
    SliceStats,
    measure_classes,
    measure_parts,
)
from scoreline.operations.report.tables import (
    as_amounts,
    binary_matrix,
    calibration_rows,
    curve_rows,
    multiclass_matrix,
)
from scoreline.schemas.reports import (
    AtPrevalence,
    Baseline,
    BinaryResult,
    ClassResult,
    Measures,
    MulticlassResult,
    MultilabelBaseline,
    MultilabelResult,
    Notice,
    Report,
    Result,
    SliceKey,
)

T = TypeVar("T")

FEWER_VALUES = "Ask for fewer classes, slices, models or curve points."
# About this many numbers make one set of metrics with their intervals, and one point of a curve.
_VALUES_PER_RESULT, _VALUES_PER_POINT = 100, 8
_DEFAULT_POINTS = 200
_CURVES_UP_TO_CLASSES = 20
# Slices are measured together until their scores number this many, which bounds the weightings held at once.
_SCORES_AT_ONCE = 250_000


def curve_length(asked: int | None, classes: int) -> int:
    if asked is not None:
        return asked
    return _DEFAULT_POINTS if classes <= _CURVES_UP_TO_CLASSES else 0


def count_values(task: Task, classes: int, slices: int, points: int) -> int:
    """About how many numbers a report holds. Only a multiclass matrix has a cell for each pair of classes."""
    per_slice = _VALUES_PER_RESULT + (classes**2 if task == "multiclass" else 0)
    return (1 + slices) * per_slice + classes * (_VALUES_PER_RESULT + _VALUES_PER_POINT * points)


def refuse_standard_intervals(weighted: bool, clustered: bool) -> None:
    if weighted or clustered:
        message = (
            'The "standard" intervals are for independent rows of equal weight, and would be too narrow with '
            f"`{'cluster_id' if clustered else 'sample_weight'}`. Leave `interval_method` out."
        )
        raise InputError(("interval_method",), message)


@dataclass(frozen=True)
class Assembler:
    task: Task
    labels: list[str | None]
    threshold: float | None
    shortest_threshold: float | None
    confidence: Confidence
    max_points: int
    prevalence: float | None

    def report(self, whole: SliceStats, slices: Iterable[tuple[SliceKey, SliceStats]]) -> Report:
        weightings, level = whole.weightings, self.confidence.level
        sample = whole.sample
        if self.confidence.standard:
            refuse_standard_intervals(weightings.weights_differ, sample.clusters is not None)
        if self.task == "binary":
            (result,) = self._binary([whole])
            result["warnings"] += warn.about_binary_scores(weightings.by_weight)
            no_positives = weightings.by_weight.total and not weightings.by_weight.cells.positives
            result["warnings"] += warn.about_positive_label(self.labels, no_positives)
            return {
                **result,
                "pos_label": self._names[-1],
                "threshold": self.threshold,
                "shortest_threshold": self.shortest_threshold,
                "confidence_level": level,
                "columns": [],
                "dropped": 0,
                "curve": curve_rows(weightings, self.max_points),
                "calibration": calibration_rows(sample, level),
                "calibration_fit": None,
                "decision_curve": [],
                "slices": [{**key, **each} for key, each in self._in_batches(slices, self._binary)],
            }
        if self.task == "multiclass":
            return {
                **self._multiclass([whole])[0],
                "confidence_level": level,
                "columns": [],
                "dropped": 0,
                "classes": self._classes(whole),
                "calibration": calibration_rows(sample, level),
                "slices": [{**key, **each} for key, each in self._in_batches(slices, self._multiclass)],
            }
        return {
            **self._multilabel([whole])[0],
            "labels": self._names,
            "threshold": self.threshold,
            "shortest_threshold": self.shortest_threshold,
            "confidence_level": level,
            "columns": [],
            "dropped": 0,
            "classes": self._classes(whole),
            "slices": [{**key, **each} for key, each in self._in_batches(slices, self._multilabel)],
        }

    @property
    def _names(self) -> list[str]:
        return [label for label in self.labels if label is not None]

    def _in_batches(
        self, slices: Iterable[tuple[SliceKey, SliceStats]], results: Callable[[list[SliceStats]], list[T]]
    ) -> Iterator[tuple[SliceKey, T]]:
        keys, parts, scores = [], [], 0
        for key, part in slices:
            keys.append(key)
            parts.append(part)
            scores += len(part.sample.rows) if part.sample.rows else part.weightings.n
            # Only binary slices stack.
            if scores > _SCORES_AT_ONCE or self.task != "binary" or self.confidence.resamples:
                yield from zip(keys, results(parts), strict=True)
                keys, parts, scores = [], [], 0
        if parts:
            yield from zip(keys, results(parts), strict=True)

    def _measure(self, parts: Sequence[SliceStats]) -> Iterator[tuple[SliceStats, Measured]]:
        return zip(parts, measure_parts(metrics_of(self.task), parts, self.confidence), strict=True)

    def _binary(self, parts: list[SliceStats]) -> list[BinaryResult]:
        negative, positive = self.labels
        labels = [{"1": "0", "0": "1"}.get(positive or "") if negative is None else negative, positive]
        results: list[BinaryResult] = []
        for (part, (measures, doubtful, test)), (shifted, more) in zip(
            self._measure(parts), self._at_prevalence(parts), strict=True
        ):
            _widen_auc(measures, part.auc_error)
            baseline, warnings = _baseline(test, part.weightings.n, labels, measures["metrics"])
            cells = as_amounts(np.array(part.weightings.by_weight.cells.in_order), part.weightings.weighted)
            results.append(
                {
                    **_result(part, measures, doubtful + more, warnings + warn.about_direction(measures)),
                    "confusion_matrix": binary_matrix(cells, labels),
                    "baseline": baseline,
                    "at_prevalence": shifted,
                }
            )
        return results

    def _at_prevalence(self, parts: list[SliceStats]) -> Iterator[tuple[AtPrevalence | None, list[str]]]:
        """Also the names of its doubtful intervals."""
        if self.prevalence is None:
            yield from ((None, []) for _ in parts)
            return
        metrics = metrics_of("binary", "matrix")
        for measures, doubtful, _ in measure_parts(metrics, parts, self.confidence, self.prevalence):
            # The prevalence is given here, not estimated.
            measures["intervals"].pop("prevalence", None)
            names = [f"at_prevalence.{name}" for name in doubtful if name in measures["intervals"]]
            yield {"prevalence": self.prevalence, **measures}, names

    def _multiclass(self, parts: list[SliceStats]) -> list[MulticlassResult]:
        results: list[MulticlassResult] = []
        for part, (measures, doubtful, test) in self._measure(parts):
            counts = part.weightings.by_weight
            baseline, warnings = _baseline(test, part.weightings.n, self.labels, measures["metrics"])
            warnings += warn.about_direction(measures) + warn.about_classes_left_out(counts, self._names)
            results.append(
                {
                    **_result(part, measures, doubtful, warnings),
                    "confusion_matrix": multiclass_matrix(counts, self._names, part.weightings.weighted),
                    "baseline": baseline,
                }
            )
        return results

    def _multilabel(self, parts: list[SliceStats]) -> list[MultilabelResult]:
        results: list[MultilabelResult] = []
        for part, (measures, doubtful, test) in self._measure(parts):
            counts = part.weightings.by_weight
            warnings = warn.about_direction(measures) + warn.about_classes_left_out(counts, self._names)
            warnings += warn.about_rows_left_out(counts)
            baseline: MultilabelBaseline | None = None
            if test and counts.label_set_members is not None:
                members = zip(self._names, counts.label_set_members[test[0]], strict=True)
                baseline = {"labels": [name for name, member in members if member], "p_value": test[1]}
                values = (
                    measures["metrics"][name] for name in ("subset_accuracy", "baseline_subset_accuracy")
                )
                warnings += warn.about_baseline(test[1], *values)
            cells = as_amounts(np.array(counts.pooled.cells.in_order), part.weightings.weighted)
            results.append(
                {
                    **_result(part, measures, doubtful, warnings),
                    "confusion_matrix": binary_matrix(cells, ["0", "1"]),
                    "baseline": baseline,
                }
            )
        return results

    def _classes(self, part: SliceStats) -> list[ClassResult]:
        weightings, classes, names = part.weightings, part.weightings.by_weight.classes, self._names
        cells = as_amounts(np.array(classes.in_order).T, weightings.weighted)
        support = as_amounts(classes.positives, weightings.weighted)
        rows: list[ClassResult] = []
        for index, (measures, doubtful, _) in enumerate(measure_classes(part, self.confidence)):
            _widen_auc(measures, part.auc_error)
            rows.append(
                {
                    "label": names[index],
                    "support": support[index],
                    "confusion_matrix": binary_matrix(cells[index], ["0", "1"]),
                    **measures,
                    "curve": curve_rows(weightings.of_class(index), self.max_points)
                    if self.max_points
                    else [],
                    "warnings": warn.about_doubtful_intervals(doubtful),
                }
            )
        return rows


def _result(part: SliceStats, measures: Measures, doubtful: list[str], warnings: list[Notice]) -> Result:
    clusters = count_clusters(part.sample.rows) if part.sample.rows else None
    warnings = (
        warnings + part.warnings + warn.about_clusters(clusters) + warn.about_doubtful_intervals(doubtful)
    )
    return {"n": part.weightings.n, "clusters": clusters, **measures, "warnings": warnings}


def _widen_auc(measures: Measures, error: float) -> None:
    if error and (interval := measures["intervals"].get("roc_auc")):
        interval["ci_low"] = max(interval["ci_low"] - error, 0.0)
        interval["ci_high"] = min(interval["ci_high"] + error, 1.0)


def _baseline(
    test: tuple[int, float] | None, rows: int, labels: list[str | None], metrics: dict[str, float | None]
) -> tuple[Baseline, list[Notice]]:
    if test is None or not rows:
        return {"label": None, "p_value": 1.0}, []
    warnings = warn.about_baseline(test[1], metrics["accuracy"], metrics["baseline_accuracy"])
    return {"label": labels[test[0]], "p_value": test[1]}, warnings
