"""Turns a report into a document for a reader, or a flat table, in the same steps for every task."""

from collections.abc import Sequence
from typing import Any

from scoreline.render import breakdowns, measures, prose, words
from scoreline.render.document import Context, Document, Records, Section
from scoreline.schemas.reports import Measures, Report
from scoreline.schemas.requests import ReportOptions, chosen_metrics
from scoreline.tasks.estimation import estimation_sentences
from scoreline.tasks.task import AnyTask, Shared

_GAUGES = {
    "estimate": "The metric's value, or NaN where it is undefined.",
    "ci_low": "The lower confidence limit of the metric.",
    "ci_high": "The upper confidence limit of the metric.",
    "n": "The rows that the metric was measured on.",
}


def report_document(task: AnyTask, report: Report, context: Context, leading: Sequence[str] = ()) -> Document:
    """`leading` are metrics to show before the usual ones."""
    kind = f"{task.name.capitalize()} report"
    if not report["n"]:
        return Document(f"{kind}: 0 rows", "There are no rows to score.", "unsure")
    options = context.options
    build = _of_chosen_metrics if chosen_metrics(options) else _of_all_metrics
    sentences, sections = build(task, report, options, leading)
    if report["more_labels"]:
        # If only the estimated metric was asked for, the first sentence would give it a second time.
        repeats = report["metrics"].keys() == {report["more_labels"]["metric"]}
        sentences = [*estimation_sentences(report), *(sentences[1:] if repeats else sentences)]
    # After a lasting fall, the figures for all rows describe neither the past nor the present.
    headline, *sentences = [*(each["message"] for each in report.get("falls", ())), *sentences]
    parts = [
        (f"{words.label(each['by'])} = {words.label(each['value'])}", each["warnings"])
        for each in report["slices"]
    ]
    return Document(
        prose.title(kind, context.sources, title_facts(task, report)),
        headline,
        sentences=sentences,
        warnings=prose.warnings_of(report["warnings"], parts, "slices"),
        sections=sections,
        notes=prose.notes(report["columns"], report["confidence_level"]),
    )


def _of_all_metrics(
    task: AnyTask, report: Report, options: ReportOptions, leading: Sequence[str]
) -> tuple[list[str], list[Section]]:
    costs, (columns, more) = ("cost",) * options.has_costs, task.slice_metrics
    main = measures.with_baselines(
        [*costs, *leading, *task.main_metrics, task.accuracy, *measures.asked_for(options)]
    )
    rest = [name for name in report["metrics"] if name not in main]
    tables = [
        measures.metric_table("Metrics", report, main, report["warnings"], options),
        measures.metric_table("Other metrics", report, rest, report["warnings"], options, folded=True),
    ]
    metrics = Section([table for table in tables if table.rows])
    shared = Shared(metrics, breakdowns.by_slice(report, ((*costs, *columns), more)), leading)
    opening = prose.costs(report) if costs else []
    return opening + task.sentences(report, options), task.sections(report, options, shared)


def _of_chosen_metrics(
    task: AnyTask, report: Any, options: ReportOptions, leading: Sequence[str]
) -> tuple[list[str], list[Section]]:
    """A task's own sentences and plots need metrics that the caller did not ask for, so these are plainer."""
    names, classes = tuple(report["metrics"]), report.get("classes")
    sentences = [
        f"{words.capitalized(found)}." if (found := _values(report)) else "The tables have the metrics."
    ]
    if (shifted := report.get("at_prevalence")) and (found := _values(shifted)):
        sentences.append(f"Where {words.percent(shifted['prevalence'])} of rows are positive, {found}.")
    sentences += (
        f"{words.title(name)} is not defined. {words.reason(code)}"
        for name, code in report["undefined"].items()
    )
    tables = [measures.metric_table("Metrics", report, names, report["warnings"], options)]
    if classes and (own := list(classes[0]["metrics"])):
        rows = (([words.label(each["label"])], each) for each in classes)
        tables.append(measures.grid("Each class", ["Class"], rows, own))
    metrics = Section([table for table in tables if table.rows])
    return sentences, [metrics, *breakdowns.by_slice(report, (names, ())), *task.extra_sections(report)]


def _values(result: Measures) -> str:
    defined = [name for name in result["metrics"] if name not in result["undefined"]]
    found = [f"{words.term(name)} is {measures.cell(result, name, [])}" for name in defined]
    return words.listed(found, 6) if found else ""


def report_records(report: Any) -> Records:
    """One row for each metric of the whole batch, of each class and of each slice."""
    parts = [((None, None, None), report)]
    parts += [((None, None, each["label"]), each) for each in report.get("classes", ())]
    parts += [((each["by"], each["value"], None), each) for each in report["slices"]]
    rows = []
    for key, result in parts:
        for suffix, found in ("", result), ("_at_prevalence", result.get("at_prevalence")):
            for name, value in found["metrics"].items() if found else ():
                interval, n = found["intervals"].get(name, {}), result.get("n", report["n"])
                rows.append((*key, name + suffix, value, interval.get("ci_low"), interval.get("ci_high"), n))
    return Records(("by", "value", "label", "metric", *_GAUGES), rows, _GAUGES)


def title_facts(task: AnyTask, report: Report, with_threshold: bool = True) -> list[str]:
    """What a title says of the rows."""
    threshold = prose.threshold(report) if with_threshold else None
    return [prose.rows(report), *task.facts(report), *([f"threshold {threshold}"] if threshold else [])]
