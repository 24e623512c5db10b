"""Picks the columns of a table that are worth searching, for a diagnosis that names none."""

import re

import numpy as np

from scoreline.core.arrays import Array, rank_values
from scoreline.core.diagnosis.candidates import BINS, count_candidates
from scoreline.data.columns import Column, Columns, Labels, names_in
from scoreline.data.dataset import Dataset
from scoreline.data.missing import Missing
from scoreline.data.spellings import merge_spellings
from scoreline.operations.search import SearchColumn, SearchRequest, is_output
from scoreline.schemas.columns import Kind

# Words in a column's name that mark an id, the truth or a model's output, and those that only may.
_NEVER = re.compile(
    r"^[yp] |\b(u?u?id|idx|index|hash|unnamed|pred(s|icted|ictions?)?|prob(as?|s|ability)?|logits?|confidence"
    r"|truth|(in)?correct)\b"
)
_PERHAPS = re.compile(r"\b(scores?|label|class|risk|acc|pass(ed)?|fail\w*|success|error|wrong|grad\w+)\b")
# A column of text with more values, or with longer ones, holds ids or free text.
_MOST_VALUES, _LONGEST_VALUE, _ROWS_PER_VALUE = 250, 50, 5
# Each further column makes every fault harder to prove. This allows about ten features.
_MOST_CANDIDATES = 150_000
# The proportion of the variation in the truth or the predictions that a column must explain to be taken for
# an output: if it looks like one, and whatever it looks like.
_RELATED, _COPIED = 0.1, 0.9


def suitable_columns(dataset: Dataset, request: SearchRequest) -> list[SearchColumn]:
    chosen: list[SearchColumn] = []
    used = {name.casefold() for name in dataset.source.column_names}
    for name in dataset.source.others[0].cells:
        plain = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
        if name.casefold() in used or name in dataset.groups or _NEVER.search(plain):
            continue
        if (column := _read(dataset, request, name)) is None:
            continue
        each = SearchColumn.of(name, column, dataset.models[0].rows.count)
        fits = count_candidates([other.axis for other in (*chosen, each)]) <= _MOST_CANDIDATES
        if fits and each.axis.spans and not _tells_the_answer(dataset, column, each.codes, plain):
            chosen.append(each)
    return chosen


def _read(dataset: Dataset, request: SearchRequest, name: str) -> Column | None:
    """The column as a group or as a feature, or None if it holds ids, free text or anything else."""
    from scoreline.readers.cells import read_other

    def read(kind: Kind) -> Column | None:
        missing = Missing(True, request.missing_values or ())
        column = read_other(dataset.source.others, name, kind, missing)
        if column is None or dataset.input_rows is None:
            return column
        return column.take(dataset.input_rows)

    if isinstance(numbers := read("numbers"), np.ndarray) and (size := len(np.unique(numbers))) > BINS:
        return None if size == len(numbers) and not (numbers % 1).any() else numbers
    if (column := read("group")) is None:
        return None
    values, rows = names_in(column), int(dataset.models[0].rows.repeats.sum())
    if len(values) > min(_MOST_VALUES, rows / _ROWS_PER_VALUE) or any(
        len(v) > _LONGEST_VALUE for v in values
    ):
        return None
    merged = Columns({("groups", name): column})
    merge_spellings(merged, request, set(), set(), partial=False)
    return merged["groups", name]


def _tells_the_answer(dataset: Dataset, column: Column, codes: Array, name: str) -> bool:
    """Whether it is the truth in another form, or the output of this model or of one that was not named."""
    rows = dataset.models[0].rows
    if isinstance(column, Labels):
        looks_like = set(names_in(column)) <= set(dataset.labels)
    else:
        looks_like = bool(np.nanmin(np.asarray(column)) >= 0 and np.nanmax(np.asarray(column)) <= 1)
    related = max(_explained(codes, rows.truth), _explained(codes, rows.predicted))
    # Where the truth never varies, a column that explains the predictions is the very fault to be found.
    copied = related >= _COPIED and (rows.truth != rows.truth[0]).any()
    suspect = related >= _RELATED and (looks_like or _PERHAPS.search(name))
    return bool(copied or suspect or is_output(column, dataset))


def _explained(codes: Array, labels: Array) -> float:
    """Goodman and Kruskal's tau: the proportion of the labels' variation that the codes explain."""
    cells, _ = rank_values(labels.astype(np.intp) * (int(codes.max()) + 1) + codes)
    within = np.mean(np.bincount(cells)[cells] / np.bincount(codes)[codes])
    overall = np.square(np.bincount(labels) / len(labels)).sum()
    return float((within - overall) / (1 - overall)) if overall < 1 else 0.0
