"""How good is this model?"""

from collections.abc import Sequence
from dataclasses import replace

from scoreline.render.document import Context, Document, Section
from scoreline.render.documents import (
    classes,
    confusions,
    curves,
    extras,
    measures,
    origin,
    outcomes,
    slices,
    tasks,
    warnings,
    words,
)
from scoreline.schemas.options import ReportOptions
from scoreline.schemas.reports import BinaryReport, MulticlassReport, MultilabelReport, Report

_AT_PREVALENCE = ("precision", "npv", "f1", "accuracy")


def document(answer: Report, context: Context) -> Document:
    if not answer["n"]:
        return Document(
            f"{context.task.capitalize()} report: 0 rows", "There are no rows to score.", "unsure"
        )
    if tasks.is_binary(answer, context.task):
        return binary(answer, context)
    if tasks.is_multiclass(answer, context.task):
        return _multiclass(answer, context)
    if tasks.is_multilabel(answer, context.task):
        return _multilabel(answer, context)
    raise ValueError(f"No document is written for the task {context.task}")


def binary(
    report: BinaryReport, context: Context, leading: tuple[str, ...] = (), cut: str | None = None
) -> Document:
    """`leading` are metrics to show before the usual ones. `cut` is how to write a chosen threshold."""
    options = context.options
    matrix = report["confusion_matrix"]
    sections = [
        *([Section([confusions.binary(matrix)])] if matrix else []),
        _metrics(report, context, leading),
    ]
    if matrix and (shifted := report["at_prevalence"]):
        title = f"Where {words.percent(shifted['prevalence'])} of rows are positive"
        names = [*leading, *_AT_PREVALENCE, *measures.asked_for(options)]
        doubts = measures.at_prevalence(report["warnings"])
        sections.append(Section([measures.metric_table(title, shifted, names, doubts, options)]))
    cut = cut or origin.threshold(report, "binary")
    model = curves.Ranked("The model", report, report["curve"])
    plots = [
        *curves.ranking_plots([model], f"At the threshold {cut}" if cut else "Its predictions"),
        *curves.calibration_plots([("The model", report["calibration"], 0)], binary=True),
    ]
    sections += slices.sections(report, context.task)
    if plots:
        sections.append(Section(plots=plots, title="The scores"))
    sections += extras.sections(report)
    return _assemble(report, context, outcomes.binary(report, options), sections)


def _multiclass(report: MulticlassReport, context: Context) -> Document:
    each = classes.section(report["classes"], "class")
    calibration = curves.calibration_plots([("All classes", report["calibration"], "plain")], binary=False)
    sections = [
        _metrics(report, context),
        confusions.multiclass(report["confusion_matrix"], report["classes"]),
        replace(each, plots=[*each.plots, *calibration]),
        *slices.sections(report, context.task),
    ]
    return _assemble(report, context, outcomes.multiclass(report), sections)


def _multilabel(report: MultilabelReport, context: Context) -> Document:
    sections = [
        _metrics(report, context),
        classes.section(report["classes"], "label"),
        *slices.sections(report, context.task),
    ]
    return _assemble(report, context, outcomes.multilabel(report), sections)


def _metrics(report: Report, context: Context[ReportOptions], leading: tuple[str, ...] = ()) -> Section:
    options, task = context.options, context.task
    main = measures.with_baselines(
        [*leading, *tasks.MAIN[task], tasks.ACCURACY[task], *measures.asked_for(options)]
    )
    rest = [name for name in report["metrics"] if name not in main]
    return Section(
        [
            measures.metric_table("Metrics", report, main, report["warnings"], options),
            measures.metric_table("Other metrics", report, rest, report["warnings"], options, folded=True),
        ]
    )


def _assemble(
    report: Report,
    context: Context,
    sentences: list[str],
    sections: list[Section],
) -> Document:
    every: Sequence[slices.Slice] = report["slices"]
    parts = [
        (f"{words.label(each['by'])} = {words.label(each['value'])}", each["warnings"]) for each in every
    ]
    return Document(
        origin.title(
            f"{context.task.capitalize()} report", context.sources, origin.facts(report, context.task)
        ),
        sentences[0],
        sentences=sentences[1:],
        warnings=warnings.of_parts(report["warnings"], parts, "slices"),
        sections=sections,
        notes=origin.notes(context.sources, report["columns"], report["confidence_level"]),
    )
