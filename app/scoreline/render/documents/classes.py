"""Each class against the rest."""

from collections.abc import Sequence

from scoreline.render.document import Cell, Section, Table
from scoreline.render.documents import curves, measures, words
from scoreline.render.plots import MOST_BARS, PALETTE_SIZE, Colour, Intervals
from scoreline.schemas.reports import ClassResult

# With more classes than colours, only this many get one: the weakest.
_COLOURED_OF_MANY = 4


def section(classes: Sequence[ClassResult], noun: str) -> Section:
    """`noun` is what the task calls a class."""
    ordered = sorted(classes, key=lambda result: measures.badness(result, "recall"))
    coloured = classes if len(classes) <= PALETTE_SIZE else ordered[:_COLOURED_OF_MANY]
    colours: dict[str, Colour] = {result["label"]: place for place, result in enumerate(coloured)}

    def colour(result: ClassResult) -> Colour:
        return colours.get(result["label"], "faint")

    bars = [
        bar
        for result in ordered
        if (bar := measures.bar(words.label(result["label"]), result, "recall", colour(result)))
    ]
    part = words.selection(len(bars), "worst")
    caught = Intervals(f"Recall of each {noun}{part}", words.title("recall"), bars[:MOST_BARS])
    lines = [
        curves.CurveOf(words.label(result["label"]), result, result["curve"], colour(result))
        for result in classes
    ]
    return Section(_tables(ordered, noun), [*([caught] if bars else []), *curves.ranking_plots(lines)])


def _tables(classes: Sequence[ClassResult], noun: str) -> list[Table]:
    def metrics(result: ClassResult, names: Sequence[str]) -> list[Cell]:
        return [measures.cell(result, name, result["warnings"]) for name in names]

    size = "Rows" if all(isinstance(each["support"], int) for each in classes) else "Weight"
    if any(result["confusion_matrix"] is None for result in classes):
        names = ["roc_auc", "average_precision"]
        ranked = [
            [*words.cells(words.label(each["label"]), words.amount(each["support"])), *metrics(each, names)]
            for each in classes
        ]
        return [Table(f"Each {noun}", [noun.capitalize(), size, *map(words.title, names)], ranked)]
    first, more = ["recall", "precision"], measures.measured(classes, ["specificity", "f1", "roc_auc"])
    rows, further = [], []
    for result in classes:
        name, matrix = Cell(words.label(result["label"])), result["confusion_matrix"]
        assert matrix is not None
        counts = words.cells(*map(words.amount, (matrix["tp"], matrix["fn"], matrix["fp"])))
        rows.append([name, *counts, *metrics(result, first)])
        further.append([name, Cell(words.amount(result["support"])), *metrics(result, more)])
    head = [noun.capitalize(), "Caught", "Missed", "False alarms", *map(words.title, first)]
    return [
        Table(f"Each {noun}{' by weight' * (size == 'Weight')}, worst first", head, rows),
        Table(f"More on each {noun}", [head[0], size, *map(words.title, more)], further, folded=True),
    ]
