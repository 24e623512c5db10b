"""Has the model got worse? The answer keeps its error rate however often the question is asked."""

from collections import Counter
from typing import Any

import numpy as np

from scoreline.core.inference.measure import has_formula
from scoreline.core.metrics import Metric
from scoreline.errors import InputError, Loc
from scoreline.operations.decisions import bound_of, choose
from scoreline.operations.monitor.document import document, headline, records
from scoreline.operations.monitor.history import History, load_history
from scoreline.operations.monitor.schemas import (
    Monitoring,
    MonitorRequest,
    schemas_for,
)
from scoreline.operations.monitor.series import Judged, Watch
from scoreline.operations.operation import Operation
from scoreline.progress import tracked
from scoreline.render import words
from scoreline.schemas.base import marked
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.times import start_of
from scoreline.settings import Limits
from scoreline.tasks.periods import watched_metrics
from scoreline.tasks.reporting import prevalence_of
from scoreline.tasks.task import AnyTask
from scoreline.tasks.warnings import warning_if


def monitor(task: AnyTask, history: History, request: MonitorRequest, limits: Limits) -> Monitoring:
    if request.interval_method == "standard" or getattr(request, "extras", None):
        name = "interval_method" if request.interval_method == "standard" else "extras"
        raise InputError(
            (name,), f"`{name}` is an option of reports, and no alarm depends on it. Leave it out."
        )
    if not (series := [each for each in history.series if each[1]]):
        raise InputError(("time",), "No row has a time.", "no_rows")
    watches = _watches(task, history, request)
    # Slices may appear at any time. In each period, those that have appeared by then share the risk.
    starts = Counter(next(iter(periods)) for _, periods in series)
    sharing = np.cumsum([starts[name] for name in series[0][1]]) * len(watches)
    risks = dict(zip(series[0][1], (1 - request.confidence_level) / sharing, strict=True))
    judged = [
        Judged(history, request, watches, *each, risks) for each in tracked(series, "slices", len(series))
    ]
    watched = [each for one in judged for each in one.watched]
    alarms = [each for one in judged for each in one.alarms]
    needed = 0 if alarms else min(each["periods_needed"] for each in watched)
    periods = [each for one in judged for each in one.results()]
    timeless = history.extent["n"] - sum(each["n"] for each in periods if each["by"] is None)
    left_out = f"The periods leave out {words.counted(timeless, 'row')} with no time."
    answer: Monitoring = {
        "verdict": "alarm" if alarms else "too_early" if needed else "steady",
        "message": "",
        "alarms": sorted(alarms, key=lambda each: (bool(each["recovered"]), start_of(each["raised"]))),
        "periods_needed": needed,
        "watched": watched,
        "period": history.period,
        "looks": judged[0].looks,
        "confidence_level": request.confidence_level,
        **history.extent,
        "warnings": history.warnings + warning_if("rows_without_time", left_out, timeless),
        "periods": periods,
    }
    return answer | {"message": headline(answer)}


def _watches(task: AnyTask, history: History, request: MonitorRequest) -> list[Watch]:
    prevalence = prevalence_of(request)
    counts = history.sample_of([*history.series[0][1].values()][:1]).counts
    # An alarm needs each period's variance, and a range within which the metric can stand for a proportion.
    allowed = [
        each
        for each in task.metrics
        if each.interval
        and has_formula(each, task.target_type)
        and (each.limits or np.isfinite(each.high - each.low))
        and (prevalence is None or each.needs == "matrix" or each.prevalence_free)
    ]

    def chosen(name: str, loc: Loc) -> Metric:
        metric = choose(name, allowed, loc, "a metric that can be watched")
        if metric.needs_predictions and not history.has_predictions:
            message = f"`{name}` needs predictions, and these scores leave [0, 1]. Give `threshold`."
            raise InputError(("threshold",), message, "missing")
        if not metric.can_read(counts):
            raise InputError(loc, f"`{name}` cannot be watched. {words.reason(metric.why_undefined(counts))}")
        return metric

    watches = []
    for index, check in enumerate(request.checks):
        bound = bound_of(check, chosen(check.metric, ("checks", index, "metric")), ("checks", index))
        sides = (False, bound.low), (True, bound.high)
        watches += [Watch(bound.metric, rising, limit) for rising, limit in sides if limit is not None]
    for index, name in enumerate(watched_metrics(task, request) if request.metrics or not watches else ()):
        if all(check.metric != name for check in request.checks):
            metric = chosen(name, ("metrics", index))
            # A metric that is neither good nor bad, such as the prevalence, is watched both ways.
            ways = {"higher": [False], "lower": [True], "neutral": [False, True]}[metric.direction]
            watches += [Watch(metric, rising) for rising in ways]
    return list(dict.fromkeys(watches))


def _example(task: AnyTask) -> dict[str, Any]:
    """The task's example on each of five days."""
    rows, columns = task.example.rows, marked(task.request, ColumnType)
    lists = {name: value for name, value in rows.items() if name in columns and isinstance(value, list)}
    days = [f"2026-03-0{day}" for day in range(1, 6) for _ in next(iter(lists.values()))]
    groups = {"groups": {by: values * 5 for by, values in rows["groups"].items()}} if "groups" in rows else {}
    return rows | {name: value * 5 for name, value in lists.items()} | groups | {"time": days, "reference": 3}


MONITOR = Operation(
    "monitor",
    "Say whether a model has got worse",
    "decisions",
    schemas_for,
    load_history,
    monitor,
    example=_example,
    document=document,
    records=records,
    has_gauges=True,
    verdict=lambda answer: "fail" if answer["verdict"] == "alarm" else "pass",
    alerts=True,
)
