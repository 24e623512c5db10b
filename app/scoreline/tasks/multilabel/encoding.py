"""Turns the columns of a multilabel request into rows of numbers."""

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.label_sets import LabelSets, sets_of_lists, sets_of_matrices
from scoreline.core.precision import at_least
from scoreline.core.rows import Rows
from scoreline.data.columns import TRUTH, Column, Columns, LabelLists, like_lists
from scoreline.data.encoding import (
    Encoded,
    Thresholds,
    apply_threshold,
    check_widths,
    found_labels,
    label_indices,
    labels_by_place,
    score_columns,
)
from scoreline.data.values import read_flags
from scoreline.errors import InputError, Loc, within
from scoreline.settings import Limits
from scoreline.tasks.multilabel.schemas import MultilabelOptions


def encode_multilabel(
    request: MultilabelOptions, columns: Columns, thresholds: Thresholds, limits: Limits
) -> Encoded:
    labelled = _beside_label_numbers(labels_by_place(columns, thresholds), limits)
    truth, matrices = labelled[TRUTH], score_columns(columns, thresholds)
    labels = request.labels or _multilabel_names(labelled | matrices, limits)
    check_widths(matrices, len(labels), minimum=1)
    shape = len(truth), len(labels)
    scores = {loc[:-1]: matrix.reshape(shape) for loc, matrix in matrices.items()}
    marks, used = {TRUTH: truth}, dict.fromkeys(thresholds)
    for model, threshold in thresholds.items():
        if (loc := (*model, "y_pred")) in labelled:
            marks[loc] = labelled[loc]
        elif isinstance(threshold, list):
            if len(threshold) != len(labels):
                message = f"There are {len(threshold)} thresholds for {len(labels)} labels. Give one each."
                raise InputError(("threshold",), message, "length_mismatch")
            marks[loc] = at_least(scores[model], threshold)
        else:
            marks[loc], used[model] = apply_threshold(scores[model], threshold)
    sets, (actual, *predictions) = _label_sets(marks, labels, len(truth), limits)
    rows = []
    for (model, threshold), predicted in zip(used.items(), predictions, strict=True):
        known = threshold is not None or thresholds[model] is not None or (*model, "y_pred") in labelled
        each = Rows(
            "multilabel",
            actual,
            predicted,
            scores.get(model),
            classes=len(labels),
            sets=sets,
            has_predictions=known,
        )
        rows.append((each, threshold))
    return list(labels), rows


def _label_sets(
    columns: dict[Loc, Column], labels: list[str], rows: int, limits: Limits
) -> tuple[LabelSets, Array]:
    """Lists of names stay sparse, unless they stand beside a matrix."""
    lists = {
        loc: (column.rows, label_indices(column, labels, loc))
        for loc, column in columns.items()
        if isinstance(column, LabelLists)
    }
    if len(lists) == len(columns):
        return sets_of_lists(list(lists.values()), rows, len(labels))
    if lists:
        limits.check("max_cells", rows * len(labels) * len(lists), TRUTH, "Rows times labels count.")

    def to_matrix(column: Column, loc: Loc) -> Array:
        if isinstance(column, np.ndarray):
            check_widths({loc: column}, len(labels), minimum=1)
            return column
        matrix = np.zeros((rows, len(labels)), np.bool_)
        matrix[lists[loc]] = True
        return matrix

    return sets_of_matrices([to_matrix(column, loc) for loc, column in columns.items()])


def _multilabel_names(columns: dict[Loc, Column], limits: Limits) -> list[str]:
    names = found_labels(columns, limits)
    matrices = [column for column in columns.values() if isinstance(column, np.ndarray)]
    if not matrices:
        return names
    numbers = [str(column) for column in range(matrices[0].shape[1])]
    # Lists of label numbers refer to the columns. Lists of names do not, even where the names are digits.
    named = any(isinstance(column, LabelLists) and column.from_strings for column in columns.values())
    if names and (named or not set(names) <= set(numbers)):
        message = "Give `labels`: nothing else says which column of a matrix belongs to which name."
        raise InputError(("labels",), message, "missing")
    return numbers


def _beside_label_numbers(columns: dict[Loc, Column], limits: Limits) -> dict[Loc, Column]:
    """Short rows of numbers may be a 0/1 matrix or lists of labels. The other multilabel columns tell."""
    widths = {loc: each.shape[1] for loc, each in columns.items() if isinstance(each, np.ndarray)}
    for loc, column in list(columns.items()):
        if not isinstance(column, LabelLists) or column.from_strings:
            continue
        if _is_faulty_matrix(column, beside_pairs=2 in widths.values()):
            numbers = np.array([int(column.names[code] or 0) for code in column.codes])
            ends = np.bincount(column.rows, minlength=len(column)).cumsum()
            with within(*loc):
                read_flags([row.tolist() for row in np.split(numbers, ends[:-1])], limits)
        if set(column.present) - {"0"}:
            # Beside a second label, rows such as [0] and [1] cannot be a matrix of one column.
            columns = columns | {at: like_lists(columns[at]) for at, width in widths.items() if width == 1}
    return columns


def _is_faulty_matrix(lists: LabelLists, beside_pairs: bool) -> bool:
    """Whether lists of label numbers are more likely a 0/1 matrix of two columns with a faulty row.

    That is so if most of them are pairs, and either another column is such a matrix or some pair is [1, 0].
    """
    if not len(lists) or 2 * (np.bincount(lists.rows) == 2).sum() < len(lists):
        return False
    ones, zeros = lists.equals("1"), lists.equals("0")
    falling = ones[:-1] & zeros[1:] & (lists.rows[:-1] == lists.rows[1:])
    return beside_pairs or bool((ones | zeros).all() and falling.any())
