"""The four plots of a report, each drawn on axes that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from scoreline.render import outline
from scoreline.render.outline import AnyReport

# Okabe and Ito's colours, which stay apart under every common colour blindness. Dashes differ too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_GREY = "#8a8a8a"
_GUIDE: dict[str, Any] = {"color": _GREY, "linestyle": ":", "linewidth": 1}
# With more classes than colours, only this many are named: the weakest.
_NAMED_OF_MANY = 4
_NAMED_CELLS = 40
_COUNTED_CELLS = 32
_LONGEST_NAME = 24

# Makes a user's text fit a plot: (text, most characters).
Fit = Callable[[str, int], str]


@dataclass(frozen=True)
class Plot:
    name: str
    draw: Callable[[Axes, AnyReport, Fit], None]
    wide: bool = False


def plots_of(report: AnyReport) -> list[Plot]:
    found = [Plot("Confusion matrix", _matrix, wide=len(report.get("classes", ())) > 10)]
    curves = _curves(report)
    if any(curve["metrics"]["roc_auc"] is not None for curve in curves):
        found.append(Plot("ROC curve", _roc))
    if any(curve["metrics"]["average_precision"] is not None for curve in curves):
        found.append(Plot("Precision-recall curve", _precision_recall))
    if report.get("calibration"):
        found.append(Plot("Calibration", _calibration))
    return found


def _curves(report: AnyReport) -> list[AnyReport]:
    return [result for result in report.get("classes", [report]) if result["curve"]]


def _shortened(names: list[str], fit: Fit) -> list[str]:
    """Numbered by their place in the report, if cutting makes two of them alike."""
    short = [fit(name, _LONGEST_NAME) for name in names]
    return short if len(set(short)) == len(short) else [f"#{i} {name}" for i, name in enumerate(short, 1)]


def _matrix(axes: Axes, report: AnyReport, fit: Fit) -> None:
    if outline.task_of(report) == "multilabel":
        rows, columns = [outline.label_text(label) for label in report["labels"]], ["tp", "fn", "fp", "tn"]
        grid = [[result["confusion_matrix"][cell] for cell in columns] for result in report["classes"]]
        # Shaded within the label's positives, and within its negatives.
        totals = np.array(grid, float).reshape(-1, 2, 2).sum(-1).repeat(2, axis=1)
        axes.set(xlabel="Outcome", ylabel="Label")
    else:
        rows, columns, grid = outline.matrix_grid(report)
        totals = np.array(grid, float).sum(1, keepdims=True)
        axes.set(xlabel="Predicted", ylabel="Actual")
    shares = np.array(grid, float) / np.where(totals > 0, totals, 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set_title("Confusion matrix, shaded by share of actual")
    size = 10 if len(rows) <= 6 else 8 if len(rows) <= 20 else 7
    if len(rows) <= _NAMED_CELLS:
        across = _shortened(columns, fit)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(
            range(len(columns)),
            across,
            size=size,
            **(slant if max(map(len, across)) * len(across) > 36 else {}),
        )
        axes.set_yticks(range(len(rows)), _shortened(rows, fit), size=size)
    if len(rows) <= _COUNTED_CELLS:
        for (i, j), share in np.ndenumerate(shares):
            if (cell := grid[i][j]) or len(rows) <= 10:
                text = (
                    f"{cell:,}"
                    if isinstance(cell, int) and cell < 10 ** (9 if len(columns) <= 4 else 4)
                    else f"{cell:.3g}"
                )
                axes.text(
                    j, i, text, ha="center", va="center", size=size, color="white" if share > 0.6 else "black"
                )


def _unit_square(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(color="#ececec")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_curves(axes: Axes, report: AnyReport, fit: Fit, metric: str, x: str, y: str, **style: Any) -> None:
    results = [result for result in _curves(report) if result["metrics"][metric] is not None]
    many = len(results) > len(_COLOURS)
    if many:
        results.sort(key=lambda result: result["metrics"][metric])
    labels = [result["label"] for result in report.get("classes", ())]
    short = dict(zip(labels, _shortened(list(map(outline.label_text, labels)), fit), strict=True))
    handles, names = [], []
    for index, result in enumerate(results):
        xs, ys = ([point[key] for point in result["curve"]] for key in (x, y))
        # Flagging nothing has no precision; the first step starts at the height it reaches.
        ys[0] = ys[1] if ys[0] is None else ys[0]
        if many and index >= _NAMED_OF_MANY:
            axes.plot(xs, ys, color="#c4c4c4", linewidth=0.7, zorder=1.8, **style)
            continue
        handles += axes.plot(xs, ys, color=_COLOURS[index], linestyle=_DASHES[index % len(_DASHES)], **style)
        subject = short[result["label"]] if "label" in result else metric
        names.append(f"{subject}: {outline.number(result['metrics'][metric])}")
    point = [report["metrics"].get("recall" if key == "tpr" else key) for key in (x, y)]
    if report.get("threshold") is not None and None not in point:
        handles += axes.plot(*point, "o", color=_COLOURS[1])
        names.append(f"threshold {report['threshold']:.4g}")
    heading = None if "curve" in report else f"{metric}, lowest of {len(results)}" if many else metric
    # Names are passed outright, since matplotlib leaves out a line whose own label starts with "_".
    axes.legend(
        handles,
        names,
        title=heading,
        loc="lower right" if x == "fpr" else "best",
        fontsize=8,
        title_fontsize=8,
    )


def _roc(axes: Axes, report: AnyReport, fit: Fit) -> None:
    _unit_square(axes, "ROC curve", "False positive rate", "Recall")
    axes.plot([0, 1], [0, 1], **_GUIDE)
    _draw_curves(axes, report, fit, "roc_auc", "fpr", "tpr")


def _precision_recall(axes: Axes, report: AnyReport, fit: Fit) -> None:
    _unit_square(axes, "Precision-recall curve", "Recall", "Precision")
    if "curve" in report:
        axes.axhline(report["metrics"]["prevalence"], **_GUIDE)
    _draw_curves(axes, report, fit, "average_precision", "tpr", "precision", drawstyle="steps-pre")


def _calibration(axes: Axes, report: AnyReport, fit: Fit) -> None:
    x, y = ("Mean score", "Share positive") if "curve" in report else ("Mean highest score", "Share right")
    _unit_square(
        axes, f"Calibration (ece {outline.number(report['metrics']['ece'])})", f"{x} (dots sized by rows)", y
    )
    scores, rates, rows = np.array(
        [(b["mean_score"], b["positive_rate"], b["n"]) for b in report["calibration"] if b["n"]]
    ).T
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.plot(scores, rates, color=_COLOURS[0], linewidth=1)
    axes.scatter(scores, rates, s=10 + 150 * rows / rows.max(), color=_COLOURS[0], zorder=3, clip_on=False)
