"""The group columns and the features, as the codes that the search counts by."""

from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.diagnosis.candidates import Axis, Span, cut
from scoreline.data.dataset import Dataset, in_slice_order
from scoreline.errors import InputError, quote
from scoreline.operations.diagnose.schemas import Condition
from scoreline.operations.diagnose.sentences import number
from scoreline.progress import tracked


@dataclass(frozen=True)
class GroupColumn:
    by: str
    axis: Axis
    codes: Array
    values: list[str | None]

    def condition(self, span: Span) -> Condition:
        return {"by": self.by, "value": self.values[span.first]}

    def words(self, span: Span) -> str:
        value = self.values[span.first]
        return f"{quote(self.by)} is {'missing' if value is None else quote(value)}"


@dataclass(frozen=True)
class FeatureColumn:
    by: str
    axis: Axis
    codes: Array
    edges: list[float]

    def condition(self, span: Span) -> Condition:
        if span.first == len(self.edges) - 1:
            return {"by": self.by, "value": None}
        return {"by": self.by, "low": self.edges[span.first], "high": self.edges[span.last + 1]}

    def words(self, span: Span) -> str:
        bins = len(self.edges) - 1
        bounds = []
        if span.first > 0:
            bounds.append(f"at least {number(self.edges[span.first])}")
        if span.last < bins - 1:
            bounds.append(f"below {number(self.edges[span.last + 1])}")
        return f"{quote(self.by)} is {'missing' if span.first == bins else ' but '.join(bounds)}"


SearchColumn = GroupColumn | FeatureColumn


def columns_to_search(dataset: Dataset) -> list[SearchColumn]:
    columns: list[SearchColumn] = []
    for by, column in dataset.groups.items():
        values = in_slice_order(column.present)
        codes = column.recode(values).astype(np.min_scalar_type(len(values)))
        columns.append(GroupColumn(by, Axis.of_values(len(values)), codes, values))
    rows, features = dataset.models[0].rows, dataset.columns.under("features")
    for by in tracked(features, "features", len(features)):
        if by in dataset.groups:
            message = f"{quote(by)} is both a group and a feature. Keep it as one of them."
            raise InputError(("features", by), message, "duplicate")
        numbers = dataset.columns.numbers("features", by)
        # A column of nothing but holes was not read as numbers.
        edges, codes = cut(np.full(len(rows), np.nan) if numbers is None else numbers, rows.count)
        bins = len(edges) - 1
        columns.append(FeatureColumn(by, Axis.of_bins(bins, bool(codes.max() == bins)), codes, edges))
    return columns
