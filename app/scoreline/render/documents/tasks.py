"""What differs between the tasks' documents."""

from typing import TypeGuard

from scoreline.core.rows import Task
from scoreline.schemas.reports import BinaryReport, MulticlassReport, MultilabelReport, Report

ACCURACY: dict[Task, str] = {"binary": "accuracy", "multiclass": "accuracy", "multilabel": "subset_accuracy"}
# The few that are shown at once, after accuracy and its baseline.
MAIN: dict[Task, tuple[str, ...]] = {
    "binary": ("recall", "precision", "specificity", "roc_auc"),
    "multiclass": ("balanced_accuracy", "f1_macro", "roc_auc_macro"),
    "multilabel": ("recall_micro", "precision_micro", "f1_macro", "roc_auc_macro"),
}
# A slice's columns; the first orders the slices. The second group is folded.
OF_SLICES: dict[Task, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "binary": (("recall", "specificity", "precision"), ("accuracy", "baseline_accuracy", "f1", "roc_auc")),
    "multiclass": (
        ("accuracy", "baseline_accuracy", "f1_macro"),
        ("balanced_accuracy", "mcc", "roc_auc_macro"),
    ),
    "multilabel": (
        ("f1_micro", "recall_micro", "precision_micro"),
        ("subset_accuracy", "baseline_subset_accuracy", "f1_macro", "roc_auc_macro"),
    ),
}


def baseline_of(metric: str) -> str | None:
    """The metric that this one is never shown without."""
    return f"baseline_{metric}" if metric in ACCURACY.values() else None


def is_binary(report: Report, task: Task) -> TypeGuard[BinaryReport]:
    return task == "binary"


def is_multiclass(report: Report, task: Task) -> TypeGuard[MulticlassReport]:
    return task == "multiclass"


def is_multilabel(report: Report, task: Task) -> TypeGuard[MultilabelReport]:
    return task == "multilabel"
