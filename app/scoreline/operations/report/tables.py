"""A tally's arrays as the rows of an answer: matrices, curves and calibration bins."""

from itertools import pairwise
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.curve import curve_points
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.tally import BinaryTally, Evidence, MulticlassTally
from scoreline.schemas.reports import BinaryMatrix, CalibrationBin, CurvePoint, MulticlassMatrix


def as_mass(values: Array, weighted: bool) -> Any:
    """Python numbers: whole ones unless rows have weights."""
    return np.asarray(values, np.float64 if weighted else np.int64).tolist()


def _shares(part: Array, whole: Array) -> list[float | None]:
    with np.errstate(invalid="ignore"):
        return [share if share == share else None for share in (part / whole).tolist()]


def binary_matrix(cells: Confusion, labels: list[str | None], weighted: bool) -> BinaryMatrix:
    tn, fp, fn, tp = as_mass(np.array(cells.in_order), weighted)
    return {"labels": labels, "matrix": [[tn, fp], [fn, tp]], "tn": tn, "fp": fp, "fn": fn, "tp": tp}


def multiclass_matrix(tally: MulticlassTally, labels: list[str], weighted: bool) -> MulticlassMatrix:
    matrix = np.zeros((tally.size, tally.size + 1))
    matrix[tuple(tally.pairs.keys.T)] = tally.pairs.mass
    unassigned = matrix[:, tally.size]
    return {
        "labels": labels,
        "matrix": as_mass(matrix[:, :-1], weighted),
        "unassigned": as_mass(unassigned, weighted),
    }


def curve_rows(evidence: Evidence[BinaryTally], max_points: int) -> list[CurvePoint]:
    if not max_points or evidence.tally.scored is None or not evidence.n:
        return []
    thresholds, cells = curve_points(evidence.tally.ranking, max_points)
    columns = (
        [None, *thresholds[1:].tolist()],
        *(as_mass(cell, evidence.weighted) for cell in (cells.tp, cells.fp, cells.tn, cells.fn)),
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


def calibration_rows(evidence: Evidence[BinaryTally | MulticlassTally]) -> list[CalibrationBin]:
    by_weight, by_rows = evidence.tally.calibration, evidence.rows.calibration
    if by_weight is None or by_rows is None:
        return []
    mass = by_weight.mass.sum(-1)
    columns = (
        pairwise(evidence.tally.options.edges.tolist()),
        as_mass(by_rows.mass.sum(-1), weighted=False),
        _shares(by_weight.score.sum(-1), mass),
        _shares(by_weight.mass[:, 1], mass),
    )
    return [
        {"low": low, "high": high, "n": rows, "mean_score": score, "positive_rate": rate}
        for (low, high), rows, score, rate in zip(*columns, strict=True)
    ]
