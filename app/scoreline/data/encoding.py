"""Each task's rules for turning labels and scores into truth and predictions."""

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.label_sets import LabelSets, sets_of_lists, sets_of_matrices
from scoreline.core.precision import at_least
from scoreline.core.rows import Rows
from scoreline.data.columns import Column, Columns
from scoreline.data.label_columns import refuse_nulls
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.missing import USUALLY_MISSING
from scoreline.data.spellings import rows_by_name, spelling_advice
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.labels import in_label_order
from scoreline.schemas.options import MulticlassOptions, MultilabelOptions
from scoreline.schemas.requests import BinaryTruth
from scoreline.settings import Limits

TRUTH: Loc = ("y_true",)
# Each model's place in the request, and the threshold at which its scores are cut.
Cuts = dict[Loc, float]
# The labels, and each model's rows.
Encoded = tuple[list[str | None], list[Rows]]


def _label_columns(columns: Columns, cuts: Cuts) -> dict[Loc, Column]:
    wanted = (TRUTH, *((*model, "y_pred") for model in cuts))
    return {loc: columns[loc] for loc in wanted if loc in columns}


def _score_columns(columns: Columns, cuts: Cuts) -> dict[Loc, Array]:
    found = {(*model, "y_score"): columns.numbers(*model, "y_score") for model in cuts}
    return {loc: scores for loc, scores in found.items() if scores is not None}


def _names(column: Column) -> list[str]:
    labels = column.labels if isinstance(column, LabelLists) else column
    return [name for name in labels.present if name is not None] if isinstance(labels, Labels) else []


def encode_binary(request: BinaryTruth, columns: Columns, cuts: Cuts) -> Encoded:
    labelled = {loc: each for loc, each in _label_columns(columns, cuts).items() if isinstance(each, Labels)}
    found = in_label_order({name for column in labelled.values() for name in _names(column)})
    if request.labels:
        for loc, column in labelled.items():
            _indices(column, request.labels, loc)
        found = in_label_order(request.labels)
    if len(found) > 2:
        raise _third_label(labelled)
    positive = _positive_label(request.pos_label, found)
    negative = next((name for name in found if name != positive), None)
    flags = {loc: column.equals(positive) for loc, column in labelled.items()}
    rows = []
    for model, cut in cuts.items():
        scores = columns.numbers(*model, "y_score")
        if scores is not None and scores.ndim == 2:
            scores = np.ascontiguousarray(scores[:, _score_column(request.labels, positive, negative)])
        rows.append(Rows("binary", flags[TRUTH], _predicted(flags, model, scores, cut), scores))
    # A batch of nothing but -1 must name the positive label as one with a +1 does.
    return [negative, "1" if request.pos_label is None else positive], rows


def _positive_label(stated: str | None, found: list[str]) -> str:
    if stated is None:
        for one in "1", "+1":
            if set(found) - {one} in (set(), {"0"}, {"-1"}):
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


def _predicted(flags: dict[Loc, Array], model: Loc, scores: Array | None, cut: float) -> Array:
    """The model's own predictions, or else its scores cut at the threshold."""
    loc = (*model, "y_pred")
    return flags[loc] if loc in flags or scores is None else at_least(scores, cut)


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


def encode_multiclass(request: MulticlassOptions, columns: Columns, cuts: Cuts, limits: Limits) -> Encoded:
    truth, matrices = columns.labels(*TRUTH), _score_columns(columns, cuts)
    assert truth is not None
    lenient = request.unknown_predictions == "wrong"
    labels = request.labels or _numbered_classes(truth, matrices)
    if labels is None:
        labels = _found_labels({TRUTH: truth} if lenient else _label_columns(columns, cuts), limits)
    _check_widths(matrices, len(labels), minimum=2)
    if "top_k" in request.model_fields_set and labels and request.top_k > max(len(labels), 2):
        raise InputError(("top_k",), f"There are only {len(labels)} classes. Ask for no more guesses.")
    actual, rows = _indices(truth, labels, TRUTH), []
    for model in cuts:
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
        rows.append(Rows("multiclass", actual, predicted, scores, classes=len(labels)))
    return list(labels), rows


def _numbered_classes(truth: Labels, matrices: dict[Loc, Array]) -> list[str] | None:
    """The column numbers, where scores come without `labels`."""
    scores = next(iter(matrices.values()), None)
    if scores is None:
        return None
    numbers = [str(column) for column in range(scores.shape[1])]
    if scores.shape[1] > 1 and not set(_names(truth)) <= set(numbers):
        message = (
            "Give `labels`, the class of each score column in order. It can be left out only when "
            f"`y_true` holds numbers from 0 to {len(numbers) - 1}, and it holds {listing(_names(truth))}."
        )
        raise InputError(("labels",), message, "missing")
    return numbers


def _found_labels(columns: dict[Loc, Column], limits: Limits) -> list[str]:
    found: set[str] = set()
    for loc, column in columns.items():
        found.update(_names(column))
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


def encode_multilabel(request: MultilabelOptions, columns: Columns, cuts: Cuts, limits: Limits) -> Encoded:
    truth, labelled, matrices = columns[TRUTH], _label_columns(columns, cuts), _score_columns(columns, cuts)
    labels = request.labels or _multilabel_names(labelled | matrices, limits)
    _check_widths(matrices, len(labels), minimum=1)
    if len(truth) and not labels:
        raise InputError(("labels",), "No row has any label. Give `labels` to name them.", "missing")
    shape = len(truth), len(labels)
    scores = {loc[:-1]: matrix.reshape(shape) for loc, matrix in matrices.items()}
    outputs = {(*model, "y_pred"): model for model in cuts}
    marks = {TRUTH: truth} | {
        loc: labelled[loc] if loc in labelled else at_least(scores[model], cuts[model])
        for loc, model in outputs.items()
    }
    sets, (actual, *predictions) = _label_sets(marks, labels, len(truth), limits)
    rows = [
        Rows("multilabel", actual, predicted, scores.get(model), classes=len(labels), sets=sets)
        for model, predicted in zip(cuts, predictions, strict=True)
    ]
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
    if names:
        message = "Give `labels`: nothing else says which column of a matrix belongs to which name."
        raise InputError(("labels",), message, "missing")
    return [str(column) for column in range(matrices[0].shape[1])]
