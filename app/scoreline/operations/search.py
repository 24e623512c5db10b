"""The search for slices that diagnose, compare and gate share: its columns, findings and words."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from scoreline.core.arrays import Array
from scoreline.core.diagnosis import Finding, Search, is_sampled
from scoreline.core.diagnosis.candidates import Axis, Candidates, Span, count_candidates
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
from scoreline.tasks.warnings import warning_if

# About 26 features with the default metrics of binary. Past this, the correction drowns all but huge faults.
MOST_CANDIDATES = 2_000_000
# The regressions that get a sentence, and the broken rows that a sentence names.
_TOLD, _NAMED = 2, 5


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
    flips_are_sampled: bool
    """True with unequal weights or few labels. Then `flips` does not tell which model is better."""
    regressions: list[Regression]
    """The slices in which the new model is worse than the old beyond chance, the strongest evidence first."""
    slices_tried: int
    """How many slices had a row that flipped, each counted once for each metric."""
    metrics_searched: list[str]
    """The metrics in which `regressions` were looked for. It says nothing of any other."""


def axis_of(by: str, column: Column, dataset: Dataset) -> Axis:
    if not isinstance(column, Labels):
        return Axis.of_feature(by, np.asarray(column), dataset.models[0].rows.count)
    values = in_slice_order(column.present)
    return Axis.of_group(by, column.recode(values), values)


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
        self.axes = [axis_of(by, column, dataset) for by, column in named.items() if by not in outputs]
        self.warnings: list[Notice] = warning_if(
            "output_not_searched",
            f"The search leaves out {listing(outputs)}, which repeats a model's output. Every model misses "
            "the rows to which it gives a low score, so such a slice would say nothing.",
            outputs,
        )

    def candidates(self, metrics: int, models: int) -> Candidates | None:
        """None if there is no slice to try."""
        if not (size := count_candidates(self.axes) * metrics):
            return None
        features = self._dataset.columns.under("features")
        # Groups also serve to slice a comparison, so too many of their values only stop the crossing there.
        if size > MOST_CANDIDATES and (features or models == 1):
            message = (
                f"These columns and metrics make {size:,} candidate slices, and at most {MOST_CANDIDATES:,} "
                "can be tried. Give fewer `features` or `metrics`, or fewer or coarser `groups`."
            )
            raise InputError(("features" if features else "groups",), message, "limit_exceeded")
        return Candidates(self.axes, crossed=size <= MOST_CANDIDATES)

    def search(
        self, models: Sequence[Rows], metrics: list[Metric], level: float, searches: int = 1
    ) -> Search | None:
        if (candidates := self.candidates(len(metrics), len(models))) is None:
            return None
        return Search(models, metrics, candidates, self._dataset.options, level, searches)

    def conditions(self, where: Sequence[Span]) -> list[Condition]:
        def condition(axis: Axis, first: int, last: int) -> Condition:
            if axis.values or first == len(axis.edges) - 1:
                return {"by": axis.name, "value": axis.values[first] if axis.values else None}
            return {"by": axis.name, "low": axis.edges[first], "high": axis.edges[last + 1]}

        return [condition(self.axes[column], first, last) for column, first, last in where]

    def describe(self, found: Finding) -> FoundSlice:
        assert found.interval is not None
        return {
            "where": self.conditions(found.where),
            "metric": found.metric.name,
            "n": found.n,
            "support": found.support,
            "value": found.value,
            "ci_low": found.interval[0],
            "ci_high": found.interval[1],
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
    return f"{words.chance(found['p_adjusted'])}, corrected for making {words.counted(tried, 'test')}"


def slices_section(title: str, slices: Sequence[Any], reference: str, own: str, other: str) -> list[Section]:
    """A table and a plot of found slices, if there are any. Each is compared with its field `reference`."""
    rows, bars = [], []
    for found in slices:
        place, difference = in_words(found["where"]), found["value"] - found[reference]
        rows.append(
            [
                Cell(place, f"{words.counted(found['n'], 'row')}, {words.chance(found['p_adjusted'])}"),
                Cell(words.title(found["metric"])),
                Cell(words.number(found["value"])),
                Cell(words.number(found[reference])),
                Cell(words.signed(difference), words.span(found["ci_low"], found["ci_high"])),
            ]
        )
        name = f"{place}: {words.term(found['metric'])}"
        bars.append(Bar(name, difference, (found["ci_low"], found["ci_high"]), "bad"))
    table = Table(f"{title}, clearest first", ["Where", "Metric", own, other, "Difference"], rows, (0, 1))
    title, axis = title + words.selection(len(rows), "clearest"), f"{own} minus {other.lower()}"
    plot = Intervals(title, axis, bars[:MOST_BARS], [Guide("No difference", x=0)])
    return [Section([table], [plot])] if rows else []


def paired_metrics(names: Iterable[str], request: SearchRequest) -> list[Metric]:
    """Those in which two models differ by the rows fixed less the rows broken."""
    metrics, prevalence = (CATALOG[name] for name in dict.fromkeys(names)), prevalence_of(request)
    return [
        each for each in metrics if each.paired and each.direction != "neutral" and each.split_at(prevalence)
    ]


def find_changes(
    dataset: Dataset,
    request: SearchRequest,
    space: SliceSpace,
    models: Sequence[Rows],
    metrics: Iterable[str],
    searches: int = 1,
) -> Changes:
    """What changed from an old model to a new one. `models` has the new one first."""
    changes: Changes = {
        "flips": None,
        "flips_are_sampled": is_sampled(models[0]),
        "regressions": [],
        "slices_tried": 0,
        "metrics_searched": [],
    }
    if len(models) < 2 or not all(rows.has_predictions for rows in models):
        return changes
    hands_off = any(rows.proposed is not None for rows in models)
    changes["flips"], paired = _flips(dataset, *models, limit=request.limit), paired_metrics(metrics, request)
    if (search := space.search(models, paired, request.confidence_level, searches)) is None:
        return changes
    for found in search.proven(request.limit):
        row = space.describe(found)
        row["message"] = (
            f"Where {in_words(row['where'])} ({words.counted(found.n, 'row')}), {words.term(row['metric'])} "
            f"went from {words.percent(found.reference)} to {words.percent(found.value)}. "
            f"That is unlikely to be chance ({beyond_chance(row, search.tests)})."
        ) + " A row that is handed off counts as a miss." * hands_off
        changes["regressions"].append({**row, "incumbent": found.reference})
    return changes | {"slices_tried": search.tried, "metrics_searched": [each.name for each in paired]}


def _flips(dataset: Dataset, new: Rows, old: Rows, *, limit: int) -> Flips:
    known = True if new.labelled is None else new.labelled
    is_right, was_right = ((rows.truth == rows.predicted) & known for rows in (new, old))
    fixed, broken = np.flatnonzero(is_right & ~was_right), np.flatnonzero(was_right & ~is_right)
    ids, count = ids_of(dataset, broken), new.repeats
    # Sorting the ids keeps the examples the same in any order of the rows.
    examples = input_rows(dataset, broken[:limit]).tolist() if ids is None else sorted(set(ids))[:limit]
    return {"fixed": int(count[fixed].sum()), "broken": int(count[broken].sum()), "examples": examples}


def about_changes(changes: Changes, new: str, old: str) -> list[str]:
    """Where the new model got worse, and then how many rows it fixed and broke."""
    if (flips := changes["flips"]) is None:
        return []
    sentences = [each["message"] for each in changes["regressions"][:_TOLD]]
    if sentences:
        sentences[0] = f"{words.capitalized(new)} is worse than {old} in some slices. {sentences[0]}"
    elif changes["slices_tried"] and (terms := [words.term(name) for name in changes["metrics_searched"]]):
        sentences.append(f"A search of {words.listed(terms, 9)} found no slice where {new} is clearly worse.")
    shown, examples = flips["examples"][:_NAMED], ""
    if shown and isinstance(shown[0], str):
        examples = words.listed([words.quoted(str(each)) for each in shown], _NAMED)
    elif shown:
        numbers = words.listed([str(each) for each in shown], _NAMED)
        examples = f"row{'s' * (len(shown) > 1)} {numbers} (counted from 0)"
    if changes["flips_are_sampled"]:
        return sentences + [f"To see what {new} breaks, look at {examples}."] * bool(shown)
    counts = f"fixes {words.counted(flips['fixed'], 'row')} and breaks {flips['broken']:,}"
    return [*sentences, f"Compared with {old}, {new} {counts}{examples and ', such as '}{examples}."]
