"""What stands around the body of a document: its title, its warnings and its notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from scoreline.render.document import Context, Document
from scoreline.render.documents import words
from scoreline.render.documents.measures import DOUBT_CODE
from scoreline.schemas.reports import Notice


def title(kind: str, sources: Sequence[str], facts: Sequence[str] = ()) -> str:
    subject = f"{kind} of {words.listed(sources, 2)}" if sources else kind
    return f"{subject}: {', '.join(facts)}" if facts else subject


def rows(answer: Mapping[str, Any]) -> str:
    text = words.counted(answer["n"], "row")
    if answer["labelled"] is not None:
        text += f" ({answer['labelled']:,} labelled)"
    if answer["clusters"] is not None:
        text += f" in {words.counted(answer['clusters'], 'cluster')}"
    return f"{text} ({answer['dropped']:,} more left out)" if answer["dropped"] else text


def notes(columns: Sequence[str], confidence: float | None = None) -> list[str]:
    found = [f"Ranges in brackets are {words.level(confidence)} confidence intervals."] if confidence else []
    return found + _named("Column", [words.label(name) for name in columns])


def _named(noun: str, names: Sequence[str]) -> list[str]:
    return [f"{noun}{'s' * (len(names) > 1)}: {words.listed(names, 40)}."] if names else []


def finished(document: Document, context: Context) -> Document:
    """Adds where the rows came from. If the caller gave a title, the usual one moves to the notes."""
    title, sheets = context.options.title, [words.quoted(name) for name in context.sheets]
    origin = [*_named("File", context.sources), *_named("Sheet", sheets)]
    moved = [f"{document.title}."] if title else []
    return replace(document, title=title or document.title, notes=[*moved, *document.notes, *origin])


def threshold(report: Mapping[str, Any]) -> str | None:
    """A short threshold stays as the caller wrote it: 0.35 would not be recognised as 0.4."""
    full, shortest = report.get("threshold"), report.get("shortest_threshold")
    if full is None or shortest is None:
        return None if report.get("min_confidence") is None else words.exact(report["min_confidence"])
    return words.exact(full if float(f"{full:.4g}") == full else shortest)


# A doubtful interval is marked in its cell, and a sentence or a column gives each baseline.
_SHOWN_ELSEWHERE = (DOUBT_CODE, "accuracy_not_above_baseline")


def warnings_of(
    whole: Iterable[Notice], parts: Iterable[tuple[str, Sequence[Notice]]] = (), noun: str = ""
) -> list[str]:
    """The warnings of the whole, then those that only some parts have. `noun` names parts in the plural."""
    messages: dict[str, list[str]] = {}
    for notice in whole:
        messages.setdefault(notice["code"], []).append(notice["message"])
    lines = [_line(found) for code, found in messages.items() if code not in _SHOWN_ELSEWHERE]
    places: dict[str, dict[str, str]] = {}
    for name, notices in parts:
        for notice in notices:
            if notice["code"] not in (*messages, *_SHOWN_ELSEWHERE):
                places.setdefault(notice["code"], {}).setdefault(name, notice["message"])
    for said in places.values():
        first = next(iter(said.values()))
        names = [name for name, message in said.items() if message == first]
        lines.append(f"For {words.listed(names, 3)}, {words.uncapitalized(words.plain(first))}")
        if others := len(said) - len(names):
            lines[-1] += f" A similar warning applies to {others:,} more of the {noun}."
    return lines


def _line(messages: list[str]) -> str:
    distinct = list(dict.fromkeys(messages))
    if len(distinct) > 2:
        distinct[1:] = [f"There are {len(distinct) - 1:,} more warnings like this."]
    return " ".join(words.capitalized(words.plain(message)) for message in distinct)
