"""The binary task: each row is positive or negative."""

from collections.abc import Mapping, Sequence

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator
from scoreline.core.arrays import Array
from scoreline.core.metrics import metrics_of
from scoreline.core.rows import Rows
from scoreline.data.columns import TRUTH, Columns, Labels, label_columns, names_in, rows_by_name
from scoreline.data.dataset import Dataset
from scoreline.data.encoding import (
    Encoded,
    Thresholds,
    apply_threshold,
    confidence_of,
    label_indices,
    labels_by_place,
)
from scoreline.data.missing import USUALLY_MISSING
from scoreline.data.spellings import PLAIN_BINARY, lookalikes, normal_form, spelling_advice, spelt_as_in
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.columns import in_label_order
from scoreline.schemas.reports import Notice, Result
from scoreline.schemas.requests import PrevalenceOption, ThresholdOption
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.binary import document
from scoreline.tasks.binary.extras import add_extras
from scoreline.tasks.binary.schemas import (
    BinaryOutput,
    BinaryReport,
    BinaryRequest,
    BinaryResult,
    BinaryScores,
    BinaryTruth,
)
from scoreline.tasks.measures import Measured, SliceStats
from scoreline.tasks.results import Setup, baseline_of, calibration_rows, curve_rows, matrix_of, result_of
from scoreline.tasks.task import Example, Search, Task

# Two probabilities that were each rounded to two decimals may miss a sum of 1 by 0.01.
_ROUNDING = 0.0101


def encode_binary(request: BinaryTruth, columns: Columns, thresholds: Thresholds, limits: Limits) -> Encoded:
    labelled = {
        loc: each for loc, each in labels_by_place(columns, thresholds).items() if isinstance(each, Labels)
    }
    found = in_label_order({name for column in labelled.values() for name in names_in(column)})
    if request.labels:
        for loc, column in labelled.items():
            label_indices(column, request.labels, loc)
        found = in_label_order(request.labels)
    if len(found) > 2:
        raise _third_label(labelled)
    positive = _positive_label(request.pos_label, found)
    negative = next((name for name in found if name != positive), None)
    flags = {loc: column.equals(positive) for loc, column in labelled.items()}
    if request.row_cost_for != "both" and (factors := columns.numbers("row_cost")) is not None:
        # Only a positive row can be a false negative, and only a negative row a false positive.
        columns["row_cost",] = np.where(flags[TRUTH] == (request.row_cost_for == "fn"), factors, 1.0)
    rows: list[tuple[Rows, float | None]] = []
    for model, threshold in thresholds.items():
        scores, predicted = columns.numbers(*model, "y_score"), flags.get((*model, "y_pred"))
        if predicted is not None and (confidence := confidence_of(columns, model)) is not None:
            # Rounding makes 1 - 0.7 equal to 0.3, so that it ties with other rows and meets a bin's edge.
            scores = np.where(predicted, confidence, (1 - confidence).round(15))
        if scores is not None and scores.ndim == 2:
            scores, natural = _one_score(scores, _score_column(request.labels, positive, negative))
            threshold = natural if threshold is None else threshold
        if predicted is not None:
            rows.append((Rows("binary", flags[TRUTH], predicted, scores), None))
            continue
        assert scores is not None
        predicted, threshold = apply_threshold(scores, threshold)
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


def _one_score(pairs: Array, positive: int) -> tuple[Array, float | None]:
    """Returns one score for each pair of scores, and the threshold that this kind of score implies."""
    ours, theirs = pairs[:, positive], pairs[:, 1 - positive]
    with np.errstate(over="ignore"):
        if pairs.min(initial=0) >= 0 and (np.abs(ours + theirs - 1) <= _ROUNDING).all():
            return np.ascontiguousarray(ours), None
        # Of two logits, neither means anything alone. The model predicts the label with the higher one.
        return np.nan_to_num(ours.astype(np.float64) - theirs), 0.0


def _third_label(columns: dict[Loc, Labels]) -> InputError:
    """The two most frequent labels are taken to be the right ones, and of equals those seen first."""
    rows = rows_by_name(columns.values(), None)
    seen = (
        column.names[code] for column in columns.values() for code in dict.fromkeys(column.codes.tolist())
    )
    usual = sorted(dict.fromkeys(seen), key=lambda name: -rows[name or ""])[:2]
    loc, column = next(each for each in columns.items() if not set(each[1].present) <= set(usual))
    row, third = column.first_of(set(column.present).difference(usual))
    name = third or ""
    advice = spelling_advice(name, usual)
    never_predicted = all(at[-1] == "y_true" or name not in each.present for at, each in columns.items())
    if name in USUALLY_MISSING or name.startswith("-") or (never_predicted and not advice):
        advice = " If it means missing, list it in `missing_values`."
    elif loc[-1] == "y_pred" and name.replace(".", "", 1).isdigit():
        advice = " If this column holds scores, give it as `y_score`."
    message = (
        f"{quote(name)} is a third label, beside {listing(usual)}. Correct it, or use the task multiclass."
    )
    return InputError((*loc, row), message + advice, "too_many_labels")


class Binary(Task[BinaryTruth, BinaryReport]):
    name = target_type = "binary"
    truth, output, request, report = BinaryTruth, BinaryOutput, BinaryRequest, BinaryReport
    example = Example(
        {"y_true": [1, 1, 0, 0], "count": [90, 10, 15, 85]},
        {"y_score": [0.9, 0.4, 0.6, 0.1]},
        {"y_score": [0.7, 0.2, 0.8, 0.3]},
        {"metric": "recall", "min": 0.8},
    )
    merge_options = (PrevalenceOption,)
    decision_option = ThresholdOption
    search = Search(
        BinaryScores,
        metrics_of("binary", "matrix"),
        "youden_j",
        "Flag the rows that score {} or more",
        {"objective": "specificity", "constraints": [{"metric": "recall", "min": 0.95}]},
    )
    has_operating_point = True
    # Its two score columns may have any names, such as "no" and "yes" where the labels are 0 and 1.
    column_names_are_labels = False

    auc = "roc_auc"
    compared_metrics = ("accuracy", "roc_auc")
    diagnosed_metrics = ("recall", "specificity")
    gap_metrics = ("selection_rate", "roc_auc")
    estimated_metric = "recall"
    main_metrics = ("recall", "precision", "specificity", "roc_auc")
    slice_metrics = ("recall", "specificity", "precision", "roc_auc"), ("accuracy", "baseline_accuracy", "f1")

    encode = staticmethod(encode_binary)
    add_from_rows = staticmethod(add_extras)
    sentences = staticmethod(document.sentences)
    facts = staticmethod(document.facts)
    sections = staticmethod(document.sections)
    extra_sections = staticmethod(document.extras)
    side_by_side = staticmethod(document.side_by_side)

    def prepare(self, request: BinaryTruth, columns: Columns) -> BinaryTruth:
        """Spells `pos_label` as `labels` does."""
        if not request.labels or not request.pos_label or request.normalize_labels is False:
            return request
        positive = spelt_as_in(request.pos_label, request.labels) or request.pos_label
        return request.model_copy(update={"pos_label": positive})

    def listed_labels(self, request: BinaryTruth) -> set[str]:
        return set(request.labels or ([] if request.pos_label is None else [request.pos_label]))

    def true_classes(self, columns: Columns, listed: set[str]) -> set[str]:
        """Two spellings in a binary truth can be two classes only if there is no other label."""
        classes = set(names_in(columns[TRUTH]))
        names = listed.union(*map(names_in, label_columns(columns).values()))
        alone = len(classes) == 2 and not names & PLAIN_BINARY and lookalikes(names) == [sorted(names)]
        return classes if alone else set()

    def result(self, part: SliceStats, found: Measured, setup: Setup) -> BinaryResult:
        negative, positive = setup.labels
        labels = [{"1": "0", "0": "1"}.get(positive or "") if negative is None else negative, positive]
        shifted, prevalence = found.at_prevalence, setup.prevalence
        return {
            **result_of(part, found, warn.about_baseline(part, found) + warn.about_direction(found)),
            "confusion_matrix": matrix_of(part.sample.counts.cells, labels, part.weightings.weighted),
            "baseline": baseline_of(part, found, labels),
            "at_prevalence": {"prevalence": prevalence, **shifted} if prevalence and shifted else None,
        }

    def complete(self, result: Result, whole: SliceStats, setup: Setup) -> Mapping[str, object]:
        counts = whole.weightings.by_weight
        result["warnings"] += _about_scores(counts)
        result["warnings"] += _about_positive_label(setup.labels, counts.total and not counts.cells.positives)
        return {
            **result,
            "pos_label": setup.names[-1],
            "threshold": setup.threshold,
            "shortest_threshold": setup.shortest_threshold,
            "curve": curve_rows(whole.weightings, setup.max_points),
            "calibration": calibration_rows(whole.sample, setup),
            "calibration_fit": None,
            "decision_curve": [],
        }

    def about_truth(self, dataset: Dataset) -> list[Notice]:
        return _about_positive_label(dataset.labels, not dataset.models[0].rows.truth.any())


def _about_scores(counts: BinaryAccumulator) -> list[Notice]:
    if counts.scored is None or not counts.total:
        return []
    scale = counts.ranking.scale
    found = {*scale.positive[:3].tolist(), *scale.negative[:3].tolist()}
    return warn.warning_if(
        "scores_look_like_labels",
        "The scores look like predicted labels, since they take at most two values. The ROC AUC then says "
        "little. Use the model's real scores, or give this column as `y_pred`.",
        found <= {0, 1} or found <= {-1, 1},
    )


def _about_positive_label(labels: Sequence[str | None], absent: object) -> list[Notice]:
    negative, positive = labels
    # Among 0/1 labels, a batch without a 1 is no sign of a slip.
    usual = positive == "1" and negative in (None, "0", "-1")
    return warn.warning_if(
        "pos_label_not_found",
        f"No row has the positive label {quote(positive)}. Check that it is spelt as in the data.",
        absent and not usual,
    )
