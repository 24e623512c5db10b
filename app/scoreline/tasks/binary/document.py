"""What a binary report says to a reader."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from scoreline.render import measures, prose, words
from scoreline.render.document import (
    Bar,
    Cell,
    Curves,
    Guide,
    Heatmap,
    Section,
    Series,
    Table,
)
from scoreline.render.words import percent
from scoreline.schemas.reports import BinaryMatrix
from scoreline.schemas.requests import ReportOptions
from scoreline.tasks.binary.schemas import BinaryReport, Fitted, NetBenefit
from scoreline.tasks.task import Shared, SideBySide

_AT_PREVALENCE = ("precision", "npv", "f1", "accuracy")
# The terms of a calibration fit, each with its title and its meaning.
_TERMS = {
    "observed_to_expected": (
        "Observed/expected ratio",
        "1 is ideal. Under 1, there are fewer positives than the scores predict.",
    ),
    "slope": (
        "Calibration slope",
        "1 is ideal. Under 1 the scores are too extreme, and over 1 too cautious.",
    ),
    "intercept": ("Calibration intercept", "0 is ideal. Under 0 the scores are too high on the whole."),
}
# The other reasons are those of the metrics.
_REASONS = {
    "separation": "One threshold separates the classes perfectly, so the slope would be infinite.",
    "constant_score": "All rows have the same score.",
    "score_of_0_or_1": "A score is exactly 0 or 1, and the fit needs scores in between.",
}

_TABULATED = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def sentences(report: BinaryReport, options: ReportOptions) -> list[str]:
    if report["confusion_matrix"] is None or report["baseline"] is None:
        return prose.ranking(report, "roc_auc")
    positive = report["pos_label"]
    subject = "positive rows" if positive in ("1", "true") else f"{words.quoted(positive)} rows"
    guess = words.quoted(report["baseline"]["label"], "the other label")
    found = [
        *prose.catches(report, report["confusion_matrix"], subject, "other rows"),
        *prose.against_guessing(report, "accuracy", guess, options),
    ]
    shifted = report["at_prevalence"]
    if shifted and (precision := shifted["metrics"]["precision"]) is not None:
        found.append(
            f"If {percent(shifted['prevalence'])} of rows were positive, "
            f"{percent(precision)} of its flags would be right."
        )
    return found + _about_fit(report)


def _about_fit(report: Any) -> list[str]:
    """Whoever asks for the fit is validating risks, and looks for these figures first."""
    if not (fit := report["calibration_fit"]) or not fit["slope"]:
        return []
    found = [
        f"The ROC AUC is {measures.cell(report, 'roc_auc', [])}. The ratio of observed to expected positives "
        f"is {_fit_cell(fit['observed_to_expected'])}, and the calibration slope is "
        f"{_fit_cell(fit['slope'])}. For those two, 1 is ideal."
    ]
    for by, group in groupby(report["slices"], itemgetter("by")):
        ratios = sorted(
            (ratio["value"], words.quoted(each["value"]))
            for each in group
            if (ratio := each.get("calibration_fit", {}).get("observed_to_expected"))
        )
        if len(ratios) > 1:
            low, high = (f"{words.number(value)} for {name}" for value, name in (ratios[0], ratios[-1]))
            found.append(f"By {words.label(by)}, the ratio ranges from {low} to {high}.")
    return found


def facts(report: BinaryReport) -> list[str]:
    return [f"positive label {words.label(report['pos_label'])}"]


def sections(report: BinaryReport, options: ReportOptions, shared: Shared) -> list[Section]:
    matrix, found = report["confusion_matrix"], [shared.metrics]
    if matrix:
        found.insert(0, Section([_matrix(report, matrix)]))
    if matrix and (shifted := report["at_prevalence"]):
        title = f"If {percent(shifted['prevalence'])} of rows were positive"
        names = [*shared.leading, *_AT_PREVALENCE, *measures.asked_for(options)]
        doubts = measures.at_prevalence(report["warnings"])
        found.append(Section([measures.metric_table(title, shifted, names, doubts, options)]))
    threshold, model = prose.threshold(report), {"The model": report}
    plots = [
        *measures.ranking_plots(model, f"At the threshold {threshold}" if threshold else "Its predictions"),
        *measures.calibration_plots(model, binary=True),
    ]
    found += shared.slices
    if plots:
        found.append(Section(plots=plots, title="The scores"))
    return found + extras(report)


def side_by_side(reports: Mapping[str, BinaryReport]) -> SideBySide:
    return SideBySide(
        prose.of_matrices(reports),
        measures.ranking_plots(reports, "Each model's predictions"),
        measures.calibration_plots(reports, binary=True),
        [section for name, report in reports.items() for section in extras(report, words.quoted(name))],
    )


def _matrix(report: BinaryReport, matrix: BinaryMatrix) -> Table:
    labels, grid = [words.label(name, "other") for name in matrix["labels"]], matrix["matrix"]
    (tn, fp), (fn, tp) = ([words.amount(cell) for cell in row] for row in grid)
    rows = [
        [Cell(tn, "cleared", tone="good"), Cell(fp, "false alarm", tone="bad")],
        [Cell(fn, "missed", tone="bad"), Cell(tp, "caught", tone="good")],
    ]
    title = "Confusion matrix" + prose.not_counted(report, matrix["tp"])
    texts = [[[cell.text, cell.detail] for cell in row] for row in rows]
    return Table(
        title,
        ["Actual", *(f"Predicted {name}" for name in labels)],
        [[Cell(name), *row] for name, row in zip(labels, rows, strict=True)],
        picture=Heatmap(title, "Predicted", "Actual", labels, labels, measures.row_proportions(grid), texts),
    )


def extras(report: BinaryReport, model: str = "") -> list[Section]:
    """`model` names the model where there are several."""
    of, found = f" of {model}" if model else "", []
    if fit := report["calibration_fit"]:
        found.append(Section([_fit_table(f"Calibration fit{of}", fit, report["confidence_level"])]))
        fitted = (each for each in report["slices"] if "calibration_fit" in each)
        groups = groupby(fitted, itemgetter("by"))
        found += (_fits(of, words.label(by), list(group), fit) for by, group in groups)
    if curve := report["decision_curve"]:
        found.append(_decision_curve(of, curve))
    return found


def _fit_cell(fitted: Fitted | None) -> Cell:
    if fitted is None:
        return Cell("-")
    return Cell(words.number(fitted["value"]), words.span(fitted["ci_low"], fitted["ci_high"]))


def _fit_table(title: str, fit: Any, level: float) -> Table:
    why = {
        term: f"Not defined. {_REASONS.get(code) or words.reason(code)}"
        for term, code in fit["undefined"].items()
    }
    rows = [
        [Cell(name), _fit_cell(fit[term]), Cell(why.get(term, meaning))]
        for term, (name, meaning) in _TERMS.items()
    ]
    return Table(title, ["Term", f"Value ({words.level(level)} interval)", "What it is"], rows, words=(0, 2))


def _fits(of: str, by: str, slices: Sequence[Any], whole: Any) -> Section:
    """The fit of each slice as a table, and its ratio and its slope as forest plots."""
    fits = [(words.label(each["value"]), each["calibration_fit"]) for each in slices]
    plots, ideal = [], Guide("Ideal: 1", x=1, colour="good")
    for term in ("observed_to_expected", "slope"):
        bars = [
            Bar(name, fit[term]["value"], measures.interval_of(fit[term])) for name, fit in fits if fit[term]
        ]
        bars.sort(key=lambda bar: -abs(bar.value - 1))
        if bars and whole[term]:
            name, value = _TERMS[term][0], whole[term]["value"]
            overall = Guide(f"All rows: {words.number(value)}", x=value)
            plots.append(measures.forest_plot(f"{name}{of} by {by}", name, bars, ideal, overall))
    head = [by, *(name for name, _ in _TERMS.values())]
    rows = [[Cell(name), *(_fit_cell(fit[term]) for term in _TERMS)] for name, fit in fits]
    return Section([Table(f"Calibration fit{of} by {by}", head, rows)], plots)


def _decision_curve(of: str, curve: Sequence[NetBenefit]) -> Section:
    head = ["Threshold", "Acting on the model", "Acting on every row"]
    model = [(row["threshold"], row["net_benefit"]) for row in curve]
    everyone = [(row["threshold"], row["treat_all"]) for row in curve]
    rows = [
        words.cells(words.exact(threshold), words.number(own), words.number(of_all))
        for (threshold, own), (_, of_all) in zip(model, everyone, strict=True)
        if threshold in _TABULATED
    ]
    # Acting on all sinks to about -99, so the axis follows what there is to gain.
    top = max(0.01, *(benefit for _, benefit in (*model, *everyone)))
    plot = Curves(
        f"Decision curve{of}",
        "Threshold probability",
        "Net benefit",
        [Series(head[1], model), Series(head[2], everyone, "unsure")],
        [Guide("Acting on no row", y=0)],
        y_range=(-0.2 * top, 1.1 * top),
    )
    return Section([Table(f"Net benefit{of}", head, rows, words=())], [plot])
