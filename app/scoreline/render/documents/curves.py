"""Plots of the scores: how they rank the rows, and whether they are true as probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.render.documents import measures, words
from scoreline.render.plots import Colour, Curves, Guide, Series
from scoreline.schemas.reports import Amount, CalibrationBin, CurvePoint, Measures


@dataclass(frozen=True)
class CurveOf:
    """The curve of one model or class."""

    name: str
    measures: Measures
    curve: Sequence[CurvePoint]
    colour: Colour = 0


def ranking_plots(subjects: Sequence[CurveOf], marker: str = "") -> list[Curves]:
    """The ROC and precision-recall curves. `marker` names the dots that mark where each subject stands."""
    recall, plots = words.title("recall"), []
    if series := _series(subjects, "roc_auc", "AUC", marker):
        plots.append(Curves("ROC curve", words.title("fpr"), recall, series, [Guide("Guessing")]))
    if series := _series(subjects, "average_precision", "average precision", marker):
        prevalences = {subject.measures["metrics"]["prevalence"] for subject in subjects}
        guides = [Guide("Guessing", y=prevalences.pop())] if len(prevalences) == 1 else []
        plots.append(Curves("Precision-recall curve", recall, words.title("precision"), series, guides))
    return plots


def _series(subjects: Sequence[CurveOf], area: str, area_name: str, marker: str) -> list[Series]:
    lines: list[Series] = []
    dots: list[Series] = []
    roc = area == "roc_auc"
    drawn = [
        subject for subject in subjects if subject.curve and subject.measures["metrics"][area] is not None
    ]
    faint = [subject for subject in drawn if subject.colour == "faint"]
    for subject in drawn:
        metrics = subject.measures["metrics"]
        pairs = [(p["fpr"], p["tpr"]) if roc else (p["tpr"], p["precision"]) for p in subject.curve]
        points = [(x, y) for x, y in pairs if x is not None and y is not None]
        if not roc:
            # Flagging nothing has no precision; the first step starts at the height it reaches.
            points.insert(0, (0, points[0][1]))
        name = f"{subject.name}: {area_name} {words.number(metrics[area])}"
        if subject.colour == "faint":
            name = f"The other {len(faint):,}" if subject is faint[-1] else ""
        lines.append(Series(name, points, subject.colour, "line" if roc else "steps"))
        x, y = (metrics["fpr"], metrics["recall"]) if roc else (metrics["recall"], metrics["precision"])
        if marker and x is not None and y is not None:
            dots.append(Series("" if dots else marker, [(x, y)], subject.colour, "dots"))
    return [*sorted(lines, key=lambda line: line.colour == "faint"), *dots]


def calibration_plots(
    subjects: Sequence[tuple[str, Sequence[CalibrationBin], Colour]], binary: bool
) -> list[Curves]:
    series = []
    for name, bins, colour in subjects:
        filled: list[Any] = [each for each in bins if each["mean_score"] is not None]
        points = [(each["mean_score"], each["positive_rate"]) for each in filled]
        bars = [(each["mean_score"], *span) for each in filled if (span := measures.interval_of(each))]
        if points:
            series.append(Series(name, points, colour, "joined dots", bars))
    if not series:
        return []
    x, y = ("Predicted probability", "Observed proportion") if binary else ("Confidence", "Accuracy")
    return [Curves("Calibration plot", x, y, series, [Guide("Perfect calibration")])]


def row_proportions(grid: Sequence[Sequence[Amount]]) -> Array:
    proportions = np.empty((len(grid), len(grid[0]) if grid else 0))
    for line, row in zip(proportions, grid, strict=True):
        line[:] = row
        line /= line.sum() or 1
    return proportions
