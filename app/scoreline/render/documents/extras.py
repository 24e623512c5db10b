"""The calibration fit and the decision curve."""

from collections.abc import Sequence

from scoreline.render.document import Cell, Section, Table
from scoreline.render.documents import words
from scoreline.render.plots import Curves, Guide, Series
from scoreline.schemas.reports import BinaryReport, CalibrationFit, Fitted, NetBenefit

_SLOPE = "1 is ideal. Under 1 the scores are too extreme, and over 1 too cautious."
_INTERCEPT = "0 is ideal. Under 0 the scores are too high on the whole, and over 0 too low."
# The other reasons are those of the metrics.
_REASONS = {
    "separation": "One cut parts the classes, so no finite slope fits best.",
    "constant_score": "All rows have the same score.",
    "score_of_0_or_1": "A score is exactly 0 or 1, which has no logit.",
}
_TABULATED = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def sections(report: BinaryReport, model: str = "") -> list[Section]:
    """`model` names the model where there are several."""
    of, found = f" of {model}" if model else "", []
    if fit := report["calibration_fit"]:
        found.append(Section([_fit_table(f"Calibration fit{of}", fit, report["confidence_level"])]))
    if curve := report["decision_curve"]:
        found.append(
            Section([_benefit_table(f"Net benefit{of}", curve)], [_plot(f"Decision curve{of}", curve)])
        )
    return found


def _fit_table(title: str, fit: CalibrationFit, level: float) -> Table:
    def row(name: str, fitted: Fitted | None, meaning: str) -> list[Cell]:
        if fitted is None:
            code = fit["undefined"][name]
            why = f"Not defined. {_REASONS.get(code) or words.reason(code)}"
            return [Cell(name.capitalize()), Cell(words.number(None)), Cell(why)]
        value = Cell(words.number(fitted["value"]), words.span(fitted["ci_low"], fitted["ci_high"]))
        return [Cell(name.capitalize()), value, Cell(meaning)]

    rows = [row("slope", fit["slope"], _SLOPE), row("intercept", fit["intercept"], _INTERCEPT)]
    return Table(title, ["Term", f"Value ({words.level(level)} interval)", "What it is"], rows, words=(0, 2))


def _benefit_table(title: str, curve: Sequence[NetBenefit]) -> Table:
    rows = [
        words.cells(
            words.exact(row["threshold"]), words.number(row["net_benefit"]), words.number(row["treat_all"])
        )
        for row in curve
        if row["threshold"] in _TABULATED
    ]
    return Table(title, ["Threshold", "Acting on the model", "Acting on all"], rows, words=())


def _plot(title: str, curve: Sequence[NetBenefit]) -> Curves:
    model = [(row["threshold"], row["net_benefit"]) for row in curve]
    everyone = [(row["threshold"], row["treat_all"]) for row in curve]
    # Acting on all sinks to about -99, so the axis follows what there is to gain.
    top = max(0.01, *(benefit for _, benefit in (*model, *everyone)))
    return Curves(
        title,
        "Risk at which acting is worth it (threshold)",
        "Net benefit",
        [Series("Acting on the model", model), Series("Acting on all", everyone, "unsure")],
        [Guide("Acting on none", y=0)],
        y_range=(-0.2 * top, 1.1 * top),
    )
