"""Where an answer's rows came from."""

from collections.abc import Sequence

from scoreline.render.documents import words


def subject(sources: Sequence[str]) -> str:
    """For a title: " of a.csv", or nothing."""
    return f" of {words.listed(sources, 3)}" if sources else ""


def notes(sources: Sequence[str], columns: Sequence[str], confidence: float) -> list[str]:
    found = [f"Ranges in brackets are {words.level(confidence)} confidence intervals."]
    if sources:
        found.append(f"{'Files' if len(sources) > 1 else 'File'}: {words.listed(sources, 20)}.")
    if columns:
        found.append(f"Columns: {words.listed([words.label(name) for name in columns], 40)}.")
    return found
