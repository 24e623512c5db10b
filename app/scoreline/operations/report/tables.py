"""An accumulator's arrays as the rows of an answer: matrices, curves and calibration bins."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, MulticlassAccumulator, Weightings
from scoreline.core.accumulators.rankings import curve_points
from scoreline.core.arrays import Array
from scoreline.core.inference.sample import Sample
from scoreline.core.inference.tables import calibration_limits
from scoreline.schemas.reports import Amount, BinaryMatrix, CalibrationBin, CurvePoint, MulticlassMatrix


def as_amounts(values: Array, weighted: bool) -> Any:
    """Python numbers: whole ones unless rows have weights."""
    return np.asarray(values, np.float64 if weighted else np.int64).tolist()


def _or_null(values: Array) -> list[float | None]:
    return [value if value == value else None for value in values.tolist()]


def _proportions(part: Array, whole: Array) -> list[float | None]:
    with np.errstate(invalid="ignore"):
        return _or_null(part / whole)


def binary_matrix(cells: Sequence[Amount], labels: list[str | None]) -> BinaryMatrix:
    tn, fp, fn, tp = cells
    return {"labels": labels, "matrix": [[tn, fp], [fn, tp]], "tn": tn, "fp": fp, "fn": fn, "tp": tp}


def multiclass_matrix(counts: MulticlassAccumulator, labels: list[str], weighted: bool) -> MulticlassMatrix:
    matrix = np.zeros((counts.size, counts.size + 1))
    matrix[tuple(counts.pairs.keys.T)] = counts.pairs.weights
    unassigned = matrix[:, counts.size]
    return {
        "labels": labels,
        "matrix": as_amounts(matrix[:, :-1], weighted),
        "unassigned": as_amounts(unassigned, weighted),
    }


def curve_rows(weightings: Weightings[BinaryAccumulator], max_points: int) -> list[CurvePoint]:
    if not max_points or weightings.by_weight.scored is None or not weightings.n:
        return []
    thresholds, cells = curve_points(weightings.by_weight.ranking, max_points)
    columns = (
        [None, *thresholds[1:].tolist()],
        *(as_amounts(cell, weightings.weighted) for cell in (cells.tp, cells.fp, cells.tn, cells.fn)),
        _proportions(cells.tp, cells.tp[-1]),
        _proportions(cells.fp, cells.fp[-1]),
        _proportions(cells.tp, cells.predicted_positives),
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
        for cut, tp, fp, tn, fn, tpr, fpr, precision in zip(*columns, strict=True)
    ]


def calibration_rows(sample: Sample, level: float) -> list[CalibrationBin]:
    weightings = sample.weightings
    by_weight, by_rows = weightings.by_weight.calibration, weightings.rows.calibration
    if by_weight is None or by_rows is None:
        return []
    weights = by_weight.weights.sum(-1)
    columns = (
        pairwise(weightings.by_weight.options.edges.tolist()),
        as_amounts(by_rows.weights.sum(-1), weighted=False),
        _proportions(by_weight.score.sum(-1), weights),
        _proportions(by_weight.weights[:, 1], weights),
        *(_or_null(limits) for limits in calibration_limits(sample, level)),
    )
    return [
        {
            "low": low,
            "high": high,
            "n": rows,
            "mean_score": score,
            "positive_rate": rate,
            "ci_low": ci_low,
            "ci_high": ci_high,
        }
        for (low, high), rows, score, rate, ci_low, ci_high in zip(*columns, strict=True)
    ]
