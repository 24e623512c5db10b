"""What threshold is asked, and what it answers: as fields for a program, and as a document for a reader."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self, cast

from pydantic import Field, model_validator

from scoreline.core.metrics import CATALOG
from scoreline.data.encoding import DEFAULT_THRESHOLD
from scoreline.errors import InputError
from scoreline.operations.decisions import Constraint, Extent
from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.render import measures, prose, words
from scoreline.render.document import PALETTE_SIZE, Context, Curves, Document, Guide, Section, Series, Table
from scoreline.schemas.base import at_most
from scoreline.schemas.reports import Described, Range, Warned
from scoreline.schemas.requests import Truth
from scoreline.tasks.document import report_document, title_facts
from scoreline.tasks.task import AnyTask

_BY_LABEL = "Each label's threshold", ("Label", "Threshold")


class ThresholdRequest(Truth):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    objective: str | None = Field(
        None,
        description="The metric to make as good as possible. Default: `cost` if any cost is given; or else "
        "`youden_j`, and `coverage` for multiclass.",
    )
    constraints: Annotated[list[Constraint], at_most("max_checks")] = Field([], description="What must hold.")
    assurance: float | None = Field(
        None,
        gt=0.5,
        le=0.9999,
        description="The chance, such as 0.95, that the constraints hold on new rows.",
    )

    @model_validator(mode="after")
    def _something_to_assure(self) -> Self:
        if self.assurance is not None and not self.constraints:
            message = (
                "`assurance` is the chance that constraints hold, and there are none. Add `constraints`."
            )
            raise InputError(("assurance",), message, "missing")
        return self


class OutOfBag(Described):
    metrics: dict[str, float | None]
    """Means of the objective and the constrained metrics, on the rows that each resample left out."""
    feasible_share: float
    """The proportion of resamples whose threshold also kept the constraints on the rows left out."""


class TriedThreshold(Described):
    threshold: float
    """One of the thresholds that were tried."""
    metrics: dict[str, float | None]
    """What it would give."""


class Choice(Described):
    feasible: bool
    """Whether any threshold keeps the constraints, and with `assurance` is shown to."""
    threshold: float | None
    """The best one. For multiclass, send it as `min_confidence`."""
    shortest_threshold: float | None
    """The number with the fewest digits that decides these rows as `threshold` does."""
    rows_needed: int | None
    """If these rows are too few for `assurance`: the fewest in all, of this mix, that could give it."""
    threshold_interval: Range | None
    """With `bootstrap`: where the choice falls in resamples."""
    out_of_bag: OutOfBag | None
    """With `bootstrap`: how the choice holds on rows that played no part in it."""
    curve: list[TriedThreshold]
    """By falling threshold: the cost if any is given, and for multiclass the coverage and its accuracy."""


class Goal(Extent, Warned):
    objective: str
    """The metric that the choice is best for."""
    assurance: float | None
    """As asked."""


class OneThreshold(Goal, Choice):
    pass


class ThresholdsByLabel(Goal):
    feasible: bool
    """Whether every label has a threshold."""
    labels: list[str]
    """The labels, in the order of `thresholds` and `choices`."""
    thresholds: list[float | None]
    """The best one for each label, or null if none keeps the constraints. Send the list as `threshold`."""
    rows_needed: int | None
    """The most that any label needs."""
    choices: list[Choice]
    """The details of each label's search."""


def schemas_for(task: AnyTask) -> Schemas | None:
    if (search := task.search) is None:
        return None
    about = "A model's scores, and what the threshold should achieve."
    request = request_for(task, "ThresholdRequest", search.output, task.truth, ThresholdRequest, about=about)
    base, report = ThresholdsByLabel if search.per_label else OneThreshold, cast(Any, task.report) | None
    return Schemas(
        request, answer_for(task, "ThresholdAnswer", base, report=(report, "The report at that threshold."))
    )


def _required(options: ThresholdRequest) -> str:
    return words.listed([words.kept(each.metric, each.min, each.max) for each in options.constraints], 8)


def why_none(answer: Any, options: ThresholdRequest, scope: str = "") -> tuple[str, str]:
    """Why no threshold was chosen, and what to do about it."""
    goal = (_required(options) or f"{words.term(answer['objective'])} defined") + scope
    if answer["rows_needed"] is not None:
        needed = words.size_needed(answer["rows_needed"], answer["n"], answer["clusters"])
        return (
            f"These {answer['n']:,} rows are too few to be sure that a threshold keeps {goal}.",
            f"That would take at least {needed}, or a lower `assurance`.",
        )
    if answer["assurance"] is None:
        return f"No threshold keeps {goal}.", "Loosen a limit, or improve the model."
    return (
        f"No threshold is {words.level(answer['assurance'])} sure to keep {goal} on new rows.",
        "Loosen a limit, lower the `assurance`, or improve the model.",
    )


def document(task: AnyTask, answer: Any, context: Context[ThresholdRequest]) -> Document:
    options, report, objective = context.options, answer["report"], answer["objective"]
    labels, choices, required = answer.get("labels"), answer.get("choices", [answer]), _required(options)
    if report is None:
        headline, advice = why_none(answer, options, " for every label" if labels else "")
        # Where each label has a threshold, the warnings name those that have none.
        warnings = [each for each in answer["warnings"] if labels or each["code"] != "no_feasible_threshold"]
        found = [
            words.cells(words.label(label), "none" if x is None else words.exact(x))
            for label, x in zip(labels or (), (each["shortest_threshold"] for each in choices), strict=False)
        ]
        return Document(
            prose.title("Threshold", context.sources, [prose.rows(answer)]),
            headline,
            "bad" if answer["rows_needed"] is None else "unsure",
            [words.plain(advice)],
            prose.warnings_of(warnings),
            [Section([Table(*_BY_LABEL, found)])] if labels else [],
            prose.notes(context.columns),
        )
    assert task.search is not None
    thresholds = [words.exact(choice["shortest_threshold"]) for choice in choices]
    values = (report.get("at_prevalence") or report)["metrics"]
    best = f"the {'lowest' if CATALOG[objective].direction == 'lower' else 'highest'} {words.term(objective)}"
    reason = (
        f"This gives each label {best}."
        if labels
        else f"This gives {best}: {words.number(values[objective])}."
    )
    if required and answer["assurance"] is not None:
        sure = words.level(answer["assurance"])
        reason += f" On new rows, we are {sure} sure that it keeps {required}."
    elif required:
        reason = f"You asked to keep {required}. Within that limit, {words.uncapitalized(reason)}"
    leading = list(
        dict.fromkeys((objective, *(each.metric for each in options.constraints), *task.search.plotted))
    )
    if labels:
        named = [
            f"{words.quoted(label)} at {each} or more" for each, label in zip(thresholds, labels, strict=True)
        ]
        headline = task.search.advice.format(words.listed(named))
        own = Section([_by_label(report, thresholds, leading)], _cost_plots(choices, labels))
    else:
        headline = task.search.advice.format(*thresholds)
        report = report | {"threshold": answer["shortest_threshold"]}
        plots = _cost_plots(choices, ["Cost"]) + _coverage_plots(answer, options)
        own = Section(plots=plots + _trade_off(report, options))
    scored = report_document(task, report, context, [name for name in leading if name in values])
    # With costs, the report's first two sentences give them, and they stay in front.
    sentences, opening = [scored.headline, *scored.sentences], 2 * options.has_costs
    if not options.has_costs or objective != "cost" or required:
        sentences.insert(opening, reason)
    first, *rest = scored.sections
    return replace(
        scored,
        title=prose.title("Threshold", context.sources, title_facts(task, report, with_threshold=False)),
        headline=f"{headline}, for the lowest cost." if objective == "cost" else f"{headline}.",
        sentences=sentences + ([] if labels else [*_cheaper(answer), *_stability(answer)]),
        warnings=list(dict.fromkeys([*prose.warnings_of(answer["warnings"]), *scored.warnings])),
        sections=[own, first, *rest] if labels else [first, own, *rest],
    )


def _by_label(report: Any, thresholds: Sequence[str], leading: Sequence[str]) -> Table:
    names = list(dict.fromkeys([*leading, "recall", "precision"]))
    rows = (
        ([words.label(each["label"]), x], each) for each, x in zip(report["classes"], thresholds, strict=True)
    )
    return measures.grid(*_BY_LABEL, rows, names)


def _cost_plots(choices: Sequence[Choice], names: Sequence[str]) -> list[Curves]:
    """The cost against the threshold, with the chosen one and 0.5 marked."""
    series, chosen = [], []
    for place, (choice, name) in enumerate(zip(choices[:PALETTE_SIZE], names, strict=False)):
        costs = ((point["threshold"], point["metrics"].get("cost")) for point in reversed(choice["curve"]))
        if points := [(x, y) for x, y in costs if y is not None]:
            series.append(Series(words.label(name), points, place, "steps"))
            chosen += [point for point in points if point[0] == choice["threshold"]]
    if not series:
        return []
    series.append(Series("The chosen threshold", chosen, "good", "dots"))
    guides = [Guide("The threshold 0.5", x=DEFAULT_THRESHOLD)]
    return [Curves("What each threshold would cost", "Threshold", "Cost per row", series, guides, None, None)]


def _coverage_plots(answer: Any, options: ThresholdRequest) -> list[Curves]:
    """The accuracy on the answered rows, against the proportion of rows that are answered."""
    x, y = "coverage", "selective_accuracy"
    tried = [*(point["metrics"] for point in answer["curve"]), answer["report"]["metrics"]]
    points = [(each[x], each[y]) for each in tried if each.get(y) is not None]
    if len(points) < 2:
        return []
    chosen = [points.pop()] if tried[-1][y] is not None else []
    series = [Series("Each threshold", points), Series("The chosen threshold", chosen, "good", "dots")]
    title = "Accuracy against coverage"
    return [Curves(title, words.title(x), words.title(y), series, _limits(options, [y]), y_range=None)]


def _limits(options: ThresholdRequest, names: Sequence[str]) -> list[Guide]:
    """A line for each limit on one of the plotted metrics, in that metric's colour."""
    return [
        Guide(f"Limit on {words.term(each.metric)}: {words.exact(y)}", y=y, colour=names.index(each.metric))
        for each in options.constraints
        for y in (each.min, each.max)
        if each.metric in names and y is not None
    ]


def _cheaper(answer: Choice) -> list[str]:
    """What the caller pays for another objective than the cost, or for a limit."""
    priced = [point for point in answer["curve"] if point["metrics"].get("cost") is not None]
    cheapest = min(priced, key=lambda point: point["metrics"]["cost"] or 0, default=None)
    cost = next(
        (each["metrics"]["cost"] for each in priced if each["threshold"] == answer["threshold"]), None
    )
    if cheapest is None or (cheapest["metrics"]["cost"] or 0) >= (cost or 0) * (1 - 1e-9):
        return []
    threshold = words.exact(cheapest["threshold"])
    return [f"The cheapest threshold is {threshold}, where {_values(cheapest['metrics'])}."]


def _values(metrics: Mapping[str, float | None]) -> str:
    return words.listed(
        [f"{words.term(name)} is {words.number(x)}" for name, x in metrics.items() if x is not None], 8
    )


def _stability(answer: Choice) -> list[str]:
    sentences = []
    if interval := answer["threshold_interval"]:
        span = f"{interval['ci_low']:.3g} to {interval['ci_high']:.3g}"
        sentences.append(f"With another sample of this size, the best threshold might range from {span}.")
    if (unseen := answer["out_of_bag"]) and (values := _values(unseen["metrics"])):
        sentences.append(f"When the threshold is chosen on some rows and tested on the others, {values}.")
    if unseen and unseen["feasible_share"] < 1:
        sentences.append(f"Your limits held in {words.percent(unseen['feasible_share'])} of those tests.")
    return sentences


def _trade_off(report: Any, options: ThresholdRequest) -> list[Curves]:
    """The whole range of thresholds, and the part around the chosen one."""
    metrics, threshold = report["metrics"], report["threshold"]
    rows = {
        each["threshold"]: (each["tpr"], None if each["fpr"] is None else 1 - each["fpr"], each["precision"])
        for each in report.get("curve", ())
        if each["threshold"] is not None
    }
    if not rows:
        return []
    names = ("recall", "specificity", "precision")
    rows[threshold] = (metrics["recall"], metrics["specificity"], metrics["precision"])
    tried = sorted(rows)
    guides = [Guide(f"The threshold {words.exact(threshold)}", x=threshold), *_limits(options, names)]

    def plot(title: str, shown: list[float]) -> Curves:
        series = [
            Series(words.title(name), [(x, y) for x in shown if (y := rows[x][i]) is not None], i, "steps")
            for i, name in enumerate(names)
        ]
        return Curves(title, "Threshold", "Proportion", series, guides, None, None)

    place, reach = tried.index(threshold), max(len(tried) // 8, 3)
    near = tried[max(place - reach, 0) : place + reach + 1]
    plots = [plot("What each threshold would give", tried)]
    if len(near) < len(tried) / 2:
        plots.append(plot("The trade-off around the threshold", near))
    return plots
