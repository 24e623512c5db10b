"""Turns the columns of a multiclass request into rows of numbers."""

from collections.abc import Sequence
from itertools import pairwise

from scoreline.core.arrays import Array
from scoreline.core.rows import Rows
from scoreline.data.columns import TRUTH, Columns, Labels, names_in
from scoreline.data.encoding import (
    Encoded,
    Thresholds,
    check_widths,
    confidence_of,
    found_labels,
    label_indices,
    labels_by_place,
    score_columns,
)
from scoreline.errors import InputError, Loc, listing
from scoreline.schemas.columns import are_whole_numbers
from scoreline.settings import Limits
from scoreline.tasks.multiclass.costs import handed_off
from scoreline.tasks.multiclass.schemas import MulticlassOptions, MulticlassTruth


def encode_multiclass(
    request: MulticlassOptions, columns: Columns, thresholds: Thresholds, limits: Limits
) -> Encoded:
    truth, matrices = columns.labels(*TRUTH), score_columns(columns, thresholds)
    assert truth is not None
    lenient = request.unknown_predictions == "wrong"
    labels = request.labels or _numbered_classes(truth, matrices)
    if labels is None:
        labels = found_labels({TRUTH: truth} if lenient else labels_by_place(columns, thresholds), limits)
    check_widths(matrices, len(labels), minimum=2)
    if request.ordinal and not request.labels and not are_rising_numbers(labels):
        message = (
            "`ordinal` needs `labels`, from lowest to highest. Only whole numbers have an order of their own."
        )
        raise InputError(("labels",), message, "missing")
    if "top_k" in request.model_fields_set and labels and request.top_k > max(len(labels), 2):
        raise InputError(("top_k",), f"There are only {len(labels)} classes. Ask for no more guesses.")
    actual, rows = label_indices(truth, labels, TRUTH), list[tuple[Rows, float | None]]()
    for model, min_confidence in thresholds.items():
        scores, answers = columns.numbers(*model, "y_score"), columns.labels(*model, "y_pred")
        scores = None if scores is None else scores.reshape(len(truth), len(labels))
        if answers is None:
            predicted = scores.argmax(axis=1) if scores is not None and len(scores) else actual
        elif lenient:
            predicted = answers.recode(labels, missing=len(labels))
        else:
            advice = 'To count such answers as misses, set `unknown_predictions` to "wrong".'
            if None in answers.present:
                message = f"There is no prediction. `missing` can drop such rows. {advice}"
                raise InputError((*model, "y_pred", answers.first_of([None])[0]), message, "label_type")
            predicted = label_indices(answers, labels, (*model, "y_pred"), advice)
        confidence = confidence_of(columns, model)
        own = Rows("multiclass", actual, predicted, scores, classes=len(labels), confidence=confidence)
        rows.append(
            (own if min_confidence is None else handed_off(own, min_confidence, model), min_confidence)
        )
    return list(labels), rows


def _numbered_classes(truth: Labels, matrices: dict[Loc, Array]) -> list[str] | None:
    """The column numbers, where scores come without `labels`."""
    scores = next(iter(matrices.values()), None)
    if scores is None:
        return None
    numbers = [str(column) for column in range(scores.shape[1])]
    if scores.shape[1] > 1 and not set(names_in(truth)) <= set(numbers):
        message = (
            "Give `labels`, the class of each score column in order. It can be left out only when "
            f"`y_true` holds numbers from 0 to {len(numbers) - 1}, and it holds {listing(names_in(truth))}."
        )
        raise InputError(("labels",), message, "missing")
    if truth.from_strings and numbers != sorted(numbers):
        message = (
            "Give `labels`, the class of each score column in order. The labels in `y_true` are text, which "
            'scikit-learn sorts as "0", "1", "10", "2", so the columns may be in either order.'
        )
        raise InputError(("labels",), message, "missing")
    return numbers


def with_one_hot_as_labels(request: MulticlassTruth, columns: Columns) -> MulticlassTruth:
    """Turns a multiclass truth with a 0/1 column for each class into labels, which the request gains."""
    flags = columns.numbers(*TRUTH)
    if flags is None:
        return request
    labels = request.labels or [str(number) for number in range(flags.shape[1])]
    if len(labels) != flags.shape[1]:
        message = f"Each row has {flags.shape[1]} values for {len(labels)} labels. Give one for each."
        raise InputError(TRUTH, message, "length_mismatch")
    columns[TRUTH] = Labels([*labels], flags.argmax(axis=1))
    return request.model_copy(update={"labels": labels})


def are_rising_numbers(labels: Sequence[str | None]) -> bool:
    names = [label for label in labels if label is not None]
    return are_whole_numbers(names) and names == sorted(names, key=int)


def doubt_about_scale(labels: Sequence[str | None]) -> str | None:
    names = [label for label in labels if label is not None]
    if are_rising_numbers(names):
        steps = {int(higher) - int(lower) for lower, higher in pairwise(names)}
        if len(steps) > 1:
            return f"The labels {listing(names)} count as one step apart. List any absent ones in `labels`."
    elif names == sorted(names):
        return f"The scale is taken to be {listing(names)}. If not, summarise with `labels`."
    return None
