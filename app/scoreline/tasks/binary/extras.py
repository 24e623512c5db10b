"""What a clinical validation adds to a binary report: the calibration fit and the decision curve."""

import numpy as np

from scoreline.core.accumulators.rankings import rank
from scoreline.core.calibration_fit import Coefficient, calibration_fit
from scoreline.core.rows import Rows, unique_rows
from scoreline.data.dataset import Dataset
from scoreline.errors import InputError
from scoreline.tasks.binary.schemas import BinaryReport, BinaryTruth, CalibrationFit, Fitted, NetBenefit
from scoreline.tasks.warnings import warning_if

_THRESHOLDS = np.arange(1, 100) / 100


def add_extras(report: BinaryReport, request: BinaryTruth, rows: Rows, dataset: Dataset) -> None:
    if not request.extras:
        return
    if rows.scores is None:
        raise InputError(("extras",), "`extras` are worked out from scores. Give `y_score`.", "missing")
    (unique,) = unique_rows([rows])
    if "calibration_fit" in request.extras:
        report["calibration_fit"] = _fit(unique, request.confidence_level)
        results = {(each["by"], each["value"]): each for each in report["slices"]}
        for by in dataset.groups:
            members = dict(dataset.slices(by))
            source, _ = rows.for_slices(members.values())
            for value, index in members.items():
                (own,) = unique_rows([source.take(index)])
                results[by, value]["calibration_fit"] = _fit(own, request.confidence_level)
    if "decision_curve" in request.extras:
        report["decision_curve"] = _decision_curve(unique)
        report["warnings"] += warning_if(
            "no_decision_curve",
            "A decision curve needs probabilities, and the scores are not all between 0 and 1.",
            not report["decision_curve"],
        )
    report["warnings"] += warning_if(
        "extras_not_reweighted",
        "The calibration fit and the decision curve ignore `target_prevalence`. "
        "To reweight them, give each class a `sample_weight`.",
        request.target_prevalence is not None,
    )


def _fit(rows: Rows, level: float) -> CalibrationFit:
    def fitted(found: Coefficient | str) -> Fitted | None:
        if isinstance(found, str):
            return None
        return {"value": found.value, "ci_low": found.low, "ci_high": found.high, "method": found.method}

    fit = calibration_fit(rows, level)
    return {
        "slope": fitted(fit["slope"]),
        "intercept": fitted(fit["intercept"]),
        "observed_to_expected": fitted(fit["observed_to_expected"]),
        "undefined": {name: reason for name, reason in fit.items() if isinstance(reason, str)},
    }


def _decision_curve(rows: Rows) -> list[NetBenefit]:
    """Vickers and Elkin's (2006) net benefit: (tp - fp t / (1 - t)) / n at the threshold t."""
    (ranking,) = rank(rows.truth, rows.given_scores, [rows.weights])
    if not ranking.scale.holds_probabilities:
        return []
    cells, odds = ranking.confusion_at(ranking.scale.locate(_THRESHOLDS)), _THRESHOLDS / (1 - _THRESHOLDS)
    total = cells.positives + cells.negatives
    columns = (
        _THRESHOLDS,
        (cells.tp - cells.fp * odds) / total,
        (cells.positives - cells.negatives * odds) / total,
    )
    return [
        {"threshold": threshold, "net_benefit": benefit, "treat_all": treat_all}
        for threshold, benefit, treat_all in np.stack(columns, axis=1).tolist()
    ]
