"""Has the model got worse? The answer keeps its error rate however often the question is asked."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from scoreline.core.accumulators import Stored, canonical
from scoreline.core.arrays import Array
from scoreline.core.changes import Episode, as_counts, find_episodes
from scoreline.core.inference.measure import has_formula, measure
from scoreline.core.inference.padded import PADDED, Padded
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import Metric
from scoreline.core.rows import split_by
from scoreline.data.dataset import Dataset, Source, metric_options
from scoreline.data.few_labels import refuse_blind
from scoreline.errors import InputError, Loc
from scoreline.operations.decisions import (
    Extent,
    bound_of,
    choose,
    extent_of,
    measure_each,
    refuse_report_options,
)
from scoreline.operations.monitor.answer import (
    Alarm,
    Monitoring,
    MonitorOptions,
    MonitorRequest,
    PeriodResult,
    Subject,
    Watched,
    document,
    headline,
    records,
    schemas_for,
)
from scoreline.operations.operation import Operation
from scoreline.operations.summaries import MERGE, about_input, load_summaries, with_periods
from scoreline.progress import tracked
from scoreline.render import words
from scoreline.schemas.base import marked
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.reports import Change, Notice
from scoreline.schemas.times import TIME, Period, start_of, stored_period
from scoreline.settings import Limits
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.periods import describe, watched_metrics
from scoreline.tasks.reporting import prevalence_of
from scoreline.tasks.task import AnyTask
from scoreline.tasks.warnings import warning_if

# For each length of period: the default reference, the same for a check, and a year's worth. The first two
# cover whole days or weeks. They do not depend on the history, so that more of it changes no earlier verdict.
DEFAULTS = {"hour": (168, 24, 8760), "day": (28, 7, 365), "week": (12, 4, 52), "month": (6, 4, 12)}


@dataclass(frozen=True)
class History:
    """What a monitor judges, whether it comes from rows or from summaries."""

    period: Period
    # All rows, and then each slice, with what each of its periods holds, in order of time.
    series: list[tuple[Subject, dict[str, Any]]]
    # Measures what some periods hold as one sample.
    sample_of: Callable[[Sequence[Any]], Sample]
    has_predictions: bool
    extent: Extent
    warnings: list[Notice]


class Watch(NamedTuple):
    """One way in which a metric can go wrong."""

    metric: Metric
    rising: bool
    # Without one, the metric is watched against the reference.
    limit: float | None = None


def monitor(task: AnyTask, history: History, request: MonitorRequest, limits: Limits) -> Monitoring:
    refuse_report_options(request, "a monitor")
    if not (series := [each for each in history.series if each[1]]):
        raise InputError(("time",), "No row has a time.", "no_rows")
    watches = _watches(task, history, request)
    # Slices may appear at any time. In each period, those that have appeared by then share the risk.
    starts = Counter(next(iter(periods)) for _, periods in series)
    sharing = np.cumsum([starts[name] for name in series[0][1]]) * len(watches)
    risks = dict(zip(series[0][1], (1 - request.confidence_level) / sharing, strict=True))
    judged = [
        _Series(history, request, watches, *each, risks) for each in tracked(series, "slices", len(series))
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


def _load_history(task: AnyTask, source: Source, limits: Limits) -> History:
    request = cast(MonitorRequest, source.request)
    if request.summaries is not None:
        return _of_summaries(task, source, request, limits)
    if (TIME,) not in source.columns:
        message = "Give `time`, the column of times, beside the rows. Or give summaries made with it."
        raise InputError((TIME,), message, "missing")
    for name, field in task.request.model_fields.items():
        if field.is_required() and (name,) not in source.columns:
            raise InputError((name,), f"`{name}` is required. Add it.", "missing")
    return _of_rows(task, load_dataset(task, source, limits, by_period=True), request, limits)


def _of_rows(task: AnyTask, dataset: Dataset, request: MonitorRequest, limits: Limits) -> History:
    periods = {name: index for name, index in dataset.slices(TIME) if name is not None}
    rows, _ = dataset.models[0].rows.for_slices(periods.values())
    series: list[tuple[Subject, dict[str, Any]]] = [({"by": None, "value": None}, periods)]
    codes, size = dataset.groups[TIME].recode([*periods, None]), len(periods)
    for by in dataset.groups:
        for value, index in dataset.slices(by) if by != TIME else ():
            present, own = np.unique(codes[index], return_inverse=True)
            names = np.array([*periods, None], object)[present]
            parts = zip(names, split_by(own, len(names)), strict=True)
            series.append(({"by": by, "value": value}, {name: index[part] for name, part in parts if name}))
            size += len(names)
            limits.check(
                "max_slices", size, ("groups", by), "Each slice counts once for each of its periods."
            )

    def sample_of(parts: Sequence[Array]) -> Sample:
        return Sample.of(canonical(rows.take(np.concatenate(parts))), dataset.options)

    # Late labels may leave the newest periods without an estimate, so refuse only if no period has one.
    if periods and all((each := sample_of([part]).two_phase) and each.is_blind for part in periods.values()):
        refuse_blind(dataset)
    warnings = dataset.warnings + task.about_truth(dataset)
    return History(
        request.chosen_period, series, sample_of, rows.has_predictions, extent_of(dataset), warnings
    )


def _of_summaries(task: AnyTask, source: Source, request: MonitorRequest, limits: Limits) -> History:
    merging = MERGE.schemas[task.name].request
    allowed = merging.model_fields.keys() | MonitorOptions.model_fields.keys() | {"period", "timezone"}
    changed = [name for name, value in request if value != type(request).model_fields[name].default]
    if name := next((name for name, *_ in [*source.columns, *zip(changed)] if name not in allowed), None):
        raise InputError(
            (name,), f"`{name}` is for rows, and these are summaries. Leave one or the other out."
        )
    merge_request: Any = merging.model_construct(**{k: v for k, v in request if k in merging.model_fields})
    batch = load_summaries(task, replace(source, request=merge_request), limits)
    period, zone = stored_period(batch.group_names) or (None, None)
    if period is None:
        message = "These summaries have no periods. Summarise the rows with `time`."
        raise InputError(("summaries",), message, "summary_mismatch")
    for name, stored in ("period", period), ("timezone", zone):
        if getattr(request, name) not in (None, stored):
            message = (
                f"The summaries were cut by {period}, in {zone}, and cannot be cut again. Leave `{name}` out."
            )
            raise InputError((name,), message, "summary_mismatch")
    options = task.with_costs(metric_options(request, batch.edges, batch.top_k), request, batch.labels)

    def sample_of(parts: Sequence[Stored]) -> Sample:
        stored = parts[0] if len(parts) == 1 else batch.kind.merge(parts, batch.weighted)
        return Sample(batch.kind.from_stored(stored, batch.classes, options, batch.weighted))

    periods = {
        value: part for (by, value), part in with_periods(batch).slices.items() if by == TIME and value
    }
    extent: Extent = {"n": batch.n, "labelled": None, "clusters": None, "dropped": batch.dropped[None]}
    warnings = about_input(batch) + warning_if(
        "groups_not_watched",
        "A summary does not cross its groups with time, so only all rows together are watched.",
        len(batch.group_names) > 1,
    )
    whole: Subject = {"by": None, "value": None}
    return History(period, [(whole, periods)], sample_of, batch.has_predictions, extent, warnings)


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
    usual = [] if watches else watched_metrics(task, request)
    if request.has_costs:
        usual = ["cost"]
    for index, name in enumerate(request.metrics or usual):
        if all(check.metric != name for check in request.checks):
            metric = chosen(name, ("metrics", index))
            # A metric that is neither good nor bad, such as the prevalence, is watched both ways.
            ways = {"higher": [False], "lower": [True], "neutral": [False, True]}[metric.direction]
            watches += [Watch(metric, rising) for rising in ways]
    if request.has_costs and all(watch.metric.name != "cost" for watch in watches):
        message = "Costs are given, but none of these metrics uses them. Add `cost`, or leave the costs out."
        raise InputError(("metrics",), message)
    return list(dict.fromkeys(watches))


class _Series:
    """Measures and judges the periods of all rows, or of one slice."""

    def __init__(
        self,
        history: History,
        request: MonitorRequest,
        watches: Sequence[Watch],
        subject: Subject,
        periods: dict[str, Any],
        risks: dict[str, float],
    ) -> None:
        self._history, self._request, self._subject, self._risks = history, request, subject, risks
        self._periods, self._prevalence = periods, prevalence_of(request)
        self._metrics = list(dict.fromkeys(watch.metric for watch in watches))
        self._samples = [history.sample_of([part]) for part in periods.values()]
        self._padded = measure_each(self._metrics, self._samples, self._prevalence)
        self.looks = request.looks or DEFAULTS[history.period][2]
        self.alarms: list[Alarm] = []
        self.watched = [self._judge(m, [w for w in watches if w.metric is m]) for m in self._metrics]

    def _pooled(self, metric: Metric, names: Sequence[str]) -> Padded:
        sample = self._history.sample_of([self._periods[name] for name in names])
        if sample.lacks_labels(metric):
            message = (
                f"From {names[0]} to {names[-1]}, too many rows are like no labelled row to watch "
                f"`{metric.name}`. Score those rows to learn which, and label some of them."
            )
            raise InputError(("missing",), message, "no_labels")
        return measure([metric], replace(sample, prevalence=self._prevalence))

    def _judge(self, metric: Metric, watches: Sequence[Watch]) -> Watched:
        line, has_limit = self._metrics.index(metric), watches[0].limit is not None
        # A period without a value, or without an interval, is skipped.
        kept = np.flatnonzero((self._padded.variances[:, line] > 0).any(0))
        names: list[str] = np.array(list(self._periods))[kept].tolist()
        first = self._request.reference or DEFAULTS[self._history.period][has_limit]
        watched: Watched = {
            **self._subject,
            "metric": metric.name,
            "state": "too_early",
            "reference": None,
            "reference_until": None,
            "periods_needed": max(first + (not has_limit) - len(names), 0),
        }
        if watched["periods_needed"]:
            return watched
        reference = self._pooled(metric, names[:first])
        if not has_limit:
            watched |= {"reference": reference.value.item(), "reference_until": names[first - 1]}
        own = Padded(*(field[..., line, kept] for field in self._padded))
        risks, alarms = np.array([self._risks[name] for name in names]), list[Alarm]()
        for watch in watches:
            good, bad = (reference.floor.item(), reference.ceiling.item())[:: 1 if watch.rising else -1]
            normal: Array | float
            if (counts := self._plain_counts(watch, kept)) is not None:
                normal = counts[:, :first].sum(1)
            else:
                counts = as_counts(own, good, bad, favourable=True)
                normal = as_counts(reference, good, bad)[:, 0]
            if watch.limit is not None:
                normal = min(max((watch.limit - good) / (bad - good or 1), 0.0), 1.0)
            alarms += self._alarms(watch, names, find_episodes(counts, first, normal, risks, self.looks))
        self.alarms += alarms
        ongoing = any(each["recovered"] is None for each in alarms)
        watched["state"] = "alarm" if ongoing else "recovered" if alarms else "steady"
        return watched

    def _plain_counts(self, watch: Watch, kept: Array) -> Array | None:
        """The failures and the rows of these periods, for a proportion of equal, independent rows."""
        first, split = self._samples[kept[0]], watch.metric.split_at(self._prevalence)
        if not split or first.weightings.weighted or first.clusters:
            return None
        hits, misses = np.array([split(self._samples[index].counts) for index in kept], np.float64).T
        return np.array([hits if watch.rising else misses, hits + misses])

    def _alarms(self, watch: Watch, names: list[str], episodes: Iterator[Episode]) -> Iterator[Alarm]:
        (metric, rising, limit), normal_from, by = watch, 0, self._subject["by"]
        state = "higher" if rising else "lower"
        if limit is not None:
            state = "above " if rising else "below "
            state += words.percent(limit) if metric.split else words.exact(limit)
        place = "" if by is None else f" for {words.label(by)} = {words.quoted(self._subject['value'])}"
        for since, until, raised, recovered in episodes:
            earlier, normal_from = names[normal_from:since], until
            change: Change = {
                "metric": metric.name,
                "since": names[since],
                "until": names[until] if recovered else None,
                "before": self._pooled(metric, earlier).value.item() if earlier else None,
                "after": self._pooled(metric, names[since:until]).value.item(),
            }
            yield {
                **self._subject,
                **change,
                "limit": limit,
                "raised": names[raised],
                "recovered": names[recovered] if recovered else None,
                "message": describe(change, metric, self._history.period, [*self._risks][-1], state, place),
            }

    def results(self) -> Iterator[PeriodResult]:
        names = [metric.name for metric in self._metrics]
        limits = self._padded.limits(self._request.confidence_level)
        columns = np.array([self._padded.value, *limits]).T.tolist()
        for period, sample, found in zip(self._periods, self._samples, columns, strict=True):
            named = list(zip(names, found, strict=True))
            yield {
                **self._subject,
                "period": period,
                "n": (sample.two_phase or sample.weightings).n,
                "labelled": sample.two_phase.labelled if sample.two_phase else None,
                # Only NaN differs from itself.
                "metrics": {name: value if value == value else None for name, (value, *_) in named},
                "intervals": {
                    name: {"ci_low": low, "ci_high": high, "method": PADDED}
                    for name, (_, low, high) in named
                    if low <= high
                },
            }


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
    _load_history,
    monitor,
    example=_example,
    document=document,
    records=records,
    has_gauges=True,
    verdict=lambda answer: "fail" if answer["verdict"] == "alarm" else "pass",
    alerts=True,
)
