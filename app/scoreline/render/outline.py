"""What a readable report says, as tables of text. The text and HTML forms only lay these out."""

from dataclasses import dataclass
from typing import Any

from scoreline.errors import printable

# The report of any task, read by key.
AnyReport = Any

# Per task, the metrics for the first table; slices show the first few.
_MAIN = {
    "binary": "precision recall specificity f1 roc_auc npv balanced_accuracy mcc average_precision "
    "log_loss brier ece",
    "multiclass": "balanced_accuracy f1_macro mcc roc_auc_macro precision_macro kappa top_k_accuracy "
    "coverage roc_auc_ovo log_loss brier ece",
    "multilabel": "hamming_loss f1_micro f1_macro roc_auc_macro precision_macro recall_macro f1_samples "
    "average_precision_macro",
}
_PER_CLASS = ("precision", "recall", "f1", "roc_auc")
# Past this a grid is unreadable, and the commonest mistakes say more.
_LARGEST_GRID = 30
_MISTAKES = 20


@dataclass(frozen=True)
class Section:
    title: str
    head: list[str]
    rows: list[list[str]]
    # How many columns, from the left, hold names rather than numbers.
    names: int = 1


def task_of(report: AnyReport) -> str:
    return "binary" if "pos_label" in report else "multilabel" if "labels" in report else "multiclass"


def label_text(label: str | None, absent: str = "(other)") -> str:
    return absent if label is None else printable(label) or '""'


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    # Rounding must not turn nearly perfect into perfect, or rare into never.
    if 0.9995 <= value < 1:
        return f"{min(value, 0.999999):.6f}".rstrip("0")
    return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1e9 else f"{value:.2g}"


def _span(result: AnyReport, name: str) -> str:
    interval = result["intervals"].get(name)
    return f"{number(interval['ci_low'])} to {number(interval['ci_high'])}" if interval else ""


def _with_span(result: AnyReport, name: str) -> str:
    value, span = number(result["metrics"][name]), _span(result, name)
    return f"{value} ({span})" if span else value


def _accuracy_name(report: AnyReport) -> str:
    return "subset_accuracy" if task_of(report) == "multilabel" else "accuracy"


def title(report: AnyReport) -> str:
    text = f"{task_of(report).capitalize()} report on {report['n']:,} rows"
    if "pos_label" in report:
        text += f", positive label {label_text(report['pos_label'])}"
    return text if report.get("threshold") is None else f"{text}, threshold {report['threshold']}"


def headline(report: AnyReport, brief: bool = False) -> str:
    name, baseline = _accuracy_name(report), report["baseline"]
    floor = report["metrics"][f"baseline_{name}"]
    text = f"{name.replace('_', ' ').capitalize()} {_with_span(report, name)}"
    if floor is None:
        return f"{text}; its baseline is not known from summaries"
    text += f" against a baseline of {number(floor)}"
    if brief:
        return text
    guess = (
        label_text(baseline["label"])
        if "label" in baseline
        else f"[{', '.join(map(label_text, baseline['labels']))}]"
    )
    chance = f"p = {baseline['p_value']:.2g}" if baseline["p_value"] else "p < 1e-300"
    return f"{text} (always {guess}; {chance})"


def matrix_section(report: AnyReport) -> Section:
    if task_of(report) == "multilabel":
        cells = ("tp", "fp", "fn", "tn")
        rows = [
            [label_text(c["label"]), *(number(c["confusion_matrix"][x]) for x in cells)]
            for c in report["classes"]
        ]
        return Section("Confusion by label", ["label", *cells], rows)
    labels, columns, grid = matrix_grid(report)
    if len(labels) <= _LARGEST_GRID:
        rows = [[label, *map(number, row)] for label, row in zip(labels, grid, strict=True)]
        return Section("Confusion matrix", ["actual \\ predicted", *columns], rows)
    wrong = [(cell, i, j) for i, row in enumerate(grid) for j, cell in enumerate(row) if cell and i != j]
    worst = sorted(wrong, key=lambda mistake: -mistake[0])[:_MISTAKES]
    rows = [[labels[i], columns[j], number(cell)] for cell, i, j in worst]
    return Section("Most common mistakes", ["actual", "predicted", "rows"], rows, names=2)


def matrix_grid(report: AnyReport) -> tuple[list[str], list[str], list[list[float]]]:
    """The names of the rows, those of the columns, and the cells."""
    matrix = report["confusion_matrix"]
    labels = [label_text(label) for label in matrix["labels"]]
    if not any(matrix.get("unassigned", ())):
        return labels, labels, matrix["matrix"]
    grid = [[*row, extra] for row, extra in zip(matrix["matrix"], matrix["unassigned"], strict=True)]
    return labels, [*labels, "(unassigned)"], grid


def _metric_section(heading: str, report: AnyReport, result: AnyReport, names: list[str]) -> Section:
    rows = [
        [
            name,
            number(result["metrics"][name]),
            _span(result, name) or result["undefined"].get(name, "").replace("_", " "),
        ]
        for name in names
        if result["undefined"].get(name) != "no_scores"
    ]
    return Section(heading, ["metric", "value", f"{report['confidence_level'] * 100:g}% interval"], rows)


def sections(report: AnyReport, complete: bool) -> list[Section]:
    """All but the matrix. `complete` adds the metrics beyond the main ones."""
    accuracy = _accuracy_name(report)
    main = [accuracy, f"baseline_{accuracy}", *_MAIN[task_of(report)].split()]
    found = [_metric_section("Metrics", report, report, main)]
    if shifted := report.get("at_prevalence"):
        names = ["precision", "npv", "f1", "accuracy", "baseline_accuracy", "cost"]
        found.append(_metric_section(f"At a prevalence of {shifted['prevalence']:g}", report, shifted, names))
    if "classes" in report:
        names = _measured(report["classes"], list(_PER_CLASS))
        rows = [
            [label_text(c["label"]), number(c["support"]), *(_with_span(c, n) for n in names)]
            for c in report["classes"]
        ]
        found.append(Section("Classes", ["class", "support", *names], rows))
    if report["slices"]:
        names = _measured(
            report["slices"], [name for name in main[:7] if name not in ("specificity", "precision_macro")]
        )
        rows = [
            [
                label_text(s["by"]),
                label_text(s["value"], "(null)"),
                number(s["n"]),
                *(_with_span(s, n) for n in names),
            ]
            for s in report["slices"]
        ]
        found.append(Section("Slices", ["by", "value", "n", *names], rows, names=2))
    if complete:
        found.append(
            _metric_section("Other metrics", report, report, [n for n in report["metrics"] if n not in main])
        )
    return found


def _measured(results: list[AnyReport], names: list[str]) -> list[str]:
    return [name for name in names if any(result["metrics"][name] is not None for result in results)]


def warnings(report: AnyReport) -> list[str]:
    """The report's own, then one line for each kind that classes or slices have."""
    lines = [printable(warning["message"]) for warning in report["warnings"]]
    places: dict[str, list[str]] = {}
    for part in (*report.get("classes", ()), *report["slices"]):
        name = (
            f"{label_text(part['by'])} = {label_text(part['value'], '(null)')}"
            if "by" in part
            else f"class {label_text(part['label'])}"
        )
        for warning in part["warnings"]:
            places.setdefault(warning["code"], []).append(name)
    for code, names in places.items():
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        lines.append(
            f"{code.replace('_', ' ').capitalize()}: {', '.join(name[:60] for name in names[:5])}{more}."
        )
    return lines
