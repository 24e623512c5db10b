"""The report on scores that came with no threshold, and have no default one."""

from typing import Any

from scoreline.core.metrics import CATALOG
from scoreline.core.metrics.reasons import NO_THRESHOLD
from scoreline.schemas.reports import Report

_MESSAGE = (
    "The scores are not all within [0, 1], so 0.5 is no sensible threshold, and only the ranking metrics are "
    "given. For the confusion matrix and its metrics, give `threshold` or `y_pred`."
)


def without_threshold(report: Report) -> Report:
    """Takes out all that depends on the predictions, from the whole, its slices and its classes."""
    whole: Any = report
    for result in whole, *whole["slices"], *whole.get("classes", ()):
        result.update(dict.fromkeys(result.keys() & {"confusion_matrix", "baseline"}))
        result["warnings"] = [
            each for each in result["warnings"] if each["code"] != "accuracy_not_above_baseline"
        ]
        for measures in filter(None, (result, result.get("at_prevalence"))):
            for name in [name for name in measures["metrics"] if CATALOG[name].needs_predictions]:
                measures["metrics"][name], measures["undefined"][name] = None, NO_THRESHOLD.code
                measures["intervals"].pop(name, None)
    report["warnings"].insert(0, {"code": NO_THRESHOLD.code, "message": _MESSAGE})
    return report
