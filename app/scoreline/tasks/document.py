"""Turns a report into a document for a reader, in the same steps for every task."""

from collections.abc import Sequence

from scoreline.render.document import Context, Document, Section
from scoreline.render.documents import frame, measures, slices, words
from scoreline.schemas.reports import Report
from scoreline.tasks.task import AnyTask, Shared


def report_document(task: AnyTask, report: Report, context: Context, leading: Sequence[str] = ()) -> Document:
    """`leading` are metrics to show before the usual ones."""
    kind = f"{task.name.capitalize()} report"
    if not report["n"]:
        return Document(f"{kind}: 0 rows", "There are no rows to score.", "unsure")
    options = context.options
    main = measures.with_baselines(
        [*leading, *task.main_metrics, task.accuracy, *measures.asked_for(options)]
    )
    rest = [name for name in report["metrics"] if name not in main]
    tables = [
        measures.metric_table("Metrics", report, main, report["warnings"], options),
        measures.metric_table("Other metrics", report, rest, report["warnings"], options, folded=True),
    ]
    shared = Shared(
        Section([table for table in tables if table.rows]),
        slices.sections(report, task.slice_metrics),
        leading,
    )
    headline, *sentences = task.sentences(report, options)
    parts = [
        (f"{words.label(each['by'])} = {words.label(each['value'])}", each["warnings"])
        for each in report["slices"]
    ]
    return Document(
        frame.title(kind, context.sources, title_facts(task, report)),
        headline,
        sentences=sentences,
        warnings=frame.warnings_of_parts(report["warnings"], parts, "slices"),
        sections=task.sections(report, options, shared),
        notes=frame.notes(context.sources, report["columns"], report["confidence_level"]),
    )


def title_facts(task: AnyTask, report: Report, with_threshold: bool = True) -> list[str]:
    """What a title says of the rows."""
    threshold = frame.threshold(report) if with_threshold else None
    return [frame.rows(report), *task.facts(report), *([f"threshold {threshold}"] if threshold else [])]
