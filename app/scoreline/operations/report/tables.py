"""A tally's arrays as the rows of an answer: matrices, curves and calibration bins."""

from itertools import pairwise
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.curve import curve_points
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.tally import BinaryTally, MulticlassTally, WeightedTallies
from scoreline.schemas.reports import BinaryMatrix, CalibrationBin, CurvePoint, MulticlassMatrix


def as_amounts(values: Array, weighted: bool) -> Any:
    """Python numbers: whole ones unless rows have weights."""
    return np.asarray(values, np.float64 if weighted else np.int64).tolist()


def _shares(part: Array, whole: Array) -> list[float | None]:
    with np.errstate(invalid="ignore"):
        return [share if share == share else None for share in (part / whole).tolist()]


def binary_matrix(cells: Confusion, labels: list[str | None], weighted: bool) -> BinaryMatrix:
    tn, fp, fn, tp = as_amounts(np.array(cells.in_order), weighted)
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


def calibration_rows(tallies: WeightedTallies[BinaryTally | MulticlassTally]) -> list[CalibrationBin]:
    by_weight, by_rows = tallies.tally.calibration, tallies.rows.calibration
    if by_weight is None or by_rows is None:
        return []
    weights = by_weight.weights.sum(-1)
    columns = (
        pairwise(tallies.tally.options.edges.tolist()),
        as_amounts(by_rows.weights.sum(-1), weighted=False),
        _shares(by_weight.score.sum(-1), weights),
        _shares(by_weight.weights[:, 1], weights),
    )
    return [
        {"low": low, "high": high, "n": rows, "mean_score": score, "positive_rate": rate}
        for (low, high), rows, score, rate in zip(*columns, strict=True)
    ]
