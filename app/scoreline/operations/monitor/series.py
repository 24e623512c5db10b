"""Measures and judges the periods of all rows, or of one slice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.changes import Episode, as_counts, find_episodes
from scoreline.core.inference.measure import measure
from scoreline.core.inference.padded import PADDED, Padded
from scoreline.core.inference.sample import Sample, in_stacks
from scoreline.core.metrics import Metric
from scoreline.operations.monitor.history import History
from scoreline.operations.monitor.schemas import (
    Alarm,
    MonitorRequest,
    PeriodResult,
    Subject,
    Watched,
)
from scoreline.render import words
from scoreline.schemas.reports import Change
from scoreline.tasks.periods import describe
from scoreline.tasks.reporting import prevalence_of

# For each length of period: the default reference, the same for a check, and a year's worth. The first two
# cover whole days or weeks. They do not depend on the history, so that more of it changes no earlier verdict.
DEFAULTS = {"hour": (168, 24, 8760), "day": (28, 7, 365), "week": (12, 4, 52), "month": (6, 4, 12)}


class Watch(NamedTuple):
    """One way in which a metric can go wrong."""

    metric: Metric
    rising: bool
    # Without one, the metric is watched against the reference.
    limit: float | None = None


def _measure_each(metrics: Sequence[Metric], samples: Sequence[Sample], prevalence: float | None) -> Padded:
    """The metrics are on the first axis, and the samples on the second."""
    if samples[0].can_stack:
        indices, stacks = zip(*in_stacks(samples), strict=True)
        joined = Padded.join([measure(metrics, replace(each, prevalence=prevalence)) for each in stacks])
        order = np.concatenate(indices).argsort()
        return Padded(*(field[..., order] for field in joined))
    parts = (measure(metrics, replace(each, prevalence=prevalence)) for each in samples)
    return Padded(*(np.stack(field, axis=-1) for field in zip(*parts, strict=True)))


def _plain_counts(metric: Metric, samples: Sequence[Sample], rising: bool) -> Array | None:
    """The failures and the rows of each sample, if the metric is a proportion of equal, independent rows.

    The failures are its hits if it is `rising` that is bad, and otherwise its misses.
    """
    first = samples[0]
    if not metric.split or not metric.can_read(first.counts) or first.weightings.weighted or first.clusters:
        return None
    hits, misses = np.array([metric.split(each.counts) for each in samples], np.float64).T
    return np.array([hits if rising else misses, hits + misses])


class Judged:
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
        self._padded = _measure_each(self._metrics, self._samples, self._prevalence)
        self.looks = request.looks or DEFAULTS[history.period][2]
        self.alarms: list[Alarm] = []
        self.watched = [
            self._judge(metric, [w for w in watches if w.metric is metric]) for metric in self._metrics
        ]

    def _pooled(self, metric: Metric, names: Sequence[str]) -> Padded:
        sample = self._history.sample_of([self._periods[name] for name in names])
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
            samples = [self._samples[index] for index in kept]
            counts = (
                _plain_counts(metric, samples, watch.rising) if metric.split_at(self._prevalence) else None
            )
            normal: Array | float
            if counts is None:
                counts, normal = (
                    as_counts(own, good, bad, favourable=True),
                    as_counts(reference, good, bad)[:, 0],
                )
            else:
                normal = counts[:, :first].sum(1)
            if watch.limit is not None:
                normal = min(max((watch.limit - good) / (bad - good or 1), 0.0), 1.0)
            alarms += self._alarms(watch, names, find_episodes(counts, first, normal, risks, self.looks))
        self.alarms += alarms
        ongoing = any(each["recovered"] is None for each in alarms)
        watched["state"] = "alarm" if ongoing else "recovered" if alarms else "steady"
        return watched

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
        columns = np.array(
            [self._padded.value, *self._padded.limits(self._request.confidence_level)]
        ).T.tolist()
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
