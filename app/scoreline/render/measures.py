"""Metrics with their intervals, as cells, tables, bars and curves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.metrics import CATALOG
from scoreline.render import words
from scoreline.render.document import (
    MOST_BARS,
    Bar,
    Cell,
    Colour,
    Curves,
    Guide,
    Intervals,
    Series,
    Span,
    Table,
)
from scoreline.schemas.reports import Amount, Measures, Notice
from scoreline.schemas.requests import ReportOptions

DOUBT_CODE = "interval_may_be_too_narrow"
# An option that the caller sent asks for these metrics.
_ASKED_BY = {
    "cost_fp": ("cost",),
    "cost_fn": ("cost",),
    "cost_handoff": ("cost",),
    "min_confidence": ("coverage", "selective_accuracy"),
    "beta": ("fbeta",),
    "max_fpr": ("partial_auc", "partial_auc_standardized"),
    "top_k": ("top_k_accuracy",),
    "bins": ("ece",),
    "unknown_predictions": ("coverage",),
    "ordinal": ("kappa_linear", "kappa_quadratic"),
}
# Reasons that say only that the metric was not asked for.
_UNASKED = ("no_scores", "not_probabilities", "not_ordinal", "no_threshold")


def asked_for(options: ReportOptions) -> list[str]:
    return [
        name for option, names in _ASKED_BY.items() if option in options.model_fields_set for name in names
    ]


def with_baselines(names: Iterable[str]) -> list[str]:
    """Each once, and an accuracy followed by its baseline."""
    return list(dict.fromkeys(each for name in names for each in (name, baseline_of(name)) if each))


def is_doubtful(name: str, warnings: Sequence[Notice]) -> bool:
    return any(notice["code"] == DOUBT_CODE and name in notice.get("metrics", ()) for notice in warnings)


def at_prevalence(warnings: Sequence[Notice]) -> list[Notice]:
    """The warnings as they concern the metrics at `target_prevalence`."""
    prefix = "at_prevalence."
    return [
        {
            **notice,
            "metrics": [n.removeprefix(prefix) for n in notice.get("metrics", ()) if n.startswith(prefix)],
        }
        for notice in warnings
    ]


def cell(measures: Measures, name: str, warnings: Sequence[Notice]) -> Cell:
    value, interval = words.number(measures["metrics"][name]), measures["intervals"].get(name)
    if interval is None:
        return Cell(value)
    return Cell(value, words.span(interval["ci_low"], interval["ci_high"]), is_doubtful(name, warnings))


def interval_of(found: Mapping[str, Any]) -> Span | None:
    low, high = found.get("ci_low"), found.get("ci_high")
    return None if low is None or high is None else (low, high)


def bar(subject: str, measures: Measures, name: str, colour: Colour = 0) -> Bar | None:
    value, interval = measures["metrics"][name], interval_of(measures["intervals"].get(name) or {})
    return None if value is None else Bar(subject, value, interval, colour)


def forest_plot(
    title: str, axis: str, bars: Sequence[Bar], *guides: Guide, first: str = "worst"
) -> Intervals:
    """As many of the bars as fit. They are sorted, with the `first` ones on top."""
    return Intervals(title + words.selection(len(bars), first), axis, bars[:MOST_BARS], guides)


def badness(measures: Measures, name: str) -> tuple[bool, float, float]:
    """Sorts the worst first: of equal values the surest, and the undefined last."""
    value, interval = measures["metrics"][name], measures["intervals"].get(name)
    sign = -1 if CATALOG[name].direction == "lower" else 1
    width = interval["ci_high"] - interval["ci_low"] if interval else float("inf")
    return value is None, sign * (value or 0), width


def measured(results: Sequence[Measures], names: Iterable[str]) -> list[str]:
    """An option may ask for a metric that the task lacks, as `bins` does of multilabel."""
    found = [name for name in names if any(result["metrics"].get(name) is not None for result in results)]
    # A baseline says nothing without its metric.
    return [name for name in found if name.removeprefix("baseline_") in found]


def _explained(measures: Measures, name: str, options: ReportOptions) -> str:
    if name in measures["undefined"]:
        return f"Not defined. {words.reason(measures['undefined'][name])}"
    if name == "cost" and (hasattr(options, "costs") or "row_cost" in options.model_fields_set):
        # These costs differ by class or by row, so a few numbers cannot state them.
        return words.meaning(name)
    settings = [
        f"“{option}” is {words.exact(float(value))}"
        for option, names in _ASKED_BY.items()
        if name in names and type(value := getattr(options, option, "")) in (int, float)
    ]
    return words.meaning(name) + (f" Here {words.listed(settings)}." if settings else "")


def metric_table(
    title: str,
    measures: Measures,
    names: Iterable[str],
    warnings: Sequence[Notice],
    options: ReportOptions,
    folded: bool = False,
) -> Table:
    """A folded table also gives each metric's name in the JSON."""
    wanted = asked_for(options)

    def unasked(name: str) -> bool:
        """A baseline is left out with its metric."""
        return measures["undefined"].get(name.removeprefix("baseline_")) in _UNASKED

    rows = [
        [
            Cell(words.title(name), name if folded else ""),
            cell(measures, name, warnings),
            Cell(_explained(measures, name, options)),
        ]
        for name in with_baselines(names)
        if name in measures["metrics"] and (name in wanted or not unasked(name))
    ]
    head = ["Metric", f"Value ({words.level(options.confidence_level)} interval)", "What it is"]
    return Table(title, head, rows, words=(0, 2), folded=folded, open_rows=len(rows))


def grid(
    title: str, head: Sequence[str], rows: Iterable[tuple[Sequence[str], Any]], names: Sequence[str]
) -> Table:
    """A row for each slice or class: the texts that go under `head`, and then these metrics of its result."""
    body = [
        [*words.cells(*texts), *(cell(each, name, each["warnings"]) for name in names)]
        for texts, each in rows
    ]
    return Table(title, [*head, *map(words.title, names)], body)


def baseline_of(metric: str) -> str | None:
    """The metric that this one is never shown without."""
    return name if (name := f"baseline_{metric}") in CATALOG else None


# The report or the result of each model or class that a plot shows, by its name.
Subjects = Mapping[str, Any]


def ranking_plots(subjects: Subjects, marker: str = "", colours: Sequence[Colour] = ()) -> list[Curves]:
    """The ROC and precision-recall curves. `marker` names the dots that mark where each subject stands."""
    recall, plots = words.title("recall"), []
    if series := _series(subjects, "roc_auc", marker, colours):
        plots.append(Curves("ROC curve", words.title("fpr"), recall, series, [Guide("Guessing")]))
    if series := _series(subjects, "average_precision", marker, colours):
        prevalences = {each["metrics"]["prevalence"] for each in subjects.values()}
        guides = [Guide("Guessing", y=prevalences.pop())] if len(prevalences) == 1 else []
        plots.append(Curves("Precision-recall curve", recall, words.title("precision"), series, guides))
    return plots


def _series(subjects: Subjects, area: str, marker: str, colours: Sequence[Colour]) -> list[Series]:
    roc = area == "roc_auc"
    lines: list[Series] = []
    faint: list[Series] = []
    dots: list[Series] = []
    for (name, each), colour in zip(subjects.items(), colours or count(), strict=False):
        metrics = each["metrics"]
        if not each["curve"] or metrics[area] is None:
            continue
        pairs = [(p["fpr"], p["tpr"]) if roc else (p["tpr"], p["precision"]) for p in each["curve"]]
        points = [point for point in pairs if None not in point]
        if not roc:
            # Flagging nothing has no precision; the first step starts at the height it reaches.
            points.insert(0, (0, points[0][1]))
        legend = f"{words.label(name)}: {'AUC' if roc else 'average precision'} {words.number(metrics[area])}"
        (faint if colour == "faint" else lines).append(
            Series(legend, points, colour, "line" if roc else "steps")
        )
        place = (metrics["fpr"], metrics["recall"]) if roc else (metrics["recall"], metrics["precision"])
        if marker and None not in place:
            dots.append(Series("" if dots else marker, [place], colour, "dots"))
    # Lines of one name share their entry in the legend.
    return [*lines, *(replace(line, name=f"The other {len(faint):,}") for line in faint), *dots]


def calibration_plots(subjects: Subjects, binary: bool, colours: Sequence[Colour] = ()) -> list[Curves]:
    series = []
    for (name, report), colour in zip(subjects.items(), colours or count(), strict=False):
        if filled := [each for each in report["calibration"] if each["mean_score"] is not None]:
            points = [(each["mean_score"], each["positive_rate"]) for each in filled]
            bars = [(each["mean_score"], *span) for each in filled if (span := interval_of(each))]
            series.append(Series(words.label(name), points, colour, "joined dots", bars))
    x, y = ("Predicted probability", "Observed proportion") if binary else ("Confidence", "Accuracy")
    return [Curves("Calibration plot", x, y, series, [Guide("Perfect calibration")])] if series else []


def row_proportions(grid: Sequence[Sequence[Amount]]) -> Array:
    proportions = np.empty((len(grid), len(grid[0]) if grid else 0))
    for line, row in zip(proportions, grid, strict=True):
        line[:] = row
        line /= line.sum() or 1
    return proportions
