"""A report broken down by slice or by class, with the worst first. Periods are in order of time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from scoreline.core.metrics import CATALOG
from scoreline.progress import tracked
from scoreline.render import measures, prose, words
from scoreline.render.document import (
    PALETTE_SIZE,
    Colour,
    Curves,
    Guide,
    Intervals,
    Plot,
    Section,
    Series,
    Table,
)
from scoreline.schemas.reports import ClassResult, Report, Slice
from scoreline.schemas.times import start_of

# A plot takes a tenth of a second to draw, so further group columns get only their tables.
_PLOTTED_GROUPS = 6
_PLOTS_OF_A_GROUP = 2
_TICKS = 4
# Half a year of weeks. Past that, the latest periods come first, so that they are not the ones folded.
_OPEN_PERIODS = 26
# The metrics in a table of slices, of which the first orders the rows; and those in a second, folded table.
Columns = tuple[tuple[str, ...], tuple[str, ...]]
_MONTH = re.compile(r"\d{4}-\d\d")


def by_slice(report: Report, shown: Columns) -> list[Section]:
    groups: dict[str, list[Slice]] = {}
    for each in report["slices"]:
        groups.setdefault(each["by"], []).append(each)
    return [
        _section(report, shown, by, slices, plotted=place < _PLOTTED_GROUPS)
        for place, (by, slices) in enumerate(groups.items())
    ]


def _section(report: Report, shown: Columns, by: str, slices: list[Slice], plotted: bool) -> Section:
    first, more = (measures.measured(slices, names) for names in shown)
    times = _times(slices)
    title = f"By {words.label(by)}"
    if first and not times:
        slices = sorted(slices, key=lambda each: measures.badness(each, first[0]))
        worst = "highest" if CATALOG[first[0]].direction == "lower" else "lowest"
        title += f", {worst} {words.term(first[0])} first"
    elif len(times) > _OPEN_PERIODS:
        slices = [*(each for _, each in reversed(times)), *(each for each in slices if each["value"] is None)]
        title += ", latest first"
    table = _table(title, by, slices, first)
    tables = [replace(table, open_rows=_OPEN_PERIODS) if times else table]
    if more:
        tables.append(replace(_table(f"More by {words.label(by)}", by, slices, more), folded=True))
    names = [name for name in first if CATALOG[name].direction != "neutral"][:_PLOTS_OF_A_GROUP]
    plots: list[Plot] = [
        _over_time(report, by, times, name) if times else _worst_first(report, by, slices, name)
        for name in names
        if plotted
    ]
    return Section(tables, plots)


def _table(title: str, by: str, slices: Sequence[Slice], names: Sequence[str]) -> Table:
    rows = (([words.label(each["value"]), rows_of(each)], each) for each in slices)
    return measures.grid(title, [words.label(by), "Rows"], tracked(rows, "slices", len(slices)), names)


def rows_of(each: Mapping[str, Any]) -> str:
    if each["labelled"] is not None:
        return f"{each['n']:,} ({each['labelled']:,} labelled)"
    return f"{each['n']:,}" + (f" ({each['dropped']:,} more left out)" if each.get("dropped") else "")


def _worst_first(report: Report, by: str, slices: Sequence[Slice], name: str) -> Intervals:
    ordered = sorted(slices, key=lambda each: measures.badness(each, name))
    bars = [bar for each in ordered if (bar := measures.bar(words.label(each["value"]), each, name, "plain"))]
    guides = [Guide(f"All rows: {words.number(report['metrics'][name])}", x=report["metrics"][name])]
    if (baseline := measures.baseline_of(name)) and baseline in report["metrics"]:
        floor = report["metrics"][baseline]
        guides.append(Guide(f"Always guessing, on all rows: {words.number(floor)}", x=floor, colour="bad"))
    return measures.forest_plot(f"{words.title(name)} by {words.label(by)}", words.title(name), bars, *guides)


def _times(slices: Sequence[Slice]) -> list[tuple[float, Slice]]:
    """The slices in order of time, each with its second; none unless they are named by dates."""
    times = []
    for each in slices:
        if (name := each["value"]) is None:
            continue
        if not _MONTH.match(name):
            return []
        try:
            times.append((start_of(name).timestamp(), each))
        except ValueError:
            return []
    return sorted(times, key=lambda time: time[0]) if len(times) > 1 else []


def time_ticks(times: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
    """Periods may be missing, so the ticks are those nearest to even steps, and never close together."""
    ticks: list[tuple[float, str]] = []
    for x, name in times:
        if not ticks or x - ticks[-1][0] >= (times[-1][0] - times[0][0]) / _TICKS:
            ticks.append((x, name.replace("T", " ")))
    return ticks


def _over_time(report: Report, by: str, times: Sequence[tuple[float, Slice]], name: str) -> Curves:
    def points(metric: str) -> list[tuple[float, float]]:
        return [(x, value) for x, each in times if (value := each["metrics"][metric]) is not None]

    bars = [
        (x, span["ci_low"], span["ci_high"]) for x, each in times if (span := each["intervals"].get(name))
    ]
    series = [Series("Each period, with its interval", points(name), "plain", "joined dots", bars)]
    if (baseline := measures.baseline_of(name)) and baseline in report["metrics"]:
        series.append(Series("Always guessing", points(baseline), "bad", "joined dots"))
    ticks = time_ticks([(x, words.label(each["value"])) for x, each in times])
    whole = Guide(f"All rows: {words.number(report['metrics'][name])}", y=report["metrics"][name])
    title = f"{words.title(name)} over time"
    return Curves(title, words.label(by), words.title(name), series, [whole], None, None, ticks)


# With more classes than colours, only this many get one: the weakest.
_COLOURED_OF_MANY = 4


def by_class(report: Any, noun: str) -> Section:
    """`noun` is what the task calls a class."""
    classes: list[ClassResult] = report["classes"]
    ordered = sorted(classes, key=lambda result: measures.badness(result, "recall"))
    coloured = classes if len(classes) <= PALETTE_SIZE else ordered[:_COLOURED_OF_MANY]
    colours: dict[str, Colour] = dict.fromkeys((each["label"] for each in classes), "faint")
    colours |= {each["label"]: place for place, each in enumerate(coloured)}
    bars = [
        bar
        for each in ordered
        if (bar := measures.bar(words.label(each["label"]), each, "recall", colours[each["label"]]))
    ]
    caught = [measures.forest_plot(f"Recall of each {noun}", words.title("recall"), bars)] if bars else []
    curves = measures.ranking_plots({each["label"]: each for each in classes}, colours=[*colours.values()])
    return Section(_class_tables(report, ordered, noun), [*caught, *curves])


def _class_tables(report: Report, classes: Sequence[Any], noun: str) -> list[Table]:
    basis = prose.not_counted(report, sum(each["support"] for each in classes))
    head = [noun.capitalize(), "Weight" if basis and report["labelled"] is None else "Rows"]
    sizes = [([words.label(each["label"]), words.amount(each["support"])], each) for each in classes]
    if any(each["confusion_matrix"] is None for each in classes):
        return [measures.grid(f"Each {noun}", head, sizes, ["roc_auc", "average_precision"])]
    counts = [
        ([name, *(words.amount(each["confusion_matrix"][cell]) for cell in ("tp", "fn", "fp"))], each)
        for (name, _), each in sizes
    ]
    title, more = f"Each {noun}{basis}, worst first", ["specificity", "f1", "roc_auc"]
    return [
        measures.grid(title, [head[0], "Caught", "Missed", "False alarms"], counts, ["recall", "precision"]),
        replace(
            measures.grid(f"More on each {noun}", head, sizes, measures.measured(classes, more)), folded=True
        ),
    ]
