"""Warnings about the rows as they came, which every answer made from them carries."""

from typing import cast

from scoreline.data.dataset import Dataset, about_dropped
from scoreline.data.plausibility import about_predictions
from scoreline.schemas.reports import ClassResult, MulticlassReport, Notice, Report


def about_input(dataset: Dataset) -> list[Notice]:
    return list(dataset.warnings)


def about_merged(report: Report, labels: object) -> list[Notice]:
    """The same for summaries, of whose rows only a report is left."""
    classes: list[ClassResult] = cast(MulticlassReport, report).get("classes", [])
    cells = {each["label"]: matrix for each in classes if (matrix := each["confusion_matrix"])}
    truth = {label for label, counts in cells.items() if counts["tp"] or counts["fn"]}
    predicted = {label for label, counts in cells.items() if counts["tp"] or counts["fp"]}
    return about_dropped(report["dropped"]) + about_predictions(truth, predicted, set())
