"""The parts that tasks build their reports from: results, matrices, classes, curves and calibration bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, Weightings
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.accumulators.rankings import curve_points
from scoreline.core.arrays import Array
from scoreline.core.inference.clusters import count_clusters
from scoreline.core.inference.sample import Sample
from scoreline.core.inference.tables import calibration_limits
from scoreline.core.metrics import Metric
from scoreline.schemas.reports import (
    Amount,
    Baseline,
    BinaryMatrix,
    CalibrationBin,
    ClassResult,
    CurvePoint,
    Notice,
    Result,
)
from scoreline.tasks import warnings as warn
from scoreline.tasks.measures import Confidence, Measured, SliceStats, measure_classes


@dataclass
class Setup:
    """What the whole and all the slices of one report share."""

    labels: list[str | None]
    threshold: float | None
    shortest_threshold: float | None
    confidence: Confidence
    max_points: int
    prevalence: float | None
    # The metrics of the whole batch and its slices, and those of each class against the rest.
    metrics: Sequence[Metric]
    class_metrics: Sequence[Metric]
    with_calibration: bool
    # Where each label has a threshold of its own.
    thresholds: list[float] | None = None

    @property
    def needs_scores(self) -> bool:
        metrics = (*self.metrics, *self.class_metrics)
        return bool(self.max_points or self.with_calibration or any(m.needs != "matrix" for m in metrics))

    @property
    def names(self) -> list[str]:
        return [label for label in self.labels if label is not None]


def as_amounts(values: Array, weighted: bool) -> Any:
    """Python numbers: whole ones unless rows have weights."""
    return np.asarray(values, np.float64 if weighted else np.int64).tolist()


def _rates(counts: Array) -> list[float | None]:
    """Each of rising counts over the last one."""
    return (counts / counts[-1]).tolist() if counts[-1] else [None] * len(counts)


def binary_matrix(cells: Sequence[Amount], labels: list[str | None]) -> BinaryMatrix:
    tn, fp, fn, tp = cells
    return {"labels": labels, "matrix": [[tn, fp], [fn, tp]], "tn": tn, "fp": fp, "fn": fn, "tp": tp}


def curve_rows(weightings: Weightings[BinaryAccumulator], max_points: int) -> list[CurvePoint]:
    if not max_points or weightings.by_weight.scored is None or not weightings.n:
        return []
    thresholds, cells = curve_points(weightings.by_weight.ranking, max_points)
    columns = (
        [None, *thresholds[1:].tolist()],
        *as_amounts(np.array(cells.in_order), weightings.weighted),
        _rates(cells.tp),
        _rates(cells.fp),
        # Only the first point flags nothing.
        [None, *(cells.tp[1:] / cells.predicted_positives[1:]).tolist()],
    )
    return [
        {
            "threshold": cut,
            "tp": tp,
            "fp": fp,
            "tn": tn,
            "fn": fn,
            "tpr": tpr,
            "fpr": fpr,
            "precision": precision,
        }
        for cut, tn, fp, fn, tp, tpr, fpr, precision in zip(*columns, strict=True)
    ]


def calibration_rows(sample: Sample, setup: Setup) -> list[CalibrationBin]:
    if not setup.with_calibration:
        return []
    weightings = sample.weightings
    by_weight, by_rows = weightings.by_weight.calibration, weightings.rows.calibration
    if by_weight is None or by_rows is None:
        return []
    rows = map(int, by_rows.weights.sum(-1).tolist())
    sums = zip(by_weight.weights.tolist(), by_weight.score.tolist(), strict=True)
    limits = calibration_limits(sample, setup.confidence.level).T.tolist()
    columns = pairwise(weightings.by_weight.options.edges.tolist()), rows, sums, limits
    return [
        {
            "low": low,
            "high": high,
            "n": n,
            "mean_score": sum(scores) / sum(weights) if n else None,
            "positive_rate": weights[1] / sum(weights) if n else None,
            "ci_low": ci_low if ci_low <= ci_high else None,
            "ci_high": ci_high if ci_low <= ci_high else None,
        }
        for (low, high), n, (weights, scores), (ci_low, ci_high) in zip(*columns, strict=True)
    ]


def result_of(part: SliceStats, found: Measured, warnings: list[Notice]) -> Result:
    """What every task says of the whole batch, or of a slice."""
    clusters = count_clusters(part.sample.rows) if part.sample.rows else None
    warnings += part.warnings + warn.about_clusters(clusters) + warn.about_doubtful_intervals(found.doubtful)
    n, labelled = part.weightings.n, None
    if strata := part.sample.two_phase:
        n, labelled, warnings = strata.n, strata.labelled, warnings + warn.about_guesses(strata.guessed)
    return {"n": n, "labelled": labelled, "clusters": clusters, **found.measures, "warnings": warnings}


def baseline_of(part: SliceStats, found: Measured, labels: list[str | None]) -> Baseline | None:
    if "accuracy" not in found.measures["metrics"]:
        return None
    if found.baseline is None or not part.weightings.n:
        return {"label": None, "p_value": 1.0}
    return {"label": labels[found.baseline[0]], "p_value": found.baseline[1]}


def matrix_of(cells: Confusion, labels: list[str | None], weighted: bool) -> BinaryMatrix:
    return binary_matrix(as_amounts(np.array(cells.in_order), weighted), labels)


def class_results(part: SliceStats, setup: Setup) -> list[ClassResult]:
    weightings, classes, names = part.weightings, part.weightings.by_weight.classes, setup.names
    cells = as_amounts(np.array(classes.in_order).T, weightings.weighted)
    support = as_amounts(classes.positives, weightings.weighted)
    rows: list[ClassResult] = []
    for index, found in enumerate(measure_classes(setup.class_metrics, part, setup.confidence)):
        found.widen_auc(part.auc_error)
        rows.append(
            {
                "label": names[index],
                "support": support[index],
                "confusion_matrix": binary_matrix(cells[index], ["0", "1"]),
                **found.measures,
                "curve": curve_rows(weightings.of_class(index), setup.max_points) if setup.max_points else [],
                "warnings": warn.about_doubtful_intervals(found.doubtful),
            }
        )
    return rows
