"""The search for slices that diagnose, compare and gate share: its columns, findings and words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from scoreline.core.arrays import Array
from scoreline.core.diagnosis import Finding, Search
from scoreline.core.diagnosis.candidates import Axis, Candidates, Span, bin_feature, count_candidates, rows_in
from scoreline.core.inference.estimates import Estimand, estimate, estimators
from scoreline.core.metrics import CATALOG, Metric
from scoreline.core.rows import Rows
from scoreline.data.columns import Column, Labels
from scoreline.data.dataset import Dataset, in_slice_order
from scoreline.errors import InputError, listing, quote
from scoreline.render import words
from scoreline.render.document import MOST_BARS, Bar, Cell, Guide, Intervals, Section, Table
from scoreline.schemas.base import WHOLE, Name
from scoreline.schemas.columns import Ids, Numbers
from scoreline.schemas.reports import Described, Notice
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import TIME
from scoreline.tasks.reporting import prevalence_of
from scoreline.tasks.task import AnyTask
from scoreline.tasks.warnings import warning_if

# About 26 features with the default metrics of binary. Past this, the correction drowns all but huge faults.
MOST_CANDIDATES = 2_000_000


class SearchRequest(Truth):
    features: dict[Name, Numbers] | None = Field(
        None, description="Numeric columns, cut near their deciles into ranges to search."
    )
    id: Ids | None = Field(
        None, description="Each row's id, to name rows by. Models' files are joined on it."
    )
    limit: Annotated[int, Field(ge=1, le=10_000), WHOLE] = Field(
        10, description="The most entries in each list of slices or rows that were found."
    )


class ValueCondition(Described):
    by: str
    """A group column, or a feature."""
    value: str | None
    """The rows' value in it. For a feature it is null: the rows that have no number."""


class RangeCondition(Described):
    by: str
    """A feature."""
    low: float
    """The lower end, included."""
    high: float
    """The upper end, not included."""


Condition = ValueCondition | RangeCondition


class FoundSlice(Described):
    where: list[Condition]
    """One or two conditions, which the slice's rows all meet."""
    metric: str
    """The metric on which it is worse."""
    n: int
    """Its rows, after `count`."""
    support: int
    """Those of them that the metric is a proportion of: for recall, the positives."""
    value: float
    """The metric on the slice."""
    ci_low: float
    """The lower limit of `value` minus what it is compared with. It does not allow for the search."""
    ci_high: float
    """The upper limit."""
    p_adjusted: float
    """The one-sided p-value, with Holm's correction for `slices_tried`."""
    message: str
    """The same for a reader."""


@dataclass(frozen=True)
class SearchColumn:
    """A group with its values, or a feature with the edges of its bins, as codes to count by."""

    by: str
    axis: Axis
    codes: Array
    values: Sequence[str | None] = ()
    edges: Sequence[float] = ()

    @staticmethod
    def of(by: str, column: Column, count: Array | None) -> "SearchColumn":
        if isinstance(column, Labels):
            values = in_slice_order(column.present)
            codes = column.recode(values).astype(np.min_scalar_type(len(values)))
            return SearchColumn(by, Axis.of_values(len(values)), codes, values)
        edges, codes = bin_feature(np.asarray(column), count)
        bins = len(edges) - 1
        return SearchColumn(by, Axis.of_bins(bins, bool(codes.max() == bins)), codes, edges=edges)

    def condition(self, span: Span) -> Condition:
        if self.values or span.first == len(self.edges) - 1:
            return {"by": self.by, "value": self.values[span.first] if self.values else None}
        return {"by": self.by, "low": self.edges[span.first], "high": self.edges[span.last + 1]}


class SliceSpace:
    """The columns to search: the groups and the features, without those that repeat a model's output."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, named = dataset, dict[str, Column](dataset.groups)
        for by in dataset.columns.under("features"):
            if by in named:
                message = f"{quote(by)} is both a group and a feature. Keep it as one of them."
                raise InputError(("features", by), message, "duplicate")
            # A column of nothing but missing values was not read as numbers.
            numbers = dataset.columns.numbers("features", by)
            named[by] = np.full(dataset.columns.rows, np.nan) if numbers is None else numbers
        outputs = [by for by, column in named.items() if is_output(column, dataset)]
        count = dataset.models[0].rows.count
        self.columns = [
            SearchColumn.of(by, column, count) for by, column in named.items() if by not in outputs
        ]
        self.warnings: list[Notice] = warning_if(
            "output_not_searched",
            f"The search leaves out {listing(outputs)}, which repeats a model's output. Every model misses "
            "the rows to which it gives a low score, so such a slice would say nothing.",
            outputs,
        )

    def search(
        self,
        models: Sequence[Rows],
        metrics: Sequence[Metric],
        level: float,
        searches: int = 1,
        margin: float = 0,
    ) -> Search | None:
        """None if there is no slice to try."""
        axes, features = [column.axis for column in self.columns], self._dataset.columns.under("features")
        if not (size := count_candidates(axes) * len(metrics)):
            return None
        # Groups also serve to slice a comparison, so too many of their values only stop the crossing there.
        if size > MOST_CANDIDATES and (features or len(models) == 1):
            message = (
                f"These columns and metrics make {size:,} candidate slices, and at most {MOST_CANDIDATES:,} "
                "can be tried. Give fewer `features` or `metrics`, or fewer or coarser `groups`."
            )
            raise InputError(("features" if features else "groups",), message, "limit_exceeded")
        codes, candidates = (
            [column.codes for column in self.columns],
            Candidates(axes, size <= MOST_CANDIDATES),
        )
        return Search(models, metrics, codes, candidates, self._dataset.options, 1 - level, searches, margin)

    def conditions(self, found: Finding) -> list[Condition]:
        return [self.columns[span.column].condition(span) for span in found.where]

    def describe(self, found: Finding, value: float, low: float, high: float) -> FoundSlice:
        return {
            "where": self.conditions(found),
            "metric": found.metric.name,
            "n": found.rows,
            "support": int(found.contrast.first.repeats.sum()),
            "value": value,
            "ci_low": low,
            "ci_high": high,
            "p_adjusted": found.p_adjusted,
            "message": "",
        }


@np.errstate(all="ignore")
def is_output(column: Column, dataset: Dataset) -> bool:
    """Whether it is a model's predictions or scores, or numbers that a threshold makes its predictions."""
    for rows in (model.rows for model in dataset.models):
        if isinstance(column, Labels):
            # Where the truth never varies, a group that is all wrong is the very fault to be found.
            varies = rows.target_type != "multilabel" and (rows.truth != rows.truth[0]).any()
            if varies and np.array_equal(column.recode(dataset.labels), rows.predicted):
                return True
            continue
        values, flagged = np.asarray(column), rows.predicted
        outputs = [each.reshape(len(rows), -1) for each in (rows.scores, rows.confidence) if each is not None]
        for each in outputs:
            alike = each[:, np.isclose(each[0], values[0])]
            if np.isclose(alike, values[:, None]).all(0).any():
                return True
        # This finds the score on another scale, such as a logit, and beside predictions that came without it.
        if rows.target_type == "binary" and not rows.truth.all() and flagged.any() and not flagged.all():
            high, low = values[flagged], values[~flagged]
            if high.min() > low.max() or low.min() > high.max():
                return True
    return False


def input_rows(dataset: Dataset, rows: Array) -> Array:
    """The places of these rows in the input, which may have had more."""
    return rows if dataset.input_rows is None else dataset.input_rows[rows]


def ids_of(dataset: Dataset, rows: Array) -> list[str] | None:
    if (ids := dataset.columns.labels("id")) is not None:
        return [ids.names[code] or "" for code in ids.codes[rows].tolist()]
    kept = dataset.source.ids
    return None if kept is None else list(kept.take(input_rows(dataset, rows)).to_pylist())


def in_words(where: Sequence[Condition], periods: Mapping[Any, str] | None = None) -> str:
    def phrase(condition: Condition) -> str:
        by = words.label(condition["by"])
        if "value" not in condition:
            return f"{by} is from {words.exact(condition['low'])} to under {words.exact(condition['high'])}"
        value = condition.get("value")
        if periods and by == TIME and value:
            return f"{by} is {periods[value]}"
        return f"{by} is {words.quoted(value) if isinstance(value, str) else 'missing'}"

    return " and ".join(map(phrase, where))


def beyond_chance(found: FoundSlice, tried: int) -> str:
    return f"{words.chance(found['p_adjusted'])}, corrected for the {words.counted(tried, 'slice')} tried"


def slices_section(title: str, slices: Sequence[tuple[FoundSlice, float]], own: str, other: str) -> Section:
    """A table and a plot of slices, each with the value that it is compared with."""
    rows, bars = [], []
    for found, reference in slices:
        place, difference = in_words(found["where"]), found["value"] - reference
        rows.append(
            [
                Cell(place, f"{words.counted(found['n'], 'row')}, {words.chance(found['p_adjusted'])}"),
                *words.cells(
                    words.title(found["metric"]), words.number(found["value"]), words.number(reference)
                ),
                Cell(words.signed(difference), words.span(found["ci_low"], found["ci_high"])),
            ]
        )
        name = f"{place}: {words.term(found['metric'])}"
        bars.append(Bar(name, difference, (found["ci_low"], found["ci_high"]), "bad"))
    table = Table(f"{title}, clearest first", ["Where", "Metric", own, other, "Difference"], rows, (0, 1))
    title, axis = title + words.selection(len(rows), "clearest"), f"{own} minus {other.lower()}"
    plot = Intervals(title, axis, bars[:MOST_BARS], [Guide("No difference", x=0)])
    return Section([table], [plot]) if rows else Section()


# The regressions that get a sentence, and the broken rows that a sentence names.
_TOLD, _NAMED = 2, 5


class Flips(Described):
    fixed: int
    """The rows, after `count`, that only the new model gets right. Only labelled rows count."""
    broken: int
    """Those that only the old model gets right."""
    examples: list[str] | list[int]
    """Up to `limit` broken rows: their ids or, without `id`, their positions in the input from 0."""


class Regression(FoundSlice):
    incumbent: float
    """The old model's value on the slice. `value` is the new model's."""


class Changes(Described):
    flips: Flips | None
    """Null without an old model, or if a model has no predictions."""
    regressions: list[Regression]
    """The slices in which the new model is worse than the old beyond chance, the strongest evidence first."""
    slices_tried: int
    """How many slices had a row that flipped, each counted once for each metric."""


def is_paired(metric: Metric, request: SearchRequest) -> bool:
    """Whether the two models' difference in it is that between the rows fixed and the rows broken."""
    return metric.paired and metric.direction != "neutral" and bool(metric.split_at(prevalence_of(request)))


def searched_metrics(names: Iterable[str], request: SearchRequest) -> list[Metric]:
    return [CATALOG[name] for name in dict.fromkeys(names) if is_paired(CATALOG[name], request)]


def rows_of(found: Finding, space: SliceSpace) -> Array:
    return np.flatnonzero(rows_in(found.where, [column.codes for column in space.columns]))


def find_changes(
    task: AnyTask,
    dataset: Dataset,
    request: SearchRequest,
    space: SliceSpace,
    models: Sequence[Rows],
    asked: Iterable[str],
    searches: int = 1,
) -> Changes:
    """`models` are the new one and the old. The `asked` metrics are searched beside the task's usual ones."""
    if len(models) < 2 or not all(rows.has_predictions for rows in models):
        return {"flips": None, "regressions": [], "slices_tried": 0}
    # A row that is handed off to a person is no mistake.
    handed_off = " A row that is handed off counts as right." * any(
        rows.proposed is not None for rows in models
    )
    models = [
        replace(rows, predicted=np.where(rows.answers != rows.predicted, rows.truth, rows.predicted))
        for rows in models
    ]
    known = True if models[0].labelled is None else models[0].labelled
    new, old = ((rows.truth == rows.predicted) & known for rows in models)
    fixed, broken, count = np.flatnonzero(new & ~old), np.flatnonzero(old & ~new), models[0].repeats
    ids = ids_of(dataset, broken)
    # Sorting the ids keeps the examples the same in any order of the rows.
    examples = input_rows(dataset, broken[: request.limit]).tolist() if ids is None else sorted(set(ids))
    metrics = searched_metrics([*task.diagnosed_metrics, *asked], request)
    search = space.search(models, metrics, request.confidence_level, searches)
    regressions: list[Regression] = []
    for found in search.proven(request.limit) if search else ():
        estimand, members = (
            Estimand(found.metric, dataset.options, request.confidence_level),
            rows_of(found, space),
        )
        both = estimators(estimand, [rows.take(members) for rows in models])
        low, high, _ = estimate(both).interval or (-1.0, 1.0, "")
        value, before = (model.value or 0.0 for model in both)
        row = space.describe(found, value, low, high)
        row["message"] = (
            f"Where {in_words(row['where'])} ({words.counted(row['n'], 'row')}), {words.term(row['metric'])} "
            f"went from {words.percent(before)} to {words.percent(value)}. That is unlikely to be chance "
            f"({beyond_chance(row, search.tests if search else 0)}).{handed_off}"
        )
        regressions.append({**row, "incumbent": before})
    return {
        "flips": {
            "fixed": int(count[fixed].sum()),
            "broken": int(count[broken].sum()),
            "examples": examples[: request.limit],
        },
        "regressions": regressions,
        "slices_tried": search.tried if search else 0,
    }


def about_changes(changes: Changes, new: str, old: str, labelled: int | None) -> list[str]:
    """Where the new model got worse, and then how many rows it fixed and broke."""
    if (flips := changes["flips"]) is None:
        return []
    sentences = [each["message"] for each in changes["regressions"][:_TOLD]]
    if sentences:
        sentences[0] = f"{words.capitalized(new)} is worse than {old} in some slices. {sentences[0]}"
    elif changes["slices_tried"]:
        sentences.append(f"There is no slice in which {new} is clearly worse than {old}.")
    names = [
        words.quoted(each) if isinstance(each, str) else f"row {each}" for each in flips["examples"][:_NAMED]
    ]
    examples = f", such as {words.listed(names, _NAMED)}" if names else ""
    noun = "row" if labelled is None else "labelled row"
    counts = f"fixes {words.counted(flips['fixed'], noun)} and breaks {flips['broken']:,}"
    return [*sentences, f"Compared with {old}, {new} {counts}{examples}."]
