"""Where an answer's rows came from."""

from collections.abc import Mapping, Sequence
from typing import Any

from scoreline.render.documents import words
from scoreline.schemas.decisions import Extent
from scoreline.schemas.reports import Report


def title(kind: str, sources: Sequence[str], facts: Sequence[str] = ()) -> str:
    subject = f"{kind} of {words.listed(sources, 2)}" if sources else kind
    return f"{subject}: {', '.join(facts)}" if facts else subject


def rows(answer: Report | Extent) -> str:
    text = words.counted(answer["n"], "row")
    if answer["clusters"] is not None:
        text += f" in {words.counted(answer['clusters'], 'cluster')}"
    return f"{text} ({answer['dropped']:,} more left out)" if answer["dropped"] else text


def notes(sources: Sequence[str], columns: Sequence[str], confidence: float | None = None) -> list[str]:
    found = []
    if confidence is not None:
        found.append(f"Ranges in brackets are {words.level(confidence)} confidence intervals.")
    if sources:
        found.append(f"{'Files' if len(sources) > 1 else 'File'}: {words.listed(sources, 20)}.")
    if columns:
        found.append(f"Columns: {words.listed([words.label(name) for name in columns], 40)}.")
    return found


def threshold(report: Mapping[str, Any]) -> str | None:
    """A short threshold stays as the caller wrote it: 0.35 would not be recognised as 0.4."""
    full, shortest = report.get("threshold"), report.get("shortest_threshold")
    if full is None or shortest is None:
        return None
    return words.exact(full if float(f"{full:.4g}") == full else shortest)
