"""What a multiclass report says to a reader."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

from scoreline.render import breakdowns, measures, prose, words
from scoreline.render.document import Cell, Heatmap, Section, Table
from scoreline.schemas.reports import Amount
from scoreline.schemas.requests import ReportOptions
from scoreline.tasks.multiclass.schemas import MulticlassMatrix, MulticlassReport
from scoreline.tasks.task import Shared, SideBySide

# With more classes a terminal has no room for the grid, and then a picture has none for the counts.
_LARGEST_GRID, _LARGEST_COUNTED = 12, 32

# Characters of the class names over a grid. Past this, the classes are numbered.
_WIDEST_HEAD = 64

_MISTAKES = 20
_NO_ANSWER = "(no answer)"


def sentences(report: MulticlassReport, options: ReportOptions) -> list[str]:
    matrix, baseline = report["confusion_matrix"], report["baseline"]
    right = sum(row[index] for index, row in enumerate(matrix["matrix"]))
    support = {result["label"]: result["support"] for result in report["classes"]}
    total, handed_off = sum(support.values()), report["min_confidence"] is not None
    if handed_off:
        answered = prose.part_of(max(total - sum(matrix["unassigned"]), 0), total, "rows")
        found = [f"{prose.the_model(report, total)} answers {answered}, and hands off the rest to a person."]
        if (accuracy := report["metrics"]["selective_accuracy"]) is not None:
            found.append(f"It is right on {words.percent(accuracy)} of the rows that it answers.")
    else:
        guess = words.quoted(baseline and baseline["label"])
        found = [
            f"{prose.the_model(report, total)} is right on {prose.part_of(right, total, 'rows')}.",
            *prose.against_guessing(report, "accuracy", guess, options),
            *prose.weakest(report["classes"]),
        ]
    for actual, predicted, rows in _commonest(matrix, 1, handed_off):
        mistake = "giving no usable answer" if predicted is None else f"predicting {words.quoted(predicted)}"
        part = prose.part_of(rows, support[actual], f"{words.quoted(actual)} rows")
        found.append(f"Its most common mistake is {mistake} for {part}.")
    return found


def facts(report: MulticlassReport) -> list[str]:
    return [words.counted(len(report["classes"]), "class", "classes")]


def sections(report: MulticlassReport, options: ReportOptions, shared: Shared) -> list[Section]:
    each = breakdowns.by_class(report, "class")
    calibration = measures.calibration_plots({"All classes": report}, binary=False, colours=["plain"])
    return [
        shared.metrics,
        _confusions(report),
        replace(each, plots=[*each.plots, *calibration]),
        *shared.slices,
    ]


def side_by_side(reports: Mapping[str, MulticlassReport]) -> SideBySide:
    return SideBySide(calibration=measures.calibration_plots(reports, binary=False))


def _commonest(matrix: MulticlassMatrix, most: int, handed_off: bool) -> list[tuple[str, str | None, Amount]]:
    """The actual class, the predicted one (None for no answer) and the rows of the largest mistakes."""
    answers = [*matrix["labels"], None]

    # Row by row, since a copy of a matrix of thousands of classes takes hundreds of megabytes.
    def mistakes() -> Iterator[tuple[str, str | None, Amount]]:
        for actual, row in enumerate(matrix["matrix"]):
            cells = [*row, 0 if handed_off else matrix["unassigned"][actual]]
            for predicted in compress(range(len(cells)), cells):
                if predicted != actual:
                    yield matrix["labels"][actual], answers[predicted], cells[predicted]

    return heapq.nlargest(most, mistakes(), key=lambda mistake: mistake[2])


def _confusions(report: MulticlassReport) -> Section:
    matrix, handed_off = report["confusion_matrix"], report["min_confidence"] is not None
    labels = [words.label(name) for name in matrix["labels"]]
    columns, grid = labels, matrix["matrix"]
    if any(matrix["unassigned"]):
        columns = [*labels, "(handed off)" if handed_off else _NO_ANSWER]
        grid = [[*row, extra] for row, extra in zip(grid, matrix["unassigned"], strict=True)]
    small = len(labels) <= _LARGEST_GRID
    texts = []
    if len(labels) <= _LARGEST_COUNTED:
        texts = [[[_brief(cell, len(columns))] if cell or small else [] for cell in row] for row in grid]
    support = {result["label"]: result["support"] for result in report["classes"]}
    basis = prose.not_counted(report, sum(support.values()))
    title, axis = f"Confusion matrix{basis}", "Predicted (darker: more of the class)"
    picture = Heatmap(title, axis, "Actual", labels, columns, measures.row_proportions(grid), texts)
    rows = [
        words.cells(
            words.label(actual),
            words.label(predicted, _NO_ANSWER),
            words.amount(count),
            words.percent(count / support[actual]),
        )
        for actual, predicted, count in _commonest(matrix, _MISTAKES, handed_off)
    ]
    head = [
        "Actual",
        "Predicted",
        "Weight" if basis and report["labelled"] is None else "Rows",
        "Of the actual class",
    ]
    tables = [_grid(picture, grid)] if small else []
    if rows:
        tables.append(Table("Most common mistakes", head, rows, words=(0, 1), folded=small, open_rows=5))
    return Section(tables, [] if small else [picture])


def _brief(cell: Amount, columns: int) -> str:
    """Short enough for a cell of a picture."""
    text = words.amount(cell)
    if len(text) <= (11 if columns <= 3 else 6 if columns <= _LARGEST_GRID else 3):
        return text
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= cell < 1000 * size:
            return f"{cell / size:.{1 if cell < 10 * size else 0}f}{letter}"
    return f"{cell:.0f}" if 1 <= cell < 1000 else f"{cell:.1g}"


def _grid(picture: Heatmap, grid: Sequence[Sequence[Amount]]) -> Table:
    names, columns = list(picture.rows), list(picture.columns)
    if sum(len(name) + 2 for name in columns) > _WIDEST_HEAD:
        columns[: len(names)] = [f"#{place}" for place in range(1, len(names) + 1)]
        names = [f"#{place} {name}" for place, name in enumerate(names, 1)]
    rows = [
        [Cell(name), *(Cell(words.amount(n), tone="good" if x == y else "plain") for x, n in enumerate(row))]
        for y, (name, row) in enumerate(zip(names, grid, strict=True))
    ]
    return Table(picture.title, ["Actual \\ predicted", *columns], rows, picture=picture)
