"""A tally's arrays as the rows of an answer: matrices, curves and calibration bins."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.curve import curve_points
from scoreline.core.inference.calibration import bin_intervals
from scoreline.core.inference.intervals import Sample
from scoreline.core.tallies.tally import BinaryTally, MulticlassTally, WeightedTallies
from scoreline.schemas.reports import Amount, BinaryMatrix, CalibrationBin, CurvePoint, MulticlassMatrix


def as_amounts(values: Array, weighted: bool) -> Any:
    """Python numbers: whole ones unless rows have weights."""
    return np.asarray(values, np.float64 if weighted else np.int64).tolist()


def _or_null(values: Array) -> list[float | None]:
    return [value if value == value else None for value in values.tolist()]


def _shares(part: Array, whole: Array) -> list[float | None]:
    with np.errstate(invalid="ignore"):
        return _or_null(part / whole)


def binary_matrix(cells: Sequence[Amount], labels: list[str | None]) -> BinaryMatrix:
    tn, fp, fn, tp = cells
    return {"labels": labels, "matrix": [[tn, fp], [fn, tp]], "tn": tn, "fp": fp, "fn": fn, "tp": tp}


def multiclass_matrix(tally: MulticlassTally, labels: list[str], weighted: bool) -> MulticlassMatrix:
    matrix = np.zeros((tally.size, tally.size + 1))
    matrix[tuple(tally.pairs.keys.T)] = tally.pairs.weights
    unassigned = matrix[:, tally.size]
    return {
        "labels": labels,
        "matrix": as_amounts(matrix[:, :-1], weighted),
        "unassigned": as_amounts(unassigned, weighted),
    }


def curve_rows(tallies: WeightedTallies[BinaryTally], max_points: int) -> list[CurvePoint]:
    if not max_points or tallies.tally.scored is None or not tallies.n:
        return []
    thresholds, cells = curve_points(tallies.tally.ranking, max_points)
    columns = (
        [None, *thresholds[1:].tolist()],
        *(as_amounts(cell, tallies.weighted) for cell in (cells.tp, cells.fp, cells.tn, cells.fn)),
        _shares(cells.tp, cells.tp[-1]),
        _shares(cells.fp, cells.fp[-1]),
        _shares(cells.tp, cells.predicted_positives),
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
    tallies = sample.tallies
    by_weight, by_rows = tallies.tally.calibration, tallies.rows.calibration
    if by_weight is None or by_rows is None:
        return []
    weights = by_weight.weights.sum(-1)
    columns = (
        pairwise(tallies.tally.options.edges.tolist()),
        as_amounts(by_rows.weights.sum(-1), weighted=False),
        _shares(by_weight.score.sum(-1), weights),
        _shares(by_weight.weights[:, 1], weights),
        *(_or_null(end) for end in bin_intervals(sample, level)),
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
