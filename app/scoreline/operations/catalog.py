"""The catalog of metrics, as an answer."""

import math

from scoreline.core.inference.estimates import method_of
from scoreline.core.metrics import CATALOG
from scoreline.schemas.service import Catalog


def catalog() -> Catalog:
    return {
        "metrics": [
            {
                "name": metric.name,
                "title": metric.title,
                "description": metric.description,
                "formula": metric.formula,
                "tasks": list(metric.tasks),
                "needs": metric.needs,
                "direction": metric.direction,
                "min": metric.low,
                "max": metric.high if math.isfinite(metric.high) else None,
                "interval": method_of(metric),
                "undefined": [{"code": reason.code, "meaning": reason.meaning} for reason in metric.reasons],
            }
            for metric in CATALOG.values()
        ]
    }
