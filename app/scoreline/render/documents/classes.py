"""Each class against the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from scoreline.render.document import Section, Table
from scoreline.render.documents import curves, measures, words
from scoreline.render.plots import MOST_BARS, PALETTE_SIZE, Colour, Intervals
from scoreline.schemas.reports import ClassResult

# With more classes than colours, only this many get one: the weakest.
_COLOURED_OF_MANY = 4


def section(classes: Sequence[ClassResult], noun: str) -> Section:
    """`noun` is what the task calls a class."""
    ordered = sorted(classes, key=lambda result: measures.badness(result, "recall"))
    coloured = classes if len(classes) <= PALETTE_SIZE else ordered[:_COLOURED_OF_MANY]
    colours: dict[str, Colour] = dict.fromkeys((each["label"] for each in classes), "faint")
    colours |= {each["label"]: place for place, each in enumerate(coloured)}
    bars = [
        bar
        for each in ordered
        if (bar := measures.bar(words.label(each["label"]), each, "recall", colours[each["label"]]))
    ]
    part = words.selection(len(bars), "worst")
    caught = Intervals(f"Recall of each {noun}{part}", words.title("recall"), bars[:MOST_BARS])
    lines = [curves.CurveOf(words.label(c["label"]), c, c["curve"], colours[c["label"]]) for c in classes]
    return Section(_tables(ordered, noun), [*([caught] if bars else []), *curves.ranking_plots(lines)])


def _tables(classes: Sequence[Any], noun: str) -> list[Table]:
    weighted = any(isinstance(each["support"], float) for each in classes)
    head = [noun.capitalize(), "Weight" if weighted else "Rows"]
    sizes = [([words.label(each["label"]), words.amount(each["support"])], each) for each in classes]
    if any(each["confusion_matrix"] is None for each in classes):
        return [measures.grid(f"Each {noun}", head, sizes, ["roc_auc", "average_precision"])]
    counts = [
        ([name, *(words.amount(each["confusion_matrix"][cell]) for cell in ("tp", "fn", "fp"))], each)
        for (name, _), each in sizes
    ]
    title, more = f"Each {noun}{' by weight' * weighted}, worst first", ["specificity", "f1", "roc_auc"]
    return [
        measures.grid(title, [head[0], "Caught", "Missed", "False alarms"], counts, ["recall", "precision"]),
        replace(
            measures.grid(f"More on each {noun}", head, sizes, measures.measured(classes, more)), folded=True
        ),
    ]
