"""What monitor is asked, and what it answers: as fields for a program, and as a document for a reader."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from scoreline.operations.decisions import Constraint, Extent
from scoreline.operations.operation import Schemas, request_for
from scoreline.operations.summaries.schemas import Summary
from scoreline.render import breakdowns, measures, prose, words
from scoreline.render.document import (
    Cell,
    Context,
    Curves,
    Document,
    Guide,
    Records,
    Section,
    Series,
    Table,
    Tone,
)
from scoreline.schemas.base import WHOLE, Model, at_most, distinct
from scoreline.schemas.reports import Change, Described, Interval, Warned
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import Period, start_of
from scoreline.tasks.periods import is_during
from scoreline.tasks.task import AnyTask


class Limit(Constraint):
    """A floor or a ceiling that a metric must keep."""


class MonitorOptions(Model):
    summaries: list[Summary] | None = Field(
        None,
        min_length=1,
        fail_fast=True,
        description="In place of rows: summaries that were made with `time`.",
    )
    metrics: Annotated[list[str], Field(min_length=1, max_length=20), AfterValidator(distinct)] | None = (
        Field(
            None,
            description="What to watch against the reference. Default: `cost` if any cost is given; or else, "
            "without `checks`, as in diagnose.",
        )
    )
    checks: Annotated[list[Limit], at_most("max_checks")] = Field(
        [], description="Floors and ceilings. A metric that has one is watched against that alone."
    )
    reference: Annotated[int, Field(ge=3, le=10**6), WHOLE] | None = Field(
        None,
        description="How many of the first periods show normal behaviour. Default: 168 hours, 28 days, "
        "12 weeks or 6 months. A check needs them only to learn how much the metric wobbles, and takes "
        "24 hours, 7 days, 4 weeks or 4 months.",
    )
    looks: Annotated[int, Field(ge=1, le=10**9), WHOLE] | None = Field(
        None,
        description="Over this many periods, the risk of any false alarm is at most 1 - `confidence_level`. "
        "Default: a year's worth.",
    )


class MonitorRequest(MonitorOptions, Truth):
    """What the request has for every task. `schemas_for` adds the task's columns."""


class Subject(Described):
    by: str | None
    """The group column, or null for all rows."""
    value: str | None
    """The slice's value in it."""


class Alarm(Change, Subject):
    limit: float | None
    """The floor or ceiling that was crossed, or null for a change from the reference."""
    raised: str
    """The period that settled it. More history does not change this, or `since`."""
    recovered: str | None
    """The period that settled that the metric was back to normal, or null."""
    message: str
    """The same for a reader."""


class Watched(Subject):
    metric: str
    """The metric's name."""
    state: Literal["steady", "alarm", "recovered", "too_early"]
    """As of the latest period."""
    reference: float | None
    """The metric over the reference periods. Null for a check, and while it is too early."""
    reference_until: str | None
    """The last of those periods."""
    periods_needed: int
    """How many more periods must have a value before it can be judged."""


class PeriodResult(Subject):
    period: str
    """Its start, as a report names it."""
    n: int
    """Its rows, after `count`."""
    labelled: int | None
    """How many of them have the truth, with `missing` "estimate"; otherwise null."""
    metrics: dict[str, float | None]
    """The watched metrics; null where undefined, and the period is then skipped for that metric."""
    intervals: dict[str, Interval]
    """Their confidence intervals, each for this period alone."""


class Monitoring(Extent, Warned):
    verdict: Literal["steady", "alarm", "too_early"]
    """`alarm` if any was raised in this history, even one that has recovered."""
    message: str
    """The answer in a sentence."""
    alarms: list[Alarm]
    """Those that have not recovered come first, and then the earliest."""
    periods_needed: int
    """For `too_early`, how many more periods are needed; otherwise 0."""
    watched: list[Watched]
    """Each metric, on all rows and on each slice."""
    period: Period
    """The length of a period."""
    looks: int
    """The number of periods over which the risk is shared."""
    confidence_level: float
    """1 minus that risk, and the coverage of the intervals."""
    periods: list[PeriodResult]
    """Each period that has rows, in order of time: for all rows, and then for each slice."""


def schemas_for(task: AnyTask) -> Schemas:
    # Summaries can take the place of the rows, so no column is required.
    optional: dict[str, Any] = {
        name: (
            Annotated[field.annotation, *field.metadata] | None,
            Field(None, description=field.description),
        )
        for name, field in task.request.model_fields.items()
        if field.is_required()
    }
    about = "The history so far: rows with `time`, or `summaries`."
    request = request_for(
        task, "MonitorRequest", task.output, task.truth, MonitorRequest, about=about, **optional
    )
    return Schemas(request, Monitoring)


_MOST_PLOTS, _MOST_SENTENCES = 6, 10
_URGENT_FIRST = ("alarm", "recovered", "steady", "too_early")
_TONES: dict[str, Tone] = {"alarm": "bad", "recovered": "unsure", "steady": "good", "too_early": "unsure"}
_GAUGES = {
    "alarm": "1 while the metric has an alarm from which it has not recovered, otherwise 0.",
    "periods_needed": "How many more periods must have a value before the metric can be judged.",
    "reference": "The metric over the reference periods, or NaN.",
    "estimate": "The metric in the latest period, or NaN where it is undefined.",
    "ci_low": "Its lower confidence limit.",
    "ci_high": "Its upper confidence limit.",
    "n": "The rows of the latest period.",
    "labelled": "How many of those rows have their true label.",
}


def headline(answer: Monitoring) -> str:
    if answer["alarms"]:
        # A slice's alarm may come a day sooner, but a fall on all rows is the larger news.
        return min(answer["alarms"], key=lambda a: (bool(a["recovered"]), a["by"] is not None))["message"]
    if needed := answer["periods_needed"]:
        more = words.counted(needed, f"more {answer['period']}")
        return f"It is too early to tell. That takes {more} with a value of the metric."
    # A metric that has a limit is judged by that alone, so it may well have got worse.
    judged = dict.fromkeys(
        words.term(each["metric"])
        + (" has crossed its limit" if each["reference"] is None else " has got worse")
        for each in answer["watched"]
        if not each["periods_needed"]
    )
    return f"No alarm: there is no clear sign that {', or that '.join(judged)}."


def document(task: AnyTask, answer: Monitoring, context: Context[MonitorRequest]) -> Document:
    period, alarms, periods = answer["period"], answer["alarms"], _by_subject(answer["periods"])
    watched = sorted(answer["watched"], key=lambda each: _URGENT_FIRST.index(each["state"]))
    sentences = [a["message"] for a in alarms[:_MOST_SENTENCES] if a["message"] != answer["message"]]
    if answer["verdict"] != "too_early" and (waiting := [_name(w) for w in watched if w["periods_needed"]]):
        sentences.append(f"It is too early to judge these: {words.listed(waiting)}.")
    limits = [(check.metric, words.limits(check.min, check.max)) for check in context.options.checks]
    states = [
        [
            Cell(_name(each)),
            Cell(each["state"].replace("_", " "), tone=_TONES[each["state"]]),
            Cell(
                ", ".join(text for name, text in limits if name == each["metric"])
                or words.number(each["reference"])
            ),
            _cell(now, each["metric"]) if (now := _latest(periods, _subject(each))) else Cell("-"),
        ]
        for each in watched
    ]
    tables = [Table("What is watched", ["Metric", "State", "Reference", f"Latest {period}"], states, (0, 1))]
    if alarms:
        rows = [words.cells(_name(a), a["since"], a["raised"], a["recovered"] or "-") for a in alarms]
        tables.append(Table("Alarms", ["Metric", "Since", "Raised", "Recovered"], rows, (0, 1, 2, 3)))
    plots = [_plot(each, periods[_subject(each)], alarms, context.options) for each in watched[:_MOST_PLOTS]]
    whole = periods[None, None]
    names = list(whole[0]["metrics"])
    rows = [
        [*words.cells(each["period"], breakdowns.rows_of(each)), *(_cell(each, name) for name in names)]
        for each in reversed(whole)
    ]
    head = [period.capitalize(), "Rows", *map(words.title, names)]
    each_period = Table(f"Each {period}, latest first", head, rows, folded=True)
    risk = (
        f"If nothing gets worse, the risk of any alarm in {words.counted(answer['looks'], period)} is "
        f"at most {words.level(1 - answer['confidence_level'])}, however often you ask."
    )
    return Document(
        prose.title("Monitor", context.sources, [prose.rows(answer), words.counted(len(whole), period)]),
        answer["message"],
        _TONES[watched[0]["state"]],
        sentences,
        prose.warnings_of(answer["warnings"]),
        [Section(tables, plots), Section([each_period])],
        [risk, *prose.notes(context.columns, answer["confidence_level"])],
    )


def _subject(row: Mapping[str, Any]) -> tuple[str | None, str | None]:
    return row["by"], row["value"]


def _by_subject(periods: Sequence[PeriodResult]) -> dict[tuple[str | None, str | None], list[PeriodResult]]:
    found: dict[tuple[str | None, str | None], list[PeriodResult]] = {}
    for each in periods:
        found.setdefault(_subject(each), []).append(each)
    return found


def _latest(periods: Mapping[Any, list[PeriodResult]], subject: object) -> PeriodResult | None:
    """None for a slice that has no rows in the history's latest period."""
    last = periods[subject][-1]
    return last if last["period"] == periods[None, None][-1]["period"] else None


def _name(row: Watched | Alarm) -> str:
    place = "" if row["by"] is None else f" for {words.label(row['by'])} = {words.label(row['value'])}"
    return words.title(row["metric"]) + place


def _cell(period: Any, metric: str) -> Cell:
    return measures.cell(period, metric, [])


def _alarms_of(row: Mapping[str, Any], metric: str, alarms: Sequence[Alarm]) -> list[Alarm]:
    return [each for each in alarms if (*_subject(each), each["metric"]) == (*_subject(row), metric)]


def _plot(
    watched: Watched, periods: list[PeriodResult], alarms: list[Alarm], request: MonitorRequest
) -> Curves:
    name, own = watched["metric"], _alarms_of(watched, watched["metric"], alarms)
    x = {each["period"]: start_of(each["period"]).timestamp() for each in periods}
    points = {p["period"]: (x[p["period"]], y) for p in periods if (y := p["metrics"][name]) is not None}
    bars = [
        (x[p["period"]], ci["ci_low"], ci["ci_high"]) for p in periods if (ci := p["intervals"].get(name))
    ]
    series = [Series("Each period, with its interval", [*points.values()], "plain", "joined dots", bars)]
    if (last := watched["reference_until"]) and (level := watched["reference"]) is not None:
        ends = [(min(x.values()), level), (x[last], level)]
        series.append(Series(f"Reference: {words.number(level)}", ends, 0))
    for index, alarm in enumerate(own):
        during = [
            point for period, point in points.items() if is_during(period, alarm["since"], alarm["until"])
        ]
        series.append(Series("" if index else "Since the change", during, "bad", "joined dots"))
    limits = (y for check in request.checks if check.metric == name for y in (check.min, check.max))
    guides = [Guide(f"Limit: {words.exact(y)}", y=y) for y in limits if y is not None]
    guides += [
        Guide(f"Alarm raised: {each['raised']}", x=x[each["raised"]], colour="bad") for each in own[:3]
    ]
    ticks = breakdowns.time_ticks([(second, period) for period, second in x.items()])
    return Curves(_name(watched), "", words.title(name), series, guides, None, None, ticks)


def records(answer: Monitoring) -> Records:
    """A row for each period and metric. The gauges tell only the present, since Prometheus keeps the past."""

    def measured(period: Any, name: str) -> tuple[object, ...]:
        interval = period["intervals"].get(name, {})
        rows = period["n"], period["n"] if period["labelled"] is None else period["labelled"]
        return period["metrics"][name], interval.get("ci_low"), interval.get("ci_high"), *rows

    periods, history, present = _by_subject(answer["periods"]), [], []
    for each in answer["watched"]:
        key, name = _subject(each), each["metric"]
        own = _alarms_of(each, name, answer["alarms"])
        for period in periods[key]:
            alarm = any(is_during(period["period"], one["raised"], one["recovered"]) for one in own)
            history.append(
                (period["period"], *key, name, int(alarm), each["reference"], *measured(period, name))
            )
        state = int(each["state"] == "alarm"), each["periods_needed"], each["reference"]
        now = _latest(periods, key)
        present.append((*key, name, *state, *(measured(now, name) if now else (None, None, None, 0, 0))))
    gauges = Records(("by", "value", "metric", *_GAUGES), present, _GAUGES, "scoreline_monitor")
    head = [name for name in gauges.head if name != "periods_needed"]
    return Records(["period", *head], history, present=gauges)
