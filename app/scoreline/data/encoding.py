"""The steps that the tasks share in turning labels and scores into rows of numbers."""

from typing import Any

from scoreline.core.arrays import Array
from scoreline.core.precision import as_written, at_least
from scoreline.core.rows import Rows
from scoreline.data.columns import TRUTH, Column, Columns, Named, names_in
from scoreline.data.spellings import spelling_advice
from scoreline.data.values import refuse_where
from scoreline.errors import InputError, Loc, listing, quote, within
from scoreline.schemas.columns import in_label_order
from scoreline.settings import Limits

# Each model's place in the request, and the threshold that the request gives it: a number, a list or None.
Thresholds = dict[Loc, Any]
# The labels; and each model's rows, with the threshold that gave its predictions.
Encoded = tuple[list[str | None], list[tuple[Rows, float | None]]]

DEFAULT_THRESHOLD = 0.5


def labels_by_place(columns: Columns, thresholds: Thresholds) -> dict[Loc, Column]:
    wanted = (TRUTH, *((*model, "y_pred") for model in thresholds))
    return {loc: columns[loc] for loc in wanted if loc in columns}


def score_columns(columns: Columns, thresholds: Thresholds) -> dict[Loc, Array]:
    found = {(*model, "y_score"): columns.numbers(*model, "y_score") for model in thresholds}
    return {loc: scores for loc, scores in found.items() if scores is not None}


def confidence_of(columns: Columns, model: Loc) -> Array | None:
    if (confidence := columns.numbers(*model, "confidence")) is None:
        return None
    with within(*model, "confidence"):
        message = "A confidence is a probability from 0 to 1, not {}. Write 95% as 0.95."
        refuse_where((confidence < 0) | (confidence > 1), confidence, message)
    return as_written(confidence)


def apply_threshold(scores: Array, threshold: Any) -> tuple[Array, Any]:
    """Returns which scores reach the threshold, and that threshold. Only probabilities have a default one."""
    if threshold is None and scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1:
        threshold = DEFAULT_THRESHOLD
    return at_least(scores, DEFAULT_THRESHOLD if threshold is None else threshold), threshold


def found_labels(columns: dict[Loc, Column], limits: Limits) -> list[str]:
    found: set[str] = set()
    for loc, column in columns.items():
        found.update(names_in(column))
        limits.check("max_classes", len(found), loc, 'For free text, set `unknown_predictions` to "wrong".')
        limits.check("max_label_length", max(map(len, found), default=0), loc)
    return in_label_order(found)


def check_widths(matrices: dict[Loc, Array], classes: int, minimum: int) -> None:
    for loc, matrix in matrices.items():
        width = matrix.shape[1]
        if len(matrix) and width < minimum:
            raise InputError(loc, f"Each row has {width} values. Give one per class, so at least {minimum}.")
        if len(matrix) and width != classes:
            message = (
                f"Each row has {width} values, and there are {classes} labels. Give one value per label."
            )
            raise InputError(loc, message, "length_mismatch")


def label_indices(column: Named, labels: list[str], loc: Loc, advice: str = "") -> Array:
    if unknown := set(column.present).difference(labels):
        row, name = column.first_of(unknown)
        message = (
            f"{quote(name)} is not among the labels ({listing(labels)}). Correct it or add it to `labels`."
            f"{spelling_advice(name or '', labels)} {advice}"
        )
        raise InputError((*loc, row), message.strip(), "unknown_label")
    return column.recode(labels)
