"""The warnings of a report. Each function returns those that apply."""

from collections.abc import Sequence

import numpy as np

from scoreline.core.accumulators import ClassesAccumulator
from scoreline.core.arrays import Array
from scoreline.core.inference.exact import SIGNIFICANT
from scoreline.core.inference.measure import ONE_CLUSTER
from scoreline.errors import listing, quote
from scoreline.schemas.reports import Notice
from scoreline.tasks.measures import Measured, SliceStats

_FEW_CLUSTERS = 10


def warning_if(code: str, message: str, applies: object = True) -> list[Notice]:
    return [{"code": code, "message": message}] if applies else []


def about_baseline(part: SliceStats, found: Measured, name: str = "accuracy") -> list[Notice]:
    accuracy, baseline = map(found.measures["metrics"].get, (name, f"baseline_{name}"))
    # A cheap model may well be less accurate than guessing, so with costs that is no fault.
    if not found.baseline or accuracy is None or baseline is None or part.sample.counts.options.has_costs:
        return []
    if (p_value := found.baseline[1]) <= SIGNIFICANT:
        return []
    return warning_if(
        "accuracy_not_above_baseline",
        f"The accuracy, {accuracy:.3g}, is not clearly above the {baseline:.3g} of always guessing the most "
        f"common answer (p = {p_value:.2g}).",
    )


def about_doubtful_intervals(metrics: Sequence[str]) -> list[Notice]:
    if not metrics:
        return []
    names = list(dict.fromkeys(metrics))
    message = (
        f"These textbook intervals rest on few rows or errors, and may be too narrow: {', '.join(names)}. "
        "Leave `interval_method` out to get safer intervals."
    )
    return [{"code": "interval_may_be_too_narrow", "message": message, "metrics": names}]


def about_clusters(clusters: int | None) -> list[Notice]:
    if clusters is None or clusters >= _FEW_CLUSTERS:
        return []
    if clusters == 1:
        return warning_if(
            ONE_CLUSTER,
            "All rows belong to one cluster. That cannot show how much clusters differ, so there are no "
            "intervals. Add rows from other clusters.",
        )
    return warning_if(
        "few_clusters",
        f"The intervals are wide because the rows come from only {clusters} clusters. More clusters would "
        "narrow them. More rows from the same clusters would help little.",
    )


def about_guesses(rows: int) -> list[Notice]:
    message = (
        f"{rows:,} of the rows are in groups (strata) in which no row is labelled, so the intervals assume "
        "nothing about them. Label a few of these rows to narrow the intervals."
    )
    return warning_if("unlabelled_strata", message, rows)


def about_slicing_by_cluster(by: str, applies: bool) -> list[Notice]:
    message = (
        f"Each slice of {quote(by)} lies within one cluster. Its intervals come from its own rows, and "
        "describe that cluster alone."
    )
    return warning_if("slices_are_clusters", message, applies)


def about_direction(found: Measured) -> list[Notice]:
    binary = "roc_auc" in found.measures["metrics"]
    auc = found.measures["metrics"].get("roc_auc" if binary else "roc_auc_macro")
    if auc is None or auc >= 0.5 - 1e-12:
        return []
    check = (
        "`pos_label` is right, and that higher scores mean positive"
        if binary
        else "`labels` is in the order of the score columns"
    )
    message = f"The ROC AUC is {auc:.3g}, which is worse than guessing (0.5)."
    return warning_if("worse_than_chance", f"{message} Unless there are few rows, check that {check}.")


def about_classes_left_out(counts: ClassesAccumulator, labels: Sequence[str]) -> list[Notice]:
    def names(chosen: Array) -> str:
        return listing((labels[index] for index in np.flatnonzero(chosen).tolist()), most=20)

    empty, full = (
        counts.classes.positives == 0,
        (counts.classes.negatives == 0) & (counts.classes.positives > 0),
    )
    found = []
    if empty.any():
        message = f"The averages over classes leave out the classes that have no rows: {names(empty)}."
        found += warning_if("classes_left_out", message)
    if full.any() and counts.scores is not None:
        found += warning_if(
            "classes_left_out", f"The AUC averages leave out classes that every row has: {names(full)}."
        )
    return found
