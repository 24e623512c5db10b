"""A few rows for each task, of which every operation makes its example request."""

from dataclasses import dataclass
from typing import Any

from scoreline.core.rows import Task
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.fields import marked
from scoreline.schemas.specs import SPEC_NAMES, model_fields_of


@dataclass(frozen=True)
class Sample:
    task: Task
    truth: dict[str, Any]
    good: dict[str, Any]
    poor: dict[str, Any]
    # One that the good model passes.
    check: dict[str, Any]

    @property
    def rows(self) -> dict[str, Any]:
        return self.truth | self.good


_SAMPLES = [
    Sample(
        "binary",
        {"y_true": [1, 1, 0, 0], "count": [90, 10, 15, 85]},
        {"y_score": [0.9, 0.4, 0.6, 0.1]},
        {"y_score": [0.7, 0.2, 0.8, 0.3]},
        {"metric": "recall", "min": 0.8},
    ),
    Sample(
        "multiclass",
        {"y_true": ["cat", "dog", "fox"], "labels": ["cat", "dog", "fox"], "count": [60, 50, 10]},
        {"y_score": [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.5, 0.4]]},
        {"y_pred": ["cat", "cat", "dog"]},
        {"metric": "accuracy", "margin": 0.01},
    ),
    Sample(
        "multilabel",
        {"y_true": [["news"], ["news", "sport"], ["sport"]], "count": [50, 10, 40]},
        {"y_pred": [["news"], ["sport"], ["sport"]]},
        {"y_pred": [["news"], ["news"], []]},
        {"metric": "recall", "label": "sport", "min": 0.9},
    ),
]
SAMPLES = {sample.task: sample for sample in _SAMPLES}


def as_table(
    request: type[Model], fields: dict[str, Any], prefix: str = ""
) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """A JSON request as the columns of one table, and the spec that asks the same of it."""
    table: dict[str, list[Any]] = {}
    spec: dict[str, Any] = {}

    def split(model: type[Model], own: dict[str, Any], prefix: str) -> dict[str, Any]:
        columns, named = as_table(model, own, prefix)
        table.update(columns)
        return named

    for name, value in fields.items():
        if output := model_fields_of(request).get(name):
            if isinstance(value, list):
                spec[name] = [split(output, each, f"model_{i}_") for i, each in enumerate(value, 1)]
            else:
                spec[name] = split(output, value, f"{name}_")
        elif name not in marked(request, ColumnType):
            spec[name] = value
        elif isinstance(value, dict):
            table |= value
            spec[SPEC_NAMES.get(name, name)] = list(value)
        else:
            table[prefix + name], spec[name] = value, prefix + name
    return table, spec
