"""Tallies to a report, whether they come from rows or from merged summaries."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from scoreline.core.inference.intervals import Confidence, Sample
from scoreline.core.inference.significance import against_baseline
from scoreline.core.metrics import metrics_of
from scoreline.core.rows import Task
from scoreline.core.tallies.tally import BinaryTally, MulticlassTally, MultilabelTally, WeightedTallies
from scoreline.operations import warnings as warn
from scoreline.operations.report.measures import Draws, measures_of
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
    SliceKey,
)

_DEFAULT_POINTS = 200
_CURVES_UP_TO_CLASSES = 20


@dataclass(frozen=True)
class SliceStats:
    """The whole batch, or one slice of it."""

    tallies: WeightedTallies[Any]
    draws: Draws = field(default_factory=Draws)
    warnings: list[Notice] = field(default_factory=list)
    # The most by which binning the scores can have moved an AUC.
    auc_error: float = 0.0


def curve_length(asked: int | None, classes: int) -> int:
    return _DEFAULT_POINTS * (classes <= _CURVES_UP_TO_CLASSES) if asked is None else asked


@dataclass(frozen=True)
class Assembler:
    task: Task
    labels: list[str | None]
    threshold: float | None
    level: float
    max_points: int
    prevalence: float | None

    def report(self, whole: SliceStats, slices: Iterable[tuple[SliceKey, SliceStats]]) -> Report:
        tallies, level = whole.tallies, self.level
        if self.task == "binary":
            result = self._binary(whole)
            result["warnings"] += warn.about_binary_scores(tallies.tally)
            no_positives = tallies.tally.total and not tallies.tally.cells.positives
            result["warnings"] += warn.about_positive_label(self.labels, no_positives)
            return {
                **result,
                "pos_label": self._names[-1],
                "threshold": self.threshold,
                "confidence_level": level,
                "columns": [],
                "dropped": 0,
                "curve": curve_rows(tallies, self.max_points),
                "calibration": calibration_rows(tallies),
                "calibration_fit": None,
                "decision_curve": [],
                "slices": [{**key, **self._binary(part)} for key, part in slices],
            }
        if self.task == "multiclass":
            return {
                **self._multiclass(whole),
                "confidence_level": level,
                "columns": [],
                "dropped": 0,
                "classes": self._classes(whole),
                "calibration": calibration_rows(tallies),
                "slices": [{**key, **self._multiclass(part)} for key, part in slices],
            }
        return {
            **self._multilabel(whole),
            "labels": self._names,
            "threshold": self.threshold,
            "confidence_level": level,
            "columns": [],
            "dropped": 0,
            "classes": self._classes(whole),
            "slices": [{**key, **self._multilabel(part)} for key, part in slices],
        }

    @property
    def _names(self) -> list[str]:
        return [label for label in self.labels if label is not None]

    def _binary(self, part: SliceStats) -> BinaryResult:
        tallies: WeightedTallies[BinaryTally] = part.tallies
        negative, positive = self.labels
        labels = [{"1": "0", "0": "1"}.get(positive or "") if negative is None else negative, positive]
        measures, doubtful = measures_of(
            metrics_of("binary"), Sample(tallies, draws=part.draws.overall), Confidence(self.level)
        )
        _widen_auc(measures, part.auc_error)
        at_prevalence: AtPrevalence | None = None
        if self.prevalence is not None:
            matrix_metrics, draws = metrics_of("binary", "matrix"), part.draws.at_prevalence
            shifted, more = measures_of(
                matrix_metrics, Sample(tallies, self.prevalence, draws), Confidence(self.level)
            )
            at_prevalence = {"prevalence": self.prevalence, **shifted}
            doubtful += [f"at_prevalence.{name}" for name in more]
        baseline, warnings = _baseline(tallies, labels, measures["metrics"])
        return {
            "n": tallies.n,
            "confusion_matrix": binary_matrix(tallies.tally.cells, labels, tallies.weighted),
            **measures,
            "baseline": baseline,
            "at_prevalence": at_prevalence,
            "warnings": warnings
            + warn.about_direction(measures)
            + part.warnings
            + warn.about_doubtful_intervals(doubtful),
        }

    def _multiclass(self, part: SliceStats) -> MulticlassResult:
        tallies: WeightedTallies[MulticlassTally] = part.tallies
        measures, doubtful = measures_of(
            metrics_of("multiclass"), Sample(tallies, draws=part.draws.overall), Confidence(self.level)
        )
        baseline, warnings = _baseline(tallies, self.labels, measures["metrics"])
        warnings += warn.about_direction(measures)
        warnings += warn.about_classes_left_out(tallies.tally, self._names)
        return {
            "n": tallies.n,
            "confusion_matrix": multiclass_matrix(tallies.tally, self._names, tallies.weighted),
            **measures,
            "baseline": baseline,
            "warnings": warnings + part.warnings + warn.about_doubtful_intervals(doubtful),
        }

    def _multilabel(self, part: SliceStats) -> MultilabelResult:
        tallies: WeightedTallies[MultilabelTally] = part.tallies
        tally = tallies.tally
        measures, doubtful = measures_of(
            metrics_of("multilabel"), Sample(tallies, draws=part.draws.overall), Confidence(self.level)
        )
        warnings = warn.about_direction(measures) + warn.about_classes_left_out(tally, self._names)
        warnings += warn.about_rows_left_out(tally)
        baseline: MultilabelBaseline | None = None
        if (test := against_baseline(tallies)) and tally.label_set_members is not None:
            members = zip(self._names, tally.label_set_members[test.index], strict=True)
            baseline = {"labels": [name for name, member in members if member], "p_value": test.p_value}
            values = (measures["metrics"][name] for name in ("subset_accuracy", "baseline_subset_accuracy"))
            warnings += warn.about_baseline(test.p_value, *values)
        return {
            "n": tallies.n,
            "confusion_matrix": binary_matrix(tally.pooled.cells, ["0", "1"], tallies.weighted),
            **measures,
            "baseline": baseline,
            "warnings": warnings + part.warnings + warn.about_doubtful_intervals(doubtful),
        }

    def _classes(self, part: SliceStats) -> list[ClassResult]:
        rows: list[ClassResult] = []
        metrics = metrics_of("binary")
        for index, label in enumerate(self._names):
            tallies = part.tallies.of_class(index)
            draws = {name: values[:, index] for name, values in part.draws.per_class.items()}
            measures, doubtful = measures_of(metrics, Sample(tallies, draws=draws), Confidence(self.level))
            _widen_auc(measures, part.auc_error)
            rows.append(
                {
                    "label": label,
                    "support": as_amounts(tallies.tally.cells.positives, tallies.weighted),
                    "confusion_matrix": binary_matrix(tallies.tally.cells, ["0", "1"], tallies.weighted),
                    **measures,
                    "curve": curve_rows(tallies, self.max_points),
                    "warnings": warn.about_doubtful_intervals(doubtful),
                }
            )
        return rows


def _widen_auc(measures: Measures, error: float) -> None:
    if interval := measures["intervals"].get("roc_auc"):
        interval["ci_low"] = max(interval["ci_low"] - error, 0.0)
        interval["ci_high"] = min(interval["ci_high"] + error, 1.0)


def _baseline(
    tallies: WeightedTallies[Any], labels: list[str | None], metrics: dict[str, float | None]
) -> tuple[Baseline, list[Notice]]:
    test = against_baseline(tallies)
    if test is None:
        return {"label": None, "p_value": 1.0}, []
    warnings = warn.about_baseline(test.p_value, metrics["accuracy"], metrics["baseline_accuracy"])
    return {"label": labels[test.index], "p_value": test.p_value}, warnings
