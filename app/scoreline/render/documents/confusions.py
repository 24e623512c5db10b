"""Confusion matrices as tables and pictures."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint, reserve
from scoreline.render.document import Cell, Section, Table
from scoreline.render.documents import words
from scoreline.render.plots import Heatmap
from scoreline.schemas.reports import Amount, BinaryMatrix, ClassResult, MulticlassMatrix

# With more classes a terminal has no room for the grid, and then a picture has none for the counts.
_LARGEST_GRID, _LARGEST_COUNTED = 12, 32
# Characters of the class names over a grid. Past this, the classes are numbered.
_WIDEST_HEAD = 64
_MISTAKES = 20
_NO_ANSWER = "(no answer)"


def _shares(grid: Sequence[Sequence[Amount]]) -> Array:
    shares = np.empty((len(grid), len(grid[0]) if grid else 0))
    for line, row in zip(shares, grid, strict=True):
        checkpoint()
        line[:] = row
        line /= line.sum() or 1
    return shares


def binary(matrix: BinaryMatrix) -> Table:
    labels, grid = [words.label(name, "other") for name in matrix["labels"]], matrix["matrix"]
    (tn, fp), (fn, tp) = ([words.amount(cell) for cell in row] for row in grid)
    rows = [
        [Cell(tn, "cleared", tone="good"), Cell(fp, "false alarm", tone="bad")],
        [Cell(fn, "missed", tone="bad"), Cell(tp, "caught", tone="good")],
    ]
    title = "What happened to each row"
    texts = [[[cell.text, cell.detail] for cell in row] for row in rows]
    return Table(
        title,
        ["Actual", *(f"Predicted {name}" for name in labels)],
        [[Cell(name), *row] for name, row in zip(labels, rows, strict=True)],
        picture=Heatmap(title, "Predicted", "Actual", labels, labels, _shares(grid), texts),
    )


def commonest(matrix: MulticlassMatrix, most: int) -> list[tuple[str, str | None, Amount]]:
    """The actual class, the predicted one (None for no answer) and the rows of the largest mistakes."""
    answers = [*matrix["labels"], None]

    # Row by row, since a copy of a matrix of thousands of classes takes hundreds of megabytes.
    def mistakes() -> Iterator[tuple[str, str | None, Amount]]:
        for actual, row in enumerate(matrix["matrix"]):
            checkpoint()
            cells = [*row, matrix["unassigned"][actual]]
            for predicted in compress(range(len(cells)), cells):
                if predicted != actual:
                    yield matrix["labels"][actual], answers[predicted], cells[predicted]

    return heapq.nlargest(most, mistakes(), key=lambda mistake: mistake[2])


def multiclass(matrix: MulticlassMatrix, classes: Sequence[ClassResult]) -> Section:
    labels = [words.label(name) for name in matrix["labels"]]
    columns, grid = labels, matrix["matrix"]
    # The shares, and a copy with one more column.
    reserve(8 * len(labels) ** 2 * (1 + any(matrix["unassigned"])))
    if any(matrix["unassigned"]):
        columns = [*labels, _NO_ANSWER]
        grid = [[*row, extra] for row, extra in zip(grid, matrix["unassigned"], strict=True)]
    small = len(labels) <= _LARGEST_GRID
    texts = []
    if len(labels) <= _LARGEST_COUNTED:
        texts = [[[_brief(cell, len(columns))] if cell or small else [] for cell in row] for row in grid]
    title = "What each class was taken for"
    picture = Heatmap(
        title, "Predicted (darker: more of the class)", "Actual", labels, columns, _shares(grid), texts
    )
    support = {result["label"]: result["support"] for result in classes}
    rows = [
        words.cells(
            words.label(actual),
            words.label(predicted, _NO_ANSWER),
            words.amount(count),
            words.percent(count / support[actual]),
        )
        for actual, predicted, count in commonest(matrix, _MISTAKES)
    ]
    head = ["Actual", "Taken for", "Rows", "Share of the class"]
    tables = [_grid(picture, grid)] if small else []
    if rows:
        tables.append(Table("Commonest mistakes", head, rows, words=(0, 1), folded=small, open_rows=5))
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
