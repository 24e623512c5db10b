"""The warnings of a report. Each function returns those that apply."""

from collections.abc import Sequence

import numpy as np

from scoreline.core.accumulators import ClassesAccumulator
from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import ONE_CLUSTER
from scoreline.core.inference.exact import SIGNIFICANT
from scoreline.errors import listing, quote
from scoreline.schemas.reports import Measures, Notice

_FEW_CLUSTERS = 10


def warning_if(code: str, message: str, applies: object = True) -> list[Notice]:
    return [{"code": code, "message": message}] if applies else []


def about_baseline(p_value: float, accuracy: float | None, baseline: float | None) -> list[Notice]:
    if p_value <= SIGNIFICANT or accuracy is None or baseline is None:
        return []
    return warning_if(
        "accuracy_not_above_baseline",
        f"Accuracy {accuracy:.3g} is not shown to beat {baseline:.3g}, which always giving the most "
        f"common answer reaches (p = {p_value:.2g}).",
    )


def about_doubtful_intervals(metrics: Sequence[str]) -> list[Notice]:
    if not metrics:
        return []
    names = list(dict.fromkeys(metrics))
    message = (
        f"These textbook intervals rest on few rows or errors, and may be too narrow: {', '.join(names)}. "
        "Leave `interval_method` out to get intervals that hold."
    )
    return [{"code": "interval_may_be_too_narrow", "message": message, "metrics": names}]


def about_clusters(clusters: int | None) -> list[Notice]:
    if clusters is None or clusters >= _FEW_CLUSTERS:
        return []
    if clusters == 1:
        return warning_if(
            ONE_CLUSTER,
            "All rows have the same `cluster_id`. One cluster cannot show how clusters differ, so there are "
            "no intervals. Give rows of more clusters.",
        )
    return warning_if(
        "few_clusters",
        f"The intervals are wide because the rows come from only {clusters} clusters. More clusters would "
        "narrow them, and more rows of the same clusters would not.",
    )


def about_guesses(rows: int) -> list[Notice]:
    message = (
        f"{rows:,} of the rows are in strata with no labelled row. The intervals allow for any label on "
        "them. Label a few of them to narrow the intervals."
    )
    return warning_if("unlabelled_strata", message, rows)


def about_slicing_by_cluster(by: str, applies: bool) -> list[Notice]:
    message = (
        f"Each slice of {quote(by)} lies within one cluster. Its intervals come from its own rows, and "
        "describe that cluster alone."
    )
    return warning_if("slices_are_clusters", message, applies)


def about_direction(measures: Measures) -> list[Notice]:
    binary = "roc_auc" in measures["metrics"]
    auc = measures["metrics"].get("roc_auc" if binary else "roc_auc_macro")
    if auc is None or auc >= 0.5 - 1e-12:
        return []
    question = (
        "Is `pos_label` right, and is a higher score more positive?"
        if binary
        else "Is `labels` in column order?"
    )
    return warning_if("worse_than_chance", f"The AUC is {auc:.3g}, below the 0.5 of chance. {question}")


def about_classes_left_out(tally: ClassesAccumulator, labels: Sequence[str]) -> list[Notice]:
    def names(chosen: Array) -> str:
        return listing((labels[index] for index in np.flatnonzero(chosen).tolist()), most=20)

    empty, full = tally.classes.positives == 0, (tally.classes.negatives == 0) & (tally.classes.positives > 0)
    found = []
    if empty.any():
        message = f"The macro and weighted averages leave out classes with no actual rows: {names(empty)}."
        found += warning_if("classes_left_out", message)
    if full.any() and tally.scores is not None:
        found += warning_if(
            "classes_left_out", f"The AUC averages leave out classes that every row has: {names(full)}."
        )
    return found
