"""The history that a monitor judges, from rows or from summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from scoreline.core.accumulators import Stored, canonical
from scoreline.core.arrays import Array
from scoreline.core.inference.sample import Sample
from scoreline.core.rows import split_by
from scoreline.data.dataset import Dataset, Source, metric_options
from scoreline.data.few_labels import NOT_RANDOM, about_selection
from scoreline.errors import InputError
from scoreline.operations.decisions import Extent, extent_of
from scoreline.operations.monitor.answer import MonitorOptions, MonitorRequest, Subject
from scoreline.operations.summaries import MERGE, about_input, load_summaries, with_periods
from scoreline.schemas.reports import Notice
from scoreline.schemas.times import TIME, Period, stored_period
from scoreline.settings import Limits
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.task import AnyTask
from scoreline.tasks.warnings import warning_if

# For each length of period: the default reference, the same for a check, and a year's worth. The first two
# cover whole days or weeks. They do not depend on the history, so that more of it changes no earlier verdict.
DEFAULTS = {"hour": (168, 24, 8760), "day": (28, 7, 365), "week": (12, 4, 52), "month": (6, 4, 12)}


@dataclass(frozen=True)
class History:
    period: Period
    # All rows, and then each slice, with what each of its periods holds, in order of time.
    series: list[tuple[Subject, dict[str, Any]]]
    # Measures what some periods hold as one sample.
    sample_of: Callable[[Sequence[Any]], Sample]
    has_predictions: bool
    extent: Extent
    warnings: list[Notice]


def load_history(task: AnyTask, source: Source, limits: Limits) -> History:
    request = cast(MonitorRequest, source.request)
    if request.summaries is not None:
        return _of_summaries(task, source, request, limits)
    if (TIME,) not in source.columns:
        message = "Give `time`, the column of times, beside the rows. Or give summaries made with it."
        raise InputError((TIME,), message, "missing")
    for name, field in task.request.model_fields.items():
        if field.is_required() and (name,) not in source.columns:
            raise InputError((name,), f"`{name}` is required. Add it.", "missing")
    return _of_rows(task, load_dataset(task, source, limits), request, limits)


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

    warnings = dataset.warnings + task.about_truth(dataset)
    period, extent = request.chosen_period, extent_of(dataset)
    if rows.labelled is not None:
        first = request.reference or DEFAULTS[period][0]
        has_reference = len(periods) > first and bool(request.metrics or not request.checks)
        pooled = np.concatenate([*periods.values()][:first]) if has_reference else np.empty(0, np.intp)
        warnings = [each for each in warnings if each["code"] != NOT_RANDOM]
        warnings += about_selection(rows, dataset.groups, pooled)
    return History(period, series, sample_of, rows.has_predictions, extent, warnings)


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
