"""The catalog of metrics. Importing a family registers its metrics; reports keep this order."""

# isort: off
from scoreline.core.metrics.catalog import CATALOG, Metric, metrics_of
from scoreline.core.metrics import matrix, costs, ranking, probability, classes
# isort: on

__all__ = ["CATALOG", "Metric", "classes", "costs", "matrix", "metrics_of", "probability", "ranking"]
