"""The costs of multiclass mistakes, and the hand-off of unsure rows to a person."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from scoreline.core.accumulators import MetricOptions
from scoreline.core.accumulators.counts import Counted
from scoreline.core.rows import Rows
from scoreline.data.spellings import spelling_advice, spelt_as_in
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.base import MAX_COST, Label, Model
from scoreline.schemas.requests import DecisionOption, ReportOptions

_COLUMNS = ("actual", "predicted", "cost")


class MistakeCost(Model):
    """What one kind of mistake costs."""

    actual: Label = Field(description="The row's true class.")
    predicted: Label = Field(description="The class that it was taken for.")
    cost: float = Field(allow_inf_nan=True, description="What one such mistake costs, from 0 to 1e15.")

    @property
    def subject(self) -> str:
        return f"The cost of taking {quote(self.actual)} for {quote(self.predicted)}"

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if not 0 <= self.cost <= MAX_COST:
            message = f"{self.subject} is {self.cost:g}. Give a finite number from 0 to {MAX_COST:g}."
            raise InputError(("cost",), message)
        return self

    @staticmethod
    def from_text(text: str, index: int) -> dict[str, object]:
        """A query or a flag spells an entry as a line of CSV."""
        try:
            actual, predicted, cost = next(csv.reader([text]))
            return {"actual": actual, "predicted": predicted, "cost": float(cost)}
        except (ValueError, csv.Error):
            message = f"Write a cost as actual,predicted,cost, as in cat,dog,10. This is {quote(text)}."
            raise InputError((index,), message) from None


def _entries(value: Any) -> Any:
    """Takes a table too, as a dictionary of its three columns."""
    if isinstance(value, dict):
        columns = [value.get(name) for name in _COLUMNS]
        columns = [each.to_list() if hasattr(each, "to_list") else each for each in columns]  # type: ignore[union-attr]
        if not all(isinstance(each, list) and len(each) == len(columns[0] or ()) for each in columns):
            raise InputError(
                (), "A table of costs has the columns actual, predicted and cost, of one length."
            )
        return [dict(zip(_COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(value, list):
        return [
            MistakeCost.from_text(each, i) if isinstance(each, str) else each for i, each in enumerate(value)
        ]
    return value


class CostOptions(ReportOptions):
    costs: Annotated[list[MistakeCost], BeforeValidator(_entries)] | None = Field(
        None,
        description="What mistakes cost: a list or a table of actual, predicted and cost. In a query or a "
        "flag, write each as cat,dog,10. A mistake that is not listed costs 1.",
    )
    cost_handoff: float | None = Field(
        None, ge=0, le=MAX_COST, description="What a row costs that the model does not answer. Default: 1."
    )

    @property
    def has_costs(self) -> bool:
        return super().has_costs or bool(self.costs) or self.cost_handoff is not None


class MinConfidence(DecisionOption):
    field = "min_confidence"

    min_confidence: float | None = Field(
        None,
        description="Rows whose `confidence`, or score of the predicted class, is under this are handed off "
        "to a person. They lower `coverage`, and each costs `cost_handoff`.",
    )


def with_costs(options: MetricOptions, request: CostOptions, labels: Sequence[str | None]) -> MetricOptions:
    if not request.has_costs or not labels:
        return options
    places = {label: index for index, label in enumerate(labels)}

    def place_of(label: str, loc: Loc) -> int:
        if label not in places and getattr(request, "normalize_labels", None) is not False:
            label = spelt_as_in(label, labels) or label
        if label not in places:
            message = f"{quote(label)} is not among the labels ({listing(labels)}). Correct it."
            raise InputError(loc, message + spelling_advice(label, labels), "unknown_label")
        return places[label]

    costs: dict[tuple[int, int], float] = {}
    for index, entry in enumerate(request.costs or ()):
        loc = ("costs", index)
        pair = place_of(entry.actual, (*loc, "actual")), place_of(entry.predicted, (*loc, "predicted"))
        if pair in costs:
            raise InputError(loc, f"{entry.subject} is listed twice. List each mistake once.", "duplicate")
        if pair[0] == pair[1] and entry.cost:
            raise InputError((*loc, "cost"), f"{entry.subject} must be 0, because that answer is right.")
        costs[pair] = entry.cost
    pairs = sorted(pair for pair in costs if pair[0] != pair[1])
    listed = Counted(np.array(pairs, np.int64).reshape(-1, 2), np.array([costs[pair] for pair in pairs]))
    return replace(options, costs=listed, cost_handoff=request.cost_handoff)


def handed_off(rows: Rows, min_confidence: float, loc: Loc) -> Rows:
    if rows.scores is None and rows.confidence is None:
        message = (
            "A hand-off goes by the model's confidence. Give `y_score`, or `confidence` beside `y_pred`."
        )
        raise InputError((*loc, "confidence"), message, "missing")
    # The threshold that hands off every row lies just above the highest confidence, so just above 1 is fine.
    if min_confidence > 1.001 and len(rows) and rows.confidence_in_answers.max() <= 1:
        raise InputError(("min_confidence",), "A confidence lies between 0 and 1. Write 95% as 0.95.")
    return rows.cut_at(min_confidence)
