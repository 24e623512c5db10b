"""Where an answer's rows came from."""

from collections.abc import Sequence

from scoreline.core.rows import Task
from scoreline.render.documents import tasks, words
from scoreline.schemas.reports import Report


def title(kind: str, sources: Sequence[str], facts: Sequence[str] = ()) -> str:
    subject = f"{kind} of {words.listed(sources, 3)}" if sources else kind
    return f"{subject}: {', '.join(facts)}" if facts else subject


def facts(report: Report, task: Task, with_threshold: bool = True) -> list[str]:
    """What a title says of the rows."""
    found = [words.counted(report["n"], "row")]
    if tasks.is_binary(report, task):
        found.append(f"positive label {words.label(report['pos_label'])}")
    elif tasks.is_multiclass(report, task):
        found.append(words.counted(len(report["classes"]), "class", "classes"))
    elif tasks.is_multilabel(report, task):
        found.append(words.counted(len(report["classes"]), "label"))
    if tasks.is_binary(report, task) or tasks.is_multilabel(report, task):
        cut = report["threshold"]
        if with_threshold and cut is not None:
            found.append(f"threshold {words.exact(cut)}")
    return found


def notes(sources: Sequence[str], columns: Sequence[str], confidence: float | None = None) -> list[str]:
    found = []
    if confidence is not None:
        found.append(f"Ranges in brackets are {words.level(confidence)} confidence intervals.")
    if sources:
        found.append(f"{'Files' if len(sources) > 1 else 'File'}: {words.listed(sources, 20)}.")
    if columns:
        found.append(f"Columns: {words.listed([words.label(name) for name in columns], 40)}.")
    return found
