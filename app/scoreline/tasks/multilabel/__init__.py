"""The multilabel task: each row has any number of labels."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from scoreline.core.accumulators import MultilabelAccumulator
from scoreline.core.arrays import Array
from scoreline.core.label_sets import LabelSets, sets_of_lists, sets_of_matrices
from scoreline.core.metrics import metrics_of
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
from scoreline.render import breakdowns, prose, words
from scoreline.render.document import Section
from scoreline.schemas.reports import Notice, Result
from scoreline.schemas.requests import ReportOptions
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.measures import Measured, SliceStats
from scoreline.tasks.multilabel.schemas import (
    LabelThresholds,
    MultilabelBaseline,
    MultilabelOptions,
    MultilabelOutput,
    MultilabelReport,
    MultilabelRequest,
    MultilabelResult,
    MultilabelScores,
    MultilabelTruth,
)
from scoreline.tasks.results import Setup, class_results, matrix_of, result_of
from scoreline.tasks.task import Example, Search, Shared, SideBySide, Task


def encode_multilabel(
    request: MultilabelOptions, columns: Columns, thresholds: Thresholds, limits: Limits
) -> Encoded:
    labelled = _beside_label_numbers(labels_by_place(columns, thresholds), limits)
    truth, matrices = labelled[TRUTH], score_columns(columns, thresholds)
    labels = request.labels or _multilabel_names(labelled | matrices, limits)
    check_widths(matrices, len(labels), minimum=1)
    shape = len(truth), len(labels)
    scores = {loc[:-1]: matrix.reshape(shape) for loc, matrix in matrices.items()}
    marks, used = {TRUTH: truth}, dict(thresholds)
    for model, threshold in thresholds.items():
        if isinstance(threshold, list) and len(threshold) != len(labels):
            message = f"There are {len(threshold)} thresholds for {len(labels)} labels. Give one each."
            raise InputError(("threshold",), message, "length_mismatch")
        if (loc := (*model, "y_pred")) in labelled:
            marks[loc], used[model] = labelled[loc], None
        else:
            marks[loc], used[model] = apply_threshold(scores[model], threshold)
    sets, (actual, *predictions) = _label_sets(marks, labels, len(truth), limits)
    make = partial(Rows, "multilabel", actual, classes=len(labels), sets=sets)
    encoded = []
    for (model, threshold), predicted in zip(used.items(), predictions, strict=True):
        known = threshold is not None or (*model, "y_pred") in labelled
        rows = make(predicted, scores.get(model), has_predictions=known)
        encoded.append((rows, None if isinstance(threshold, list) else threshold))
    return list(labels), encoded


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
    matrices = {loc: column for loc, column in columns.items() if isinstance(column, np.ndarray)}
    check_widths(matrices, len(labels), minimum=1)
    for loc, cells in lists.items():
        matrices[loc] = np.zeros((rows, len(labels)), np.bool_)
        matrices[loc][cells] = True
    return sets_of_matrices([matrices[loc] for loc in columns])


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


class Multilabel(Task[MultilabelTruth, MultilabelReport]):
    name = target_type = "multilabel"
    truth, output, request, report = MultilabelTruth, MultilabelOutput, MultilabelRequest, MultilabelReport
    example = Example(
        {
            "y_true": [["news"], ["news", "sport"], ["sport"]],
            "labels": ["news", "sport"],
            "count": [50, 10, 40],
        },
        {"y_score": [[0.9, 0.1], [0.4, 0.7], [0.2, 0.8]]},
        {"y_pred": [["news"], ["news"], []]},
        {"metric": "recall", "label": "sport", "min": 0.9},
    )
    decision_option = LabelThresholds
    search = Search(
        MultilabelScores,
        metrics_of("binary", "matrix"),
        "youden_j",
        "Give a row each label whose score is high enough: {}",
        {"objective": "f1"},
        per_label=True,
    )

    accuracy, auc = "subset_accuracy", "roc_auc_macro"
    compared_metrics = diagnosed_metrics = ("subset_accuracy",)
    main_metrics = ("recall_micro", "precision_micro", "f1_macro", "roc_auc_macro")
    slice_metrics = (
        ("f1_micro", "recall_micro", "precision_micro", auc),
        ("subset_accuracy", "baseline_subset_accuracy", "f1_macro"),
    )

    encode = staticmethod(encode_multilabel)

    def result(self, part: SliceStats, found: Measured, setup: Setup) -> MultilabelResult:
        counts = part.sample.counts
        warnings = warn.about_direction(found) + warn.about_classes_left_out(counts, setup.names)
        warnings += _about_rows_left_out(counts) + warn.about_baseline(part, found, "subset_accuracy")
        baseline: MultilabelBaseline | None = None
        if found.baseline and counts.label_set_members is not None:
            members = zip(setup.names, counts.label_set_members[found.baseline[0]], strict=True)
            baseline = {"labels": [name for name, member in members if member], "p_value": found.baseline[1]}
        return {
            **result_of(part, found, warnings),
            "confusion_matrix": matrix_of(counts.pooled.cells, ["0", "1"], part.weightings.weighted),
            "baseline": baseline,
        }

    def complete(self, result: Result, whole: SliceStats, setup: Setup) -> Mapping[str, object]:
        return {
            **result,
            "labels": setup.names,
            "threshold": setup.threshold,
            "shortest_threshold": setup.shortest_threshold,
            "thresholds": setup.thresholds,
            "classes": class_results(whole, setup),
        }

    def sentences(self, report: MultilabelReport, options: ReportOptions) -> list[str]:
        if report["confusion_matrix"] is None:
            return prose.ranking(report, "roc_auc_macro")
        commonest_set = report["baseline"]["labels"] if report["baseline"] else []
        guess = words.listed([words.quoted(label) for label in commonest_set]) or "no label"
        return [
            *prose.catches(
                report, report["confusion_matrix"], "labels that apply", "labels that do not apply"
            ),
            *prose.against_guessing(report, "subset_accuracy", guess, options),
            *prose.weakest(report["classes"]),
        ]

    def facts(self, report: MultilabelReport) -> list[str]:
        return [words.counted(len(report["classes"]), "label")]

    def sections(self, report: MultilabelReport, options: ReportOptions, shared: Shared) -> list[Section]:
        return [shared.metrics, breakdowns.by_class(report, "label"), *shared.slices]

    def side_by_side(self, reports: Mapping[str, MultilabelReport]) -> SideBySide:
        return SideBySide(prose.of_matrices(reports))


def _about_rows_left_out(counts: MultilabelAccumulator) -> list[Notice]:
    return warn.warning_if(
        "rows_left_out",
        "Some rows have no true label. The row average of recall leaves them out, and so do the other row "
        "averages if no label was predicted either. If those rows were never labelled, remove them.",
        (counts.outcomes.keys[:, 0] + counts.outcomes.keys[:, 2] == 0).any(),
    )
