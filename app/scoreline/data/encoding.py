"""Each task's rules for turning labels and scores into truth and predictions."""

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.label_sets import LabelSets, sets_of_lists, sets_of_matrices
from scoreline.core.precision import as_written, at_least
from scoreline.core.rows import Rows
from scoreline.data.columns import Column, Columns, beside_label_numbers
from scoreline.data.label_columns import refuse_nulls
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.missing import USUALLY_MISSING
from scoreline.data.number_columns import refuse_where
from scoreline.data.screening import TRUTH, names_in, rows_by_name
from scoreline.data.spellings import normal_form, spelling_advice, spelt_as_in
from scoreline.errors import InputError, Loc, listing, quote, within
from scoreline.schemas.labels import in_label_order
from scoreline.schemas.options import MulticlassOptions, MultilabelOptions
from scoreline.schemas.requests import BinaryTruth
from scoreline.settings import Limits

# Each model's place in the request, and the threshold that the request gives it.
Thresholds = dict[Loc, float | None]
# The labels; and each model's rows, with the threshold that gave its predictions.
Encoded = tuple[list[str | None], list[tuple[Rows, float | None]]]

DEFAULT_THRESHOLD = 0.5
# Two probabilities that were each rounded to two decimals may miss a sum of 1 by 0.01.
_ROUNDING = 0.0101


def _label_columns(columns: Columns, thresholds: Thresholds) -> dict[Loc, Column]:
    wanted = (TRUTH, *((*model, "y_pred") for model in thresholds))
    return {loc: columns[loc] for loc in wanted if loc in columns}


def _score_columns(columns: Columns, thresholds: Thresholds) -> dict[Loc, Array]:
    found = {(*model, "y_score"): columns.numbers(*model, "y_score") for model in thresholds}
    return {loc: scores for loc, scores in found.items() if scores is not None}


def encode_binary(request: BinaryTruth, columns: Columns, thresholds: Thresholds) -> Encoded:
    labelled = {
        loc: each for loc, each in _label_columns(columns, thresholds).items() if isinstance(each, Labels)
    }
    found = in_label_order({name for column in labelled.values() for name in names_in(column)})
    if request.labels:
        for loc, column in labelled.items():
            _indices(column, request.labels, loc)
        found = in_label_order(request.labels)
    if len(found) > 2:
        raise _third_label(labelled)
    positive = _positive_label(request.pos_label, found)
    negative = next((name for name in found if name != positive), None)
    flags = {loc: column.equals(positive) for loc, column in labelled.items()}
    rows: list[tuple[Rows, float | None]] = []
    for model, threshold in thresholds.items():
        scores, predicted = columns.numbers(*model, "y_score"), flags.get((*model, "y_pred"))
        if predicted is not None and (confidence := _confidence(columns, model)) is not None:
            # Rounding makes 1 - 0.7 equal to 0.3, so that it ties with other rows and meets a bin's edge.
            scores = np.where(predicted, confidence, (1 - confidence).round(15))
        if scores is not None and scores.ndim == 2:
            scores, natural = _one_score(scores, _score_column(request.labels, positive, negative))
            threshold = natural if threshold is None else threshold
        if predicted is not None:
            rows.append((Rows("binary", flags[TRUTH], predicted, scores), None))
            continue
        assert scores is not None
        predicted, threshold = _predictions(scores, threshold)
        known = threshold is not None
        rows.append((Rows("binary", flags[TRUTH], predicted, scores, has_predictions=known), threshold))
    # A batch of nothing but -1 must name the positive label as one with a +1 does.
    return [negative, "1" if request.pos_label is None else positive], rows


def _positive_label(stated: str | None, found: list[str]) -> str:
    if stated is None:
        one = spelt_as_in("1", found) or "1"
        others = [name for name in found if name != one]
        if len(others) < 2 and all(normal_form(name) in ("0", "-1") for name in others):
            return one
        message = f"Say which label is positive with `pos_label`. The labels are {listing(found)}."
        raise InputError(("pos_label",), message, "missing")
    if len(found) == 2 and stated not in found:
        message = f"{quote(stated)} is neither of the labels, {listing(found)}. Name one of them."
        raise InputError(("pos_label",), message + spelling_advice(stated, found), "unknown_label")
    return stated


def _score_column(labels: list[str] | None, positive: str, negative: str | None) -> int:
    if labels is None and not {positive, negative} <= {"0", "1", None}:
        message = (
            "Give `labels`, the label of each of the two score columns in order. Only 0 and 1 need none."
        )
        raise InputError(("labels",), message, "missing")
    return (labels or ["0", "1"]).index(positive)


def _confidence(columns: Columns, model: Loc) -> Array | None:
    if (confidence := columns.numbers(*model, "confidence")) is None:
        return None
    with within(*model, "confidence"):
        message = "A confidence is a probability from 0 to 1, not {}. Write 95% as 0.95."
        refuse_where((confidence < 0) | (confidence > 1), confidence, message)
    return as_written(confidence)


def _one_score(pairs: Array, positive: int) -> tuple[Array, float | None]:
    """Returns one score for each pair of scores, and the threshold that this kind of score implies."""
    ours, theirs = pairs[:, positive], pairs[:, 1 - positive]
    with np.errstate(over="ignore"):
        if pairs.min(initial=0) >= 0 and (np.abs(ours + theirs - 1) <= _ROUNDING).all():
            return np.ascontiguousarray(ours), None
        # Of two logits, neither means anything alone. The model predicts the label with the higher one.
        return np.nan_to_num(ours.astype(np.float64) - theirs), 0.0


def _predictions(scores: Array, threshold: float | None) -> tuple[Array, float | None]:
    """Returns which scores reach the threshold, and that threshold. Only probabilities have a default one."""
    if threshold is None and scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1:
        threshold = DEFAULT_THRESHOLD
    return at_least(scores, DEFAULT_THRESHOLD if threshold is None else threshold), threshold


def _third_label(columns: dict[Loc, Labels]) -> InputError:
    """The two most frequent labels are taken to be the right ones, and of equals those seen first."""
    rows = rows_by_name(columns.values(), None)
    seen = (
        column.names[code]
        for column in columns.values()
        for code in column.codes[np.sort(np.unique(column.codes, return_index=True)[1])].tolist()
    )
    usual = sorted(dict.fromkeys(seen), key=lambda name: -rows[name or ""])[:2]
    loc, column = next(each for each in columns.items() if not set(each[1].present) <= set(usual))
    row = int(column.recode(usual).argmin())
    name = column.names[column.codes[row]] or ""
    advice = spelling_advice(name, usual)
    if name in USUALLY_MISSING:
        advice = " If it means missing, list it in `missing_values`."
    message = (
        f"{quote(name)} is a third label, beside {listing(usual)}. Correct it, "
        f"use the task multiclass, or give scores as `y_score`.{advice}"
    )
    return InputError((*loc, row), message, "too_many_labels")


def encode_multiclass(
    request: MulticlassOptions, columns: Columns, thresholds: Thresholds, limits: Limits
) -> Encoded:
    truth, matrices = columns.labels(*TRUTH), _score_columns(columns, thresholds)
    assert truth is not None
    lenient = request.unknown_predictions == "wrong"
    labels = request.labels or _numbered_classes(truth, matrices)
    if labels is None:
        labels = _found_labels({TRUTH: truth} if lenient else _label_columns(columns, thresholds), limits)
    _check_widths(matrices, len(labels), minimum=2)
    if "top_k" in request.model_fields_set and labels and request.top_k > max(len(labels), 2):
        raise InputError(("top_k",), f"There are only {len(labels)} classes. Ask for no more guesses.")
    actual, rows = _indices(truth, labels, TRUTH), list[tuple[Rows, float | None]]()
    for model in thresholds:
        scores, answers = columns.numbers(*model, "y_score"), columns.labels(*model, "y_pred")
        scores = None if scores is None else scores.reshape(len(truth), len(labels))
        if answers is None:
            predicted = scores.argmax(axis=1) if scores is not None and len(scores) else actual
        elif lenient:
            predicted = answers.recode(labels, missing=len(labels))
        else:
            advice = 'To count such answers as misses, set `unknown_predictions` to "wrong".'
            loc = (*model, "y_pred")
            predicted = _indices(
                refuse_nulls(answers, loc, f"There is no prediction. `missing` can drop such rows. {advice}"),
                labels,
                loc,
                advice,
            )
        confidence = _confidence(columns, model)
        rows.append(
            (Rows("multiclass", actual, predicted, scores, classes=len(labels), confidence=confidence), None)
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


def _found_labels(columns: dict[Loc, Column], limits: Limits) -> list[str]:
    found: set[str] = set()
    for loc, column in columns.items():
        found.update(names_in(column))
        limits.check("max_classes", len(found), loc, 'For free text, set `unknown_predictions` to "wrong".')
        limits.check("max_label_length", max(map(len, found), default=0), loc)
    return in_label_order(found)


def _check_widths(matrices: dict[Loc, Array], classes: int, minimum: int) -> None:
    for loc, scores in matrices.items():
        if len(scores):
            _check_width(scores, classes, loc, minimum)


def _check_width(matrix: Array, classes: int, loc: Loc, minimum: int = 1) -> None:
    width = matrix.shape[1]
    if width < minimum:
        raise InputError(loc, f"Each row has {width} values. Give one per class, so at least {minimum}.")
    if width != classes:
        message = f"Each row has {width} values, and there are {classes} labels. Give one value per label."
        raise InputError(loc, message, "length_mismatch")


def _indices(
    column: Labels, labels: list[str], loc: Loc, advice: str = "", rows: Array | None = None
) -> Array:
    indices = column.recode(labels)
    if (indices < 0).any():
        place = int(indices.argmin())
        name = column.names[column.codes[place]]
        message = (
            f"{quote(name)} is not among the labels ({listing(labels)}). Correct it or add it to `labels`."
        )
        raise InputError(
            (*loc, place if rows is None else int(rows[place])),
            f"{message}{spelling_advice(name or '', labels)} {advice}".strip(),
            "unknown_label",
        )
    return indices


def encode_multilabel(
    request: MultilabelOptions, columns: Columns, thresholds: Thresholds, limits: Limits
) -> Encoded:
    labelled = beside_label_numbers(_label_columns(columns, thresholds), limits)
    truth, matrices = labelled[TRUTH], _score_columns(columns, thresholds)
    labels = request.labels or _multilabel_names(labelled | matrices, limits)
    _check_widths(matrices, len(labels), minimum=1)
    shape = len(truth), len(labels)
    scores = {loc[:-1]: matrix.reshape(shape) for loc, matrix in matrices.items()}
    marks, used = {TRUTH: truth}, dict.fromkeys(thresholds)
    for model, threshold in thresholds.items():
        if (loc := (*model, "y_pred")) in labelled:
            marks[loc] = labelled[loc]
        else:
            marks[loc], used[model] = _predictions(scores[model], threshold)
    sets, (actual, *predictions) = _label_sets(marks, labels, len(truth), limits)
    rows = []
    for (model, threshold), predicted in zip(used.items(), predictions, strict=True):
        known = threshold is not None or (*model, "y_pred") in labelled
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
        loc: (column.rows, _indices(column.labels, labels, loc, rows=column.rows))
        for loc, column in columns.items()
        if isinstance(column, LabelLists)
    }
    if len(lists) == len(columns):
        return sets_of_lists(list(lists.values()), rows, len(labels))
    if lists:
        limits.check("max_cells", rows * len(labels) * len(lists), TRUTH, "Rows times labels count.")

    def to_matrix(column: Column, loc: Loc) -> Array:
        if isinstance(column, np.ndarray):
            _check_widths({loc: column}, len(labels), minimum=1)
            return column
        matrix = np.zeros((rows, len(labels)), np.bool_)
        matrix[lists[loc]] = True
        return matrix

    return sets_of_matrices([to_matrix(column, loc) for loc, column in columns.items()])


def _multilabel_names(columns: dict[Loc, Column], limits: Limits) -> list[str]:
    names = _found_labels(columns, limits)
    matrices = [column for column in columns.values() if isinstance(column, np.ndarray)]
    if not matrices:
        return names
    numbers = [str(column) for column in range(matrices[0].shape[1])]
    # Lists of label numbers refer to the columns. Lists of names do not, even where the names are digits.
    named = any(isinstance(column, LabelLists) and column.labels.from_strings for column in columns.values())
    if names and (named or not set(names) <= set(numbers)):
        message = "Give `labels`: nothing else says which column of a matrix belongs to which name."
        raise InputError(("labels",), message, "missing")
    return numbers
