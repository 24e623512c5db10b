"""How a change over time is put into words, and a report's look back for a lasting fall."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.changes import find_lasting_rise
from scoreline.core.inference.measure import measure
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import Metric
from scoreline.render import words
from scoreline.schemas.reports import Change, Fall, Report, SliceKey
from scoreline.schemas.times import TIME, Period, start_of
from scoreline.tasks.measures import SliceStats
from scoreline.tasks.task import AnyTask

Periods = dict[str | None, str]


def name_period(value: str, period: Period, latest: str) -> str:
    """As people say it: "the week of 16 November". The year is left out if it is the `latest` period's."""
    start = start_of(value)
    month = f"{start:%B}" + (f" {start.year}" if start.year != start_of(latest).year else "")
    day = f"{start.day} {month}"
    names = {"hour": f"{start:%H:%M} on {day}", "day": day, "week": f"the week of {day}", "month": month}
    return names[period]


def period_names(report: Report, options: object) -> Periods:
    """What a sentence calls each of the report's periods, if it has any."""
    values = [each["value"] for each in report["slices"] if each["by"] == TIME and each["value"]]
    period: Period = getattr(options, "chosen_period", "day")
    return {value: name_period(value, period, values[-1]) for value in values if "falls" in report}


def is_during(period: str, start: str, stop: str | None) -> bool:
    return start_of(start) <= start_of(period) and (stop is None or start_of(period) < start_of(stop))


def describe(change: Change, metric: Metric, period: Period, latest: str, state: str, place: str = "") -> str:
    """`state` is what the metric has been, such as "lower", and `place` names a slice."""
    since, until = (each and name_period(each, period, latest) for each in (change["since"], change["until"]))
    before, after = (
        None if each is None else words.percent(each) if metric.split else words.number(each)
        for each in (change["before"], change["after"])
    )
    subject = words.title(metric.name).partition(" (")[0] + place
    values = f"{after}, against {before} before" if before else after
    if until is None:
        return f"{subject} has been {state} since about {since}: {values}."
    return f"{subject} was {state} from about {since}: {values}. It has recovered since about {until}."


def watched_metrics(task: AnyTask, options: object) -> Sequence[str]:
    """The request's own, or else those of a diagnosis. A row that is handed off to a person is no mistake."""
    hands_off = getattr(options, "min_confidence", None) is not None
    usual = ["selective_accuracy"] if hands_off else task.diagnosed_metrics
    return getattr(options, "metrics", None) or usual


class LookBack:
    """Finds the lasting falls in a report's periods, for those of these metrics that are proportions."""

    def __init__(self, metrics: Iterable[Metric], period: Period, whole: Sample) -> None:
        self._metrics = [each for each in metrics if each.has_failures and each.can_read(whole.counts)]
        self._period, self._whole = period, whole
        # For each period and metric: the weight of the hits and of the misses, then any squared weights.
        self._sums: list[Array] = []

    def noting(self, slices: Iterable[tuple[SliceKey, SliceStats]]) -> Iterator[tuple[SliceKey, SliceStats]]:
        """Passes the report's slices on, and keeps the sums of those that are periods."""
        for key, part in slices:
            if key["by"] == TIME and key["value"]:
                layers = part.weightings.distinct[:2]
                self._sums += (n for m in self._metrics if m.split for each in layers for n in m.split(each))
            yield key, part

    def falls(self, report: Report) -> Iterator[Fall]:
        periods = [each for each in report["slices"] if each["by"] == TIME and each["value"]]
        risk, tests = 1 - report["confidence_level"], len(self._metrics)
        for line, metric in enumerate(self._metrics):
            kept = [index for index, each in enumerate(periods) if each["metrics"][metric.name] is not None]
            if not kept:
                continue
            sums = np.array(self._sums, np.float64).reshape(len(periods), tests, -1)[kept, line]
            hits, misses, total = sums[:, 0], sums[:, 1], sums[:, :2].sum(1)
            # Kish's effective size allows for weights, and the design effect for clusters.
            rows, rising = total * total / sums[:, -2:].sum(1), metric.direction == "lower"
            if self._whole.clusters:
                rows /= np.nan_to_num(measure([metric], self._whole).effect, nan=1)
            failures, successes = (hits, misses) if rising else (misses, hits)
            if (found := find_lasting_rise(failures, successes, rows, risk, tests)) is None:
                continue
            (during, p_value), names = found, [str(periods[index]["value"]) for index in kept]
            change: Change = {
                "metric": metric.name,
                "since": names[during.start],
                "until": names[during.stop] if during.stop < len(kept) else None,
                "before": float(hits[: during.start].sum() / total[: during.start].sum()),
                "after": float(hits[during].sum() / total[during].sum()),
            }
            message = describe(change, metric, self._period, names[-1], "higher" if rising else "lower")
            yield {**change, "p_adjusted": p_value, "message": message}
